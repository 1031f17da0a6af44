"""From radiographs as users have them to the 128² images that generators take."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np

from ctsdk._base.errors import CtsdkError, reading, warn
from ctsdk._base.paths import PathLike, suffix
from ctsdk.chest.constants import SIZE, VOXEL_SIZE
from ctsdk.chest.images import Radiograph, grey, read_image
from ctsdk.chest.pairing import align, lung_levels, relative_depth
from ctsdk.chest.placement import Placed, are_ray_sums, prepared_pair
from ctsdk.chest.projection import View
from ctsdk.chest.recognition import CLEAR_ODDS, Chest, recognise
from ctsdk.chest.stated import RadiographSettings, read_stated

RadiographLike = PathLike | np.ndarray

# Widths across both lungs. A header is believed only for an adult's; a user, for all that the models take.
PLAUSIBLE_WIDTH_MM = (190, 380)
POSSIBLE_WIDTH_MM = (140, 480)
PLAUSIBLE_SCALE_RATIO = 1.3  # between a lateral's declared pixel size and what the PA implies
POSSIBLE_DEPTH = (0.45, 1.1)  # of the lungs from front to back, in their width
TYPICAL_WIDTH_MM = 260
TALLEST_ASSUMED_MM = 290
OFF_CENTRE_MM = 30.0  # how far from the cube's centre the models are trained to find a chest
MOST_CUT = 0.03  # of the lungs' volume, outside the cube
SURE = 0.8  # the outliner's probability under which a view is in doubt


@dataclass(frozen=True, eq=False)
class Framed:
    """Prepared radiographs, and how they were made.

    `pixel_size` is the PA's, in mm at the patient; unless `size_known`, it is that of a typical adult.
    `centre` is the cube's (x, y, z), from the point that projects to the images' centres.
    `originals` are the inputs on the same pixels, before histogram matching.
    `ray_sums` says that they are simulated with parallel rays, and no films.
    `doubts` are reasons to check the result, and `notes` what else the user should know. Neither names a file.
    """

    pa: np.ndarray
    lateral: np.ndarray | None
    originals: list[np.ndarray]
    pixel_size: float
    size_known: bool
    centre: tuple[float, float, float]
    changes: list[str]
    doubts: list[str]
    notes: list[str]
    ray_sums: bool
    gives_ratio: bool
    views: list[Placed] = field(repr=False)


def read_radiograph(source: RadiographLike, view: View) -> Radiograph:
    if isinstance(source, np.ndarray):
        return Radiograph(grey(source, f"The {view} array"), f"The {view} array")
    path = Path(source)
    with reading(path, "a radiograph"), path.open("rb") as file:
        dicom = suffix(path) == ".dcm" or file.read(132)[128:] == b"DICM"
    if not dicom:
        return read_image(path)
    from ctsdk.chest.dicom import read_dicom_radiograph  # pydicom takes a tenth of the command's time to import

    return read_dicom_radiograph(path, view)


def _is_native(chest: Chest) -> bool:
    return chest.source.pixels.shape == (SIZE, SIZE)


def _pixel_size(pa: Chest, stated: float | None, notes: list[str]) -> tuple[float, bool]:
    """In mm per working pixel, and whether it is known rather than assumed."""
    height, width = np.ptp(pa.box, axis=0)
    if stated is not None:
        if not POSSIBLE_WIDTH_MM[0] <= (span := stated * pa.reduction * width) <= POSSIBLE_WIDTH_MM[1]:
            raise CtsdkError(
                f"A pixel size of {stated:g} makes the lungs in {pa.source.name} {span:.0f} mm wide, "
                "which is no adult's. Give `pixel_size` in mm at the patient, or leave it out."
            )
        return stated * pa.reduction, True
    if declared := pa.source.pixel_size:
        span = declared * pa.reduction * width
        if pa.source.linear or PLAUSIBLE_WIDTH_MM[0] <= span <= PLAUSIBLE_WIDTH_MM[1]:
            return declared * pa.reduction, True
        notes.append(
            f"The PA declares a pixel size that makes the lungs {span:.0f} mm wide. "
            "That is implausible, so the size is treated as unknown. Give `pixel_size` if you know it."
        )
    if _is_native(pa) and PLAUSIBLE_WIDTH_MM[0] <= VOXEL_SIZE * width:
        return VOXEL_SIZE, False
    return float(min(TYPICAL_WIDTH_MM / width, TALLEST_ASSUMED_MM / height)), False


def _shift(chest: Chest, pixel_size: float) -> np.ndarray:
    """How far the cube must leave the image's centre to hold the lungs, in mm along rows and columns."""
    if _is_native(chest) and pixel_size == VOXEL_SIZE:
        return np.zeros(2)
    offset = (chest.box.mean(axis=0) - np.array(chest.pixels.shape) / 2) * pixel_size
    room = np.clip((SIZE * VOXEL_SIZE - np.ptp(chest.box, axis=0) * pixel_size) / 2, 10, OFF_CENTRE_MM)
    return np.where(np.abs(offset) > room, offset - np.sign(offset) * room / 2, 0)


