"""The patches in which the surface is clearly off the model's."""

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctsdk.inspection.findings import Deviation
from ctsdk.registration.alignment import steepness
from ctsdk.registration.registration import Registration
from ctsdk.registration.surface import SPACING
from ctsdk.surfaces.points import SurfacePoints

LEAST = 0.3  # voxels of the fit
NARROWEST = 4  # voxels across a patch of a measured surface
MOST = 50


def finest_deviation(registration: Registration) -> float:
    """The mm below which the fitted surface tells nothing."""
    return LEAST * registration.surface.nominal.voxel


def deviations(registration: Registration) -> list[Deviation]:
    """The largest first. The part's size counts too, with the part centred on the model."""
    surface, found = registration.surface, []
    model, offsets = surface.nominal, surface.grown(registration.placement.scale)
    areas = steepness(model) * np.float32(model.grid.spacing.prod())
    for sign in (1, -1):
        labels, _ = ndimage.label(
            (sign * offsets > finest_deviation(registration)) & (areas > 0.1 * model.voxel**2), np.ones((3,) * 3)
        )
        for voxels in ndimage.value_indices(labels, ignore_value=0).values():
            area, values = float(areas[voxels].sum()), sign * offsets[voxels]
            if area >= (SPACING * model.voxel) ** 2:
                points = model.grid.point(np.column_stack(voxels))
                found.append(_patch(points, values, sign, area, finest_deviation(registration)))
    return _largest(found)


def patches(surface: SurfacePoints, offsets: np.ndarray, finest: float) -> list[Deviation]:
    """The same for a measured surface, whose points lie `offsets` mm outside the model's."""
    found = []
    for sign in (1, -1):
        off, values = surface[chosen := sign * offsets > finest], sign * offsets[chosen]
        if not len(off):
            continue
        pairs = off.tree.query_pairs(1.5 * off.pitch, output_type="ndarray")
        links = coo_array((np.ones(len(pairs)), pairs.T), (len(off),) * 2).tocsr()
        links, labels = links + links.T, connected_components(links)[1]
        for _ in range(3):  # means over neighbours, or a patch's largest values would be those of the noise
            values = (values + links @ values) / (1 + links.sum(axis=1))
        for (members,) in ndimage.value_indices(labels).values():
            if (area := float(off.areas[members].sum())) >= (NARROWEST * finest / LEAST) ** 2:
                found.append(_patch(off.points[members], values[members], sign, area, finest))
    return _largest(found)


def _patch(points: np.ndarray, values: np.ndarray, sign: int, area: float, finest: float) -> Deviation:
    # The very largest value of a wide patch is partly the measurement's error.
    level = max(np.quantile(values, 0.9), values.max() - finest / 2)
    top = points[values >= level]
    x, y, z = top[np.linalg.norm(top - top.mean(axis=0), axis=1).argmin()].tolist()
    return Deviation((x, y, z), 2 * (area / np.pi) ** 0.5, sign * float(level))


def _largest(found: list[Deviation]) -> list[Deviation]:
    return sorted(found, key=lambda patch: -abs(patch.deviation))[:MOST]
