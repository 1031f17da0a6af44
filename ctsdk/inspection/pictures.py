"""What a report shows of one scan or volume. It is made at once, so that a batch keeps no scan or volume."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.spatial import KDTree

from ctsdk._base.filters import sample
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.inspection.acceptance import TOLERATED
from ctsdk.inspection.deviations import finest_deviation
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.findings import Defect, Inspection, SurfaceMap
from ctsdk.inspection.sections import Section, planes, png, section
from ctsdk.inspection.volumes import VolumeAnalysis
from ctsdk.io.slices import ACCENT
from ctsdk.surfaces.blocks import read_windows
from ctsdk.surfaces.meshing import sketch, sketch_factor
from ctsdk.surfaces.points import moved
from ctsdk.viewing.scenes import BLUE, RED, Trace, colored, dots, scenes, solid, solid_mesh, spheres

MOST_LISTED = 1000
MARGIN = 10  # voxels that are shown around a defect
CLOSE_UP, OVERVIEW = 160, 700  # the most pixels a side
MOST_DOTS = 40_000


@dataclass(frozen=True)
class Pictures:
    """`close_ups` are three sections for each of the first of the `listed` defects.

    `settings` are phrases on how the scan or volume was made, and `notice` is the one that the volume carries.
    """

    settings: list[str]
    scenes: str | None
    overview: list[Section]
    close_ups: list[list[Section]]
    notice: str = ""


def _scan_settings(scan: Scan) -> list[str]:
    count, rows, columns = scan.views.shape
    pixel = float(np.median(scan.views.pixel_size_at(scan.views.aim)))
    found = [f"{count} views of {rows} x {columns} pixels", f"{pixel:.3g} mm a pixel at the part"]
    if (scanner := scan.scanner) and scanner.voltage:
        filters = (f"{mm:g} mm {material}" for material, mm in scanner.filters.items())
        found += [f"{scanner.voltage:g} kV", *filters]
    return found + ([f"{scanner.photons:,.0f} photons a pixel"] if scanner else [])


def _volume_settings(volume: Volume) -> list[str]:
    sizes = " x ".join(f"{size:.4g}" for size in volume.grid.spacing)
    method = volume.made_by.get("options", {}).get("method")
    found = [f"{' x '.join(map(str, volume.grid.shape[::-1]))} voxels of {sizes} mm"]
    return found + ([f"reconstructed by {method}"] if method else [])


def _is_grave(defect: Defect) -> bool:
    return defect.kind not in TOLERATED or defect.rule is not None


def listed(result: Inspection) -> list[Defect]:
    """Those against the rules come first, and among equals the longest."""
    return sorted(result.defects, key=lambda d: (not _is_grave(d), -d.length))[:MOST_LISTED]


def _within(defect: Defect, holds: Callable[[np.ndarray], bool]) -> np.ndarray:
    """A point in it. The centre of a ring or of a bent sheet is none."""
    center = np.array(defect.position)
    if defect.outline is None or holds(center[None]):
        return center
    return defect.outline[np.square(defect.outline - center).sum(axis=1).argmin()]


def _centers(grid: Grid) -> np.ndarray:
    return grid.point(np.moveaxis(np.indices(grid.shape), 0, -1))


def _reach(defect: Defect, grid: Grid) -> float:
    return 0.6 * defect.length + MARGIN * max(grid.voxel_size)


def volume_pictures(
    analysis: VolumeAnalysis, scan: Scan | None, result: Inspection, most: int, in_3d: bool
) -> Pictures:
    segmentation, grid, to_volume = analysis.segmentation, analysis.volume.grid, np.linalg.inv(analysis.to_cad)
    air, material = result.measurements["air"], result.measurements["material"]
    grey = air - 0.1 * (material - air), material + 0.3 * (material - air)
    cells = np.argwhere(segmentation.levels.inside)
    middle = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
    groups = [planes(grid, grid.point((middle + 0.5) * segmentation.levels.stride), math.inf, OVERVIEW)]
    for defect in (each.moved(to_volume) for each in listed(result)[:most]):
        point = _within(defect, lambda points: segmentation.label_at(points)[0] > 0)
        groups.append(planes(grid, point, _reach(defect, grid), CLOSE_UP))
    windows, sections = [window for group in groups for window in group], []
    for number, (window, values) in enumerate(zip(windows, read_windows(analysis.volume.data, windows), strict=True)):
        found = segmentation.labels.painted(window) > 0
        outlined = {"surface": np.where(found, 1, segmentation.field[window]), "finding": found}
        if fit := analysis.conformity:
            points = moved(_centers(grid[window]).reshape(-1, 3), analysis.to_cad)
            outlined["model"] = fit.nominal.field.at(points).reshape(values.shape)
        sections.append(section(values, grid[window], number % 3, grey, outlined))
    close_ups = [sections[first : first + 3] for first in range(3, len(sections), 3)]
    settings = (_scan_settings(scan) if scan else []) + _volume_settings(analysis.volume)
    figures = _volume_scenes(analysis, result) if in_3d else None
    return Pictures(settings, figures, sections[:3], close_ups, analysis.volume.notice)


def _volume_scenes(analysis: VolumeAnalysis, result: Inspection) -> str:
    field, found, figures = analysis.segmentation.field, cast(SurfaceMap, result.surface_map), [_findings(result)]
    points, faces = sketch(*field.coarse(sketch_factor(field.grid)))
    points = moved(points, analysis.to_cad)

    def nearest(values: np.ndarray) -> np.ndarray:
        return values[known := np.isfinite(values)][KDTree(found.points[known]).query(points, eps=1)[1]]

    if analysis.conformity:
        figures[1:] = _deviations(nearest(found.deviation), result, analysis.conformity.finest)
    if len(points) and np.isfinite(found.thickness).any():
        values = nearest(found.thickness)
        most = min(values.max(), 3 * np.median(values))  # the edge of a plate is as "thick" as that is wide
        figures.append([colored(values, "Wall thickness, mm", 0, float(most))])
    return scenes((points, faces), figures)


def scan_pictures(examination: Examination, result: Inspection, most: int, in_3d: bool) -> Pictures:
    registration, overview = examination.registration, []
    for view in registration.views.scattered(3).tolist():
        image = np.nan_to_num(registration.scan.projections[view], posinf=0)
        image = image[:: (step := math.ceil(max(image.shape) / OVERVIEW)), ::step]
        rows, columns = image.shape
        overview.append(
            Section(png(image, 0, float(image.max())), columns, max(rows, columns / 10), f"view {view}", {})
        )
    model, settings = registration.drawn, _scan_settings(registration.scan)
    drawn = Volume(model.solid / model.faintest, model.grid)
    close_ups = [_map_sections(defect, drawn) for defect in listed(result)[:most]]
    if not in_3d:
        return Pictures(settings, None, overview, close_ups)
    mesh = solid_mesh(drawn.data, drawn.grid)
    surface = registration.surface
    offsets = sample(surface.grown(registration.placement.scale), surface.nominal.grid.index(mesh[0]))
    figures = [_findings(result), *_deviations(offsets, result, finest_deviation(registration))]
    return Pictures(settings, scenes(mesh, figures), overview, close_ups)


def _map_sections(defect: Defect, model: Volume) -> list[Section]:
    """Of its map with the model's edges, or of the model if the inspector gave no map."""
    shown, sections = defect.scores or model, []
    signal = shown.data * np.copysign(1, defect.contrast) / (peak := float(np.abs(shown.data).max()) or 1)
    point = _within(defect, lambda points: sample(signal, shown.grid.index(points))[0] > 0.5)
    for normal, window in enumerate(planes(shown.grid, point, _reach(defect, shown.grid), CLOSE_UP)):
        grid = shown.grid[window]
        finding = signal[window] if defect.scores else 0.5 - defect.ball.distances(grid)
        outlined = {"model": sample(model.data, model.grid.index(_centers(grid))), "finding": finding}
        sections.append(section(shown.data[window], grid, normal, (-peak if defect.scores else 0, peak), outlined))
    return sections


