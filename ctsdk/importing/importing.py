"""Scanners' images and geometry as a scan: `import_scan`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, address, is_path, suffix
from ctsdk.data.acquisition import Acquisition
from ctsdk.data.scan import Scan
from ctsdk.data.stack import Stack
from ctsdk.geometry.ball import balls
from ctsdk.geometry.circle import axis_column, find_axis, with_axis_at
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.importing.correction import Correction
from ctsdk.importing.geometries import Circle, acquisition_of
from ctsdk.importing.projections import Projections, calibration_image, geometry_within, open_projections
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import check_options, claim_output, load, save
from ctsdk.io.formats.poses import pixel_pitch, read_part_pose
from ctsdk.io.guard import guarded
from ctsdk.io.outputs import staged
from ctsdk.io.provenance import provenance
from ctsdk.io.stores.scans import write_scan
from ctsdk.io.stores.store import annotate
from ctsdk.physics.materials import Material, Materials
from ctsdk.physics.scanner import Scanner


@guarded()
def import_scan(
    images: Any,
    geometry: Any = None,
    *,
    flat: Any = None,
    dark: Any = None,
    dead: Any = None,
    line_integrals: bool = False,
    bin: int = 1,
    scanner: Scanner | PathLike | None = None,
    part_pose: Any = None,
    pixel_size: float | tuple[float, float] | None = None,
    source_to_isocenter: float | None = None,
    source_to_detector: float | None = None,
    angles: Any = None,
    angle_step: float | None = None,
    first_angle: float | None = None,
    center_of_rotation: float | str | None = None,
    material: Materials = None,
    roi: Any = None,
    options: Settings = None,
    output: PathLike | None = None,
    force: bool = False,
) -> Scan:
    """Turn a scanner's images and geometry into a scan of line integrals.

        p = -ln((image - dark) / (flat - dark))

    Args:
        images: A folder of images, a multi-page TIFF, a .npy file or a (view, row, column) array.
        geometry: A file, a `Plan`, a `Trajectory`, (n, 12) vectors, (n, 3, 4) projection matrices, or "circle".
            Default: the geometry file among the images.
        flat: Flat-field images, or one level for all pixels.
        dark: Dark-field images, or one level for all pixels.
        dead: A mask of the dead pixels.
        line_integrals: Whether the images are line integrals already.
        bin: Merge blocks of `bin` x `bin` pixels.
        scanner: A scanner or its TOML file, for the spectrum and the dose.
        part_pose: The 4 x 4 matrix from CAD to rig coordinates, or its file.
        pixel_size: The detector's pitch in mm, if the geometry does not give it.
        source_to_isocenter: For a circle: the mm from the source to the axis of rotation.
        source_to_detector: For a circle: the mm from the source to the detector.
        angles: For a circle: each view's angle in degrees, or a file of them.
        angle_step: For a circle: the degrees from one view to the next.
        first_angle: For a circle: the first view's angle in degrees.
        center_of_rotation: The column on which the axis lands, or "auto" to estimate it.
        material: The part's, for the correction of beam hardening. It needs the spectrum.
        roi: Regions of interest to store with the scan, each a `Ball` or x, y, z and radius in mm.
        options: Options of the plugins, keyed "PLUGIN.KEY".
        output: A file to save the scan to. A .zarr store is written view by view, so the scan need not fit in memory.
        force: Whether to replace an output that exists.

    Returns:
        The scan.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> counts = 60000 * np.exp(-0.05 * ctsdk.testing.Blob(2, (0, 0, 0)).projections(views))
    >>> scan = ctsdk.import_scan(counts, views, flat=60000)
    >>> round(float(scan.projections.max()), 2)
    0.22
    """
    files = [item for value in (images, geometry, flat, dark, dead) for item in listed(value)]
    claim_output(output, "scan", force)
    check_options(options, files, output)
    if not isinstance(bin, int | np.integer) or bin < 1:
        raise CtsdkError(f"`bin` must be a whole number from 1 up, not {bin}.")
    rig = None if scanner is None else Scanner.load(scanner).tabulated()
    circle = Circle(source_to_isocenter, source_to_detector, angles, angle_step, first_angle)
    if geometry is None and not circle.given:
        geometry = geometry_within(images)
    describe = partial(acquisition_of, geometry, circle=circle, scanner=rig, pixel_size=pixel_size, options=options)
    source, told = open_projections(images, geometry, describe, [flat, dark, dead], options)
    _check_match(source, told, geometry, pixel_pitch(pixel_size, None), rig)

    correction = _correction(source.images, told, flat, dark, dead, line_integrals)
    views, found = _centered(told, correction, center_of_rotation)
    block = min(bin, views.detector_shape[0]), bin
    if bin > views.detector_shape[1]:
        raise CtsdkError(f"`bin={bin}` is more than the {views.detector_shape[1]} columns of the images.")
    rig = rig or told.scanner
    told = replace(told, views=views.binned(*block), scanner=rig and rig.binned(math.prod(block)))
    materials = tuple(Material.parse(item) for item in listed(material))
    if materials and told.scanner is None:
        raise CtsdkError("`material` corrects beam hardening, which needs the spectrum. Add `scanner` FILE.toml.")
    pose = read_part_pose(told.part_pose if part_pose is None else part_pose)

    named = {"images": images, "geometry": geometry, "flat": flat, "dark": dark, "dead": dead, "scanner": scanner}
    settings = {key: _recorded(value) for key, value in (named | vars(circle) | {"pixel_size": pixel_size}).items()}
    made_by = provenance("import", line_integrals=line_integrals, bin=bin, options=options, **settings)
    projections = Stack(told.views.shape, partial(correction.read, block=block))
    scan = replace(source.scan or Scan(projections, told.views), projections=projections, views=told.views)
    scan = replace(
        scan, scanner=told.matched_scanner(), part_pose=pose, grid=scan.grid or _grid(told, pose), made_by=made_by,
        regions=balls(roi, "`roi`") or told.regions, materials=materials or scan.materials,
    )  # fmt: skip
    if output is not None and suffix(output) == ".zarr":
        with staged(output, force) as draft:
            write_scan(draft, scan)
            annotate(draft, metadata=found | correction.findings())
        return load(output)
    scan = replace(scan, projections=np.asarray(projections), metadata=found | correction.findings())
    if output is not None:
        save(scan, output, force, options=options)
    return scan


def import_kind(files: Sequence[PathLike], for_scans: Mapping[str, Any], for_parts: Mapping[str, Any]) -> str:
    """Tell whether an import is that of a scan or of a part, for a front end that has one command for both.

    Args:
        files: What is to be imported.
        for_scans: The values of the keywords that only `import_scan` takes. None and False count as not given.
        for_parts: The same for `import_part`.

    Returns:
        "scan" or "part". Keywords of both raise `CtsdkError`.

    >>> ctsdk.import_kind(["gear.stl"], {"flat": None}, {"units": "mm"})
    'part'
    """
    scans, parts = (
        [f"`{key}`" for key, value in flags.items() if value is not None and value is not False]
        for flags in (for_scans, for_parts)
    )
    if scans and parts:
        raise CtsdkError(f"{parts[0]} is for parts and {scans[0]} is for scans. Import one at a time.")
    return "scan" if scans or (not parts and geometry_within(list(files), required=False)) else "part"


def _check_match(source: Projections, told: Acquisition, geometry: Any, pitch: Any, rig: Scanner | None) -> None:
    name = address(geometry) if is_path(geometry) else "the geometry"
    count, *shape = source.images.shape
    if count != len(told.views):
        hint = f" In the folder, {source.irregularity}." if source.irregularity else ""
        raise CtsdkError(f"{source.name} holds {count} images, but {name} has {len(told.views)} poses.{hint}")
    if told.resample is None and tuple(shape) != told.views.detector_shape:
        sizes = [" x ".join(map(str, size)) for size in (shape, told.views.detector_shape)]
        raise CtsdkError(
            f"The images have {sizes[0]} pixels (rows x columns), but {name} describes {sizes[1]}. "
            "Give them as the detector took them, neither turned, cropped nor binned."
        )
    width = float(np.median(np.linalg.norm(told.views.u, axis=1)))
    if pitch and not math.isclose(pitch[1], width, rel_tol=1e-3):
        raise CtsdkError(f"{name} has its own pixels, of {width:.4g} mm. Leave out `pixel_size`.")
    if not pitch and rig and rig.pixel_size and not math.isclose(rig.pixel_size, width, rel_tol=0.01):
        warn(f"The geometry's pixels of {width:.4g} mm are used, not the scanner's pixel_size of {rig.pixel_size:g}.")


def _correction(images: Stack, told: Acquisition, flat: Any, dark: Any, dead: Any, line_integrals: bool) -> Correction:
    if line_integrals := line_integrals or told.line_integrals:
        if flat is not None or dark is not None:
            raise CtsdkError(
                "Line integrals are corrected already. Leave out `flat` and `dark`, or `line_integrals=True`."
            )
    else:
        flat, dark = (told.flat if flat is None else flat), (told.dark if dark is None else dark)
    given = {"`flat`": flat, "`dark`": 0 if dark is None else dark, "`dead`": told.dead if dead is None else dead}
    flat, dark, dead = (calibration_image(value, flag, images.shape[1:]) for flag, value in given.items())
    return Correction(images, flat, dark, None if dead is None else dead != 0, line_integrals, told.resample)


def _centered(told: Acquisition, correction: Correction, given: Any) -> tuple[Trajectory, dict[str, float]]:
    if given is None and not told.find_axis:
        return told.views, {}
    if given is None or str(given).lower() == "auto":
        column = find_axis(told.views, correction.read)
    else:
        try:
            column = float(str(given).replace(",", "."))
        except ValueError:
            column = math.nan
        if not 0 <= column <= told.views.detector_shape[1] - 1:
            raise CtsdkError(
                f"`center_of_rotation` is 'auto' or a column from 0 to {told.views.detector_shape[1] - 1}, not "
                f"'{given}'. The geometry has the axis on {axis_column(told.views):.2f}."
            )
    return with_axis_at(told.views, column), {"center_of_rotation": column}


def _grid(told: Acquisition, pose: np.ndarray) -> Grid | None:
    """A scan is reconstructed around the origin, unless its scanner or its views are known to aim elsewhere."""
    views = told.views.transformed(inverse := np.linalg.inv(pose))
    if told.scanner and told.scanner.isocenter:
        center = (inverse @ (*told.scanner.isocenter, 1))[:3]
    else:
        center = np.zeros(3) if views.sees(np.zeros(3)).all() else views.aim
    return views.field_of_view(center=center) if center.any() and views.sees(center).all() else None


def _recorded(value: Any) -> Any:
    """A number or a name as it is, and anything larger by its type."""
    if isinstance(value, list) and len(value) == 1:
        return _recorded(value[0])
    return value if value is None or isinstance(value, int | float) or is_path(value) else f"<{type(value).__name__}>"
