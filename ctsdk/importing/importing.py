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
from ctsdk.geometry.grid import Grid
from ctsdk.importing.calibration import Sideways, Stated, calibrated
from ctsdk.importing.correction import Correction, Orientation
from ctsdk.importing.geometries import Circle, acquisition_of, path_named, swept_box
from ctsdk.importing.offsets import Tally
from ctsdk.importing.projections import Projections, calibration_image, geometry_within, open_projections
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import check_options, claim_output, load, save
from ctsdk.io.formats.poses import pixel_pitch, read_part_pose
from ctsdk.io.guard import guarded
from ctsdk.io.outputs import staged
from ctsdk.io.provenance import provenance
from ctsdk.io.stores.scans import write_offsets, write_scan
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
    feed: float | None = None,
    center_of_rotation: float | str | None = None,
    detector_offset: Any = None,
    detector_roll: float | None = None,
    rotate: int | None = None,
    flip: str | None = None,
    as_given: bool = False,
    material: Materials = None,
    roi: Any = None,
    options: Settings = None,
    output: PathLike | None = None,
    force: bool = False,
) -> Scan:
    """Turn a scanner's images and geometry into a scan of line integrals.

        p = -ln((image - dark) / (flat - dark)) - flux[view] - gain[pixel]

    A circular scan is checked against its geometry: the axis's place and roll, the sense of rotation, and whether the
    images lie on their side. Geometry, flux and gain change only where the data clearly ask for it. The scan's
    `metadata` says what was changed, and what the data could not decide.

    Args:
        images: A folder of images, a multi-page TIFF, a .npy file or a (view, row, column) array.
        geometry: A file, a `Plan`, a `Trajectory`, (n, 12) vectors, (n, 3, 4) projection matrices, "circle",
            "parallel" or "helix". Default: the geometry file among the images.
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
        feed: For a helix, which also takes a circle's keywords: the mm by which the source rises in each turn.
        center_of_rotation: The column on which the axis lands, or "auto" to refuse a scan in which it cannot be found.
        detector_offset: The mm by which the detector is moved along u and v: towards its last column and its last row.
        detector_roll: The degrees by which the detector is turned in its plane, clockwise as its images show it.
        rotate: Turn the images anticlockwise by 90, 180 or 270 degrees.
        flip: Then mirror them: "h" swaps left and right, "v" top and bottom.
        as_given: Turn all calibration off: of the geometry, the flux, the rings and the beam's profile.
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
    circle = Circle(source_to_isocenter, source_to_detector, angles, angle_step, first_angle, feed)
    orientation, stated = (
        Orientation(rotate, flip),
        Stated(center_of_rotation, detector_offset, detector_roll, as_given),
    )
    if geometry is None and not circle.given:
        geometry = geometry_within(images)

    def describe(source: Projections | None) -> Acquisition:
        turned = source and replace(source, images=orientation.of(source.images))
        return acquisition_of(geometry, turned, circle=circle, scanner=rig, pixel_size=pixel_size, options=options)

    source, told = open_projections(images, geometry, describe, [flat, dark, dead], options)
    _check_match(
        replace(source, images=orientation.of(source.images)), told, geometry, pixel_pitch(pixel_size, None), rig
    )

    correction = _correction(source.images, told, flat, dark, dead, line_integrals, orientation, as_given)
    try:
        views, found = calibrated(told, correction.read, stated)
    except Sideways as sideways:
        # An array may as well have its axes swapped, which gives the mirror image of what a turned detector gives.
        if not source.pictures or not path_named(geometry) or orientation != Orientation() or stated.places_axis:
            raise sideways.refusal(orientation) from None
        correction.orientation = orientation = Orientation(sideways.rotate)
        views, found = calibrated(told := describe(source), correction.read, stated)
        found |= {"rotated": sideways.rotate}
    found |= {"goal": told.goal} if told.goal else {}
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
    settings |= {key: value for key, value in (vars(stated) | vars(orientation)).items() if value is not False}
    made_by = provenance("import", line_integrals=line_integrals, bin=bin, options=options, **settings)
    tally = Tally(told.views, partial(correction.read, block=block), idle=as_given)
    projections, grid = Stack(told.views.shape, tally.read), _grid(told, pose, helix=bool(feed))
    scan = replace(
        source.scan or Scan(projections, told.views), projections=projections, views=told.views, offsets=None
    )
    scan = replace(
        scan, scanner=told.matched_scanner(), part_pose=pose, grid=scan.grid or grid, made_by=made_by,
        regions=balls(roi, "`roi`") or told.regions, materials=materials or scan.materials,
    )  # fmt: skip
    if output is not None and suffix(output) == ".zarr":
        with staged(output, force) as draft:
            write_scan(draft, scan)
            offsets, notes = tally.offsets()
            write_offsets(draft, offsets)
            annotate(draft, metadata=found | notes | correction.findings())
        return load(output)
    values = np.asarray(projections)
    offsets, notes = tally.offsets()
    if offsets:
        values -= offsets.gain
        values -= offsets.flux[:, None, None]
    scan = replace(scan, projections=values, offsets=offsets, metadata=found | notes | correction.findings())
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
            "Give them neither cropped nor binned. If they lie on their side, add `rotate=90` or 270."
        )
    width = float(np.median(np.linalg.norm(told.views.u, axis=1)))
    if pitch and not math.isclose(pitch[1], width, rel_tol=1e-3):
        raise CtsdkError(f"{name} has its own pixels, of {width:.4g} mm. Leave out `pixel_size`.")
    if not pitch and rig and rig.pixel_size and not math.isclose(rig.pixel_size, width, rel_tol=0.01):
        warn(f"The geometry's pixels of {width:.4g} mm are used, not the scanner's pixel_size of {rig.pixel_size:g}.")


def _correction(
    images: Stack,
    told: Acquisition,
    flat: Any,
    dark: Any,
    dead: Any,
    line_integrals: bool,
    orientation: Orientation,
    as_given: bool,
) -> Correction:
    if line_integrals := line_integrals or told.line_integrals:
        if flat is not None or dark is not None:
            raise CtsdkError(
                "Line integrals are corrected already. Leave out `flat` and `dark`, or `line_integrals=True`."
            )
    else:
        flat, dark = (told.flat if flat is None else flat), (told.dark if dark is None else dark)
    given = {"`flat`": flat, "`dark`": 0 if dark is None else dark, "`dead`": told.dead if dead is None else dead}
    flat, dark, dead = (calibration_image(value, flag, images.shape[1:]) for flag, value in given.items())
    dead = None if dead is None else dead != 0
    return Correction(images, flat, dark, dead, line_integrals, told.resample, orientation, even_beam=as_given)


def _grid(told: Acquisition, pose: np.ndarray, helix: bool) -> Grid | None:
    """A scan is reconstructed around the origin, unless its scanner or its views are known to aim elsewhere."""
    views = told.views.transformed(inverse := np.linalg.inv(pose))
    if helix:
        box = swept_box(told.views)
        corners = box.corners @ inverse[:3, :3].T + inverse[:3, 3]
        return Grid.around([corners.min(axis=0), corners.max(axis=0)], box.voxel_size[0])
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