def _findings(result: Inspection) -> list[Trace]:
    traces, numbered = [solid(None, "part", opacity=0.2)], list(enumerate(listed(result), 1))
    if result.regions:
        traces.append(spheres(result.regions, "searched", BLUE, 0.15))
    for name, color, is_grave in ("pores and inclusions", ACCENT, False), ("against the rules", RED, True):
        group = [(number, defect) for number, defect in numbered if _is_grave(defect) == is_grave]
        if not group:
            continue
        labels = [f"{number}: {defect.kind}, {defect.length:.3g} mm" for number, defect in group]
        parts = [dots(np.array([defect.position for _, defect in group]), name, color, 2, labels)]
        if balls := [defect.ball for _, defect in group if defect.outline is None]:
            parts.append(spheres(balls, name, color))
        if outlines := [defect.outline for _, defect in group if defect.outline is not None]:
            points = np.concatenate(outlines)
            parts.append(dots(points[:: 1 + len(points) // MOST_DOTS], name, color, 1))
        traces += [part | {"legendgroup": name, "showlegend": part is parts[0]} for part in parts]
    return traces


def _deviations(values: np.ndarray, result: Inspection, finest: float) -> list[list[Trace]]:
    """From both sides, since paper cannot be turned. What is too small to measure stays pale."""
    most = max([2 * finest, *(abs(patch.deviation) for patch in result.surface)])
    front, back = (colored(values, f"Deviation, mm, from {side}", -most, most) for side in ("above", "below"))
    return [[front], [back | {"behind": True}]]