def _place_lateral(side: Chest, pa: Placed, stated: float | None) -> tuple[Placed | None, list[str]]:
    """The lateral behind the cube and the changes made to it, or None and why it cannot be the PA's."""
    front = pa.chest
    given, fixed = pa.size / front.reduction * side.reduction, False
    implied = pa.size * np.ptp(lung_levels(front)) / np.ptp(lung_levels(side))
    declared = stated * side.reduction if stated else None
    if not declared and side.source.pixel_size and front.source.pixel_size:
        declared = given * side.source.pixel_size / front.source.pixel_size
    if declared and abs(math.log(declared / implied)) < math.log(PLAUSIBLE_SCALE_RATIO):
        given, fixed = declared, True
    elif declared and stated:
        return None, [f"at the stated pixel size, its lungs are {declared / implied:.2f} times as tall as the PA's"]

    def at(size: float, level: float) -> Placed:
        column = side.pixels.shape[1] / 2 + _shift(side, size)[1] / size
        return Placed(side, "lateral", size, np.array([level, column]))

    placed = at(given, len(side.pixels) / 2 + pa.offset[0] / given)
    if not are_ray_sums(pa, placed):  # which would prove that they match as they are
        placed = at(*align(front, pa.size, pa.centre[0], side, given, fixed))
        depth = relative_depth(front, side) * placed.size / pa.size
        if not POSSIBLE_DEPTH[0] <= depth <= POSSIBLE_DEPTH[1]:
            return None, [f"matched to the PA's height, its lungs would be {depth:.2f} times as deep as they are wide"]
    changes = ["the lateral was inverted"] * side.inverted
    changes += ["the lateral faced right and was mirrored"] * side.mirrored
    if abs(placed.size / given - 1) > 0.005:
        changes.append(f"the lateral was scaled by {placed.size / given:.2f} to match the PA")
    if abs(moved := placed.offset[0] - pa.offset[0]) > 1:
        changes.append(f"the lateral was moved {'up' if moved > 0 else 'down'} by {abs(moved):.0f} mm")
    return placed, changes


def _doubts(placed: Placed) -> list[str]:
    chest, name = placed.chest, "PA" if placed.view == "pa" else "lateral"
    doubts, whole = [], chest.look.maps["depth"].sum() * chest.look.window.step**2
    if chest.look.kinds[placed.view] < SURE:
        doubts.append(f"The {name} is unlike the chests that ctsdk knows.")
    if 1 - chest.look.on(placed.window, "depth").sum() * placed.window.step**2 / whole > MOST_CUT:
        doubts.append(f"The lungs in the {name} do not fit into the cube, so their volume is too small.")
    return doubts


def frame(
    pa: RadiographLike,
    lateral: RadiographLike | None = None,
    pixel_size: float | None = None,
    **settings: Unpack[RadiographSettings],
) -> Framed:
    """Bring radiographs to the size, position, polarity and histogram that generators take, or refuse them.

    Those that `drr` made pass through unchanged. A lateral that cannot be matched to the PA is left out.

    Args:
        pa: The PA radiograph: an image file, a DICOM file or an array.
        lateral: The lateral, in the same forms.
        pixel_size: The PA's, in mm at the patient. Default: what its file says, or else that of a typical adult.
        **settings: Polarity, direction and scale, as in `RadiographSettings`.

    Returns:
        The prepared 128 x 128 `pa` and `lateral`, the `pixel_size` used, the `changes` made, and any `doubts`.

    >>> framed = ctsdk.chest.frame(ctsdk.chest.example_radiographs()[0])
    >>> framed.pa.shape, framed.changes
    ((128, 128), [])
    """
    stated, notes, doubts = read_stated(settings, pixel_size), list[str](), list[str]()

    def hung(source: RadiographLike, view: View) -> Chest:
        return recognise(read_radiograph(source, view), view, stated.inverted[view], stated.mirrored[view])

    chest = hung(pa, "pa")
    size, known = _pixel_size(chest, pixel_size, notes)
    front = Placed(chest, "pa", size, np.array(chest.pixels.shape) / 2 + _shift(chest, size) / size)
    side, changes = None, ["the PA was inverted"] * chest.inverted + ["the PA was mirrored"] * chest.mirrored
    if chest.look.mirrored > CLEAR_ODDS and stated.mirrored["pa"] is None:
        doubts.append("The PA's heart seems to lie on the image's left. If it is flipped, give `patient_left=left`.")
    if chest.source.ap and not stated.ap_ratio:
        notes.append("An AP view magnifies the heart, so there is no cardiothoracic ratio. `ap_ratio=True` gives it.")
    if lateral is not None:
        if stated.lateral_pixel_size and not known:
            raise CtsdkError("`lateral_pixel_size` needs the PA's size too. Give `pixel_size`.")
        side, more = _place_lateral(hung(lateral, "lateral"), front, stated.lateral_pixel_size)
        if side:
            changes += more
        else:
            doubts.append(f"The lateral was left out: {more[0]}.")
    views = [front, side] if side else [front]
    doubts += [doubt for view in views for doubt in _doubts(view)]
    x, y, z = np.round([front.offset[1], side.offset[1] if side else 0, -front.offset[0]], 2) + 0.0
    if x or y or z:
        changes.append("the cube was moved off the images' centres to hold the lungs")
    # One view alone cannot show whether it is a ray sum, and is taken for one only in the format that `drr` writes.
    native = _is_native(chest) and size == VOXEL_SIZE
    ray_sums = are_ray_sums(front, side) if side else native or chest.source.linear
    prepared = prepared_pair(front, side, ray_sums) if side else (front.prepared(ray_sums), None)
    for message in notes + doubts:
        warn(message)
    return Framed(
        pa=prepared[0],
        lateral=prepared[1],
        originals=[view.prepared(linear=True) for view in views],
        pixel_size=size / chest.reduction,
        size_known=known,
        centre=(float(x), float(y), float(z)),
        changes=changes,
        doubts=doubts,
        notes=notes,
        ray_sums=ray_sums,
        gives_ratio=not chest.source.ap or bool(stated.ap_ratio),
        views=views,
    )
