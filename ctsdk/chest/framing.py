"""From radiographs as users have them to the 128² images that generators take."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.misc import is_dicom

from ctsdk._base.errors import CtsdkError, reading, warn
from ctsdk._base.paths import PathLike, suffix
from ctsdk.chest.atlas import examples
from ctsdk.chest.constants import SIZE, VOXEL_SIZE
from ctsdk.chest.dicom import read_dicom_radiograph
from ctsdk.chest.images import Radiograph, grey, read_image
from ctsdk.chest.pairing import align
from ctsdk.chest.placement import Placed, prepared_pair
from ctsdk.chest.projection import View
from ctsdk.chest.recognition import Chest, recognise

RadiographLike = PathLike | np.ndarray

# Widths across both lungs. A header is believed only for an adult's; a user, for all that the models take.
PLAUSIBLE_WIDTH_MM = (190, 380)
POSSIBLE_WIDTH_MM = (140, 480)
PLAUSIBLE_SCALE_RATIO = 1.3  # between a lateral's declared pixel size and what the PA implies
TALLEST_ASSUMED_MM = 290
OFF_CENTRE_MM = 30.0  # how far from the cube's centre the models are trained to find a chest


@dataclass(frozen=True, eq=False)
class Framed:
    """Prepared radiographs, and how they were made.

    `pixel_size` is the PA's, in mm at the patient; unless `size_known`, it is that of a typical adult.
    `centre` is the cube's (x, y, z), from the point that projects to the images' centres.
    `originals` are the inputs on the same pixels, before histogram matching.
    """

    pa: np.ndarray
    lateral: np.ndarray | None
    originals: list[np.ndarray]
    pixel_size: float
    size_known: bool
    centre: tuple[float, float, float]
    changes: list[str]


def read_radiograph(source: RadiographLike, view: View) -> Radiograph:
    if isinstance(source, np.ndarray):
        return Radiograph(grey(source, f"The {view} array"), f"The {view} array")
    path = Path(source)
    with reading(path, "a radiograph"):
        dicom = suffix(path) == ".dcm" or is_dicom(path)
    return read_dicom_radiograph(path, view) if dicom else read_image(path)


def _is_native(chest: Chest) -> bool:
    return chest.source.pixels.shape == (SIZE, SIZE)


def _pixel_size(pa: Chest, stated: float | None) -> tuple[float, bool]:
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
        warn(
            f"{pa.source.name} declares a pixel size that makes the lungs {span:.0f} mm wide. "
            "That is implausible, so the size is treated as unknown. Give `pixel_size` if you know it."
        )
    if _is_native(pa) and PLAUSIBLE_WIDTH_MM[0] <= VOXEL_SIZE * width:
        return VOXEL_SIZE, False
    typical = VOXEL_SIZE * np.mean([np.ptp(example.box[:, 1]) for example in examples("pa")])
    return float(min(typical / width, TALLEST_ASSUMED_MM / height)), False


def _shift(chest: Chest, pixel_size: float) -> np.ndarray:
    """How far the cube must leave the image's centre to hold the lungs, in mm along rows and columns."""
    if _is_native(chest) and pixel_size == VOXEL_SIZE:
        return np.zeros(2)
    offset = (chest.box.mean(axis=0) - np.array(chest.pixels.shape) / 2) * pixel_size
    room = np.clip((SIZE * VOXEL_SIZE - np.ptp(chest.box, axis=0) * pixel_size) / 2, 10, OFF_CENTRE_MM)
    return offset - np.clip(offset, -room, room)


def _place_lateral(side: Chest, pa: Placed) -> tuple[Placed, list[str]]:
    front = pa.chest
    given, fixed = pa.size / front.reduction * side.reduction, False
    if side.source.pixel_size and front.source.pixel_size:
        declared = given * side.source.pixel_size / front.source.pixel_size
        implied = pa.size * np.ptp(front.box[:, 0]) / np.ptp(side.box[:, 0])
        if abs(math.log(declared / implied)) < math.log(PLAUSIBLE_SCALE_RATIO):
            given, fixed = declared, True
    size, level = align(front, pa.size, pa.centre[0], side, given, fixed)
    column = side.pixels.shape[1] / 2 + _shift(side, size)[1] / size
    placed = Placed(side, "lateral", size, np.array([level, column]))
    changes = ["the lateral was inverted"] * side.inverted
    changes += ["the lateral faced right and was mirrored"] * side.mirrored
    if abs(size / given - 1) > 0.005:
        changes.append(f"the lateral was scaled by {size / given:.2f} to match the PA")
    if abs(moved := placed.offset[0] - pa.offset[0]) > 1:
        changes.append(f"the lateral was moved {'up' if moved > 0 else 'down'} by {abs(moved):.0f} mm")
    return placed, changes


def frame(pa: RadiographLike, lateral: RadiographLike | None = None, pixel_size: float | None = None) -> Framed:
    """Bring radiographs to the size, position, polarity and histogram that generators take, or refuse them.

    Those that `drr` made pass through unchanged.

    Args:
        pa: The PA radiograph: an image file, a DICOM file or an array.
        lateral: The lateral, in the same forms.
        pixel_size: The PA's, in mm at the patient. Default: what its file says, or else that of a typical adult.

    Returns:
        The prepared 128 x 128 `pa` and `lateral`, the `pixel_size` used, and the list of the `changes` made.

    >>> framed = ctsdk.chest.frame(ctsdk.chest.example_radiographs()[0])
    >>> framed.pa.shape, framed.changes
    ((128, 128), [])
    """
    if pixel_size is not None and not 0 < pixel_size < math.inf:
        raise CtsdkError(f"`pixel_size` must be above 0 mm, not {pixel_size}.")
    chest = recognise(read_radiograph(pa, "pa"), "pa")
    size, known = _pixel_size(chest, pixel_size)
    front = Placed(chest, "pa", size, np.array(chest.pixels.shape) / 2 + _shift(chest, size) / size)
    side, changes = None, ["the PA was inverted"] * chest.inverted + ["the PA was mirrored"] * chest.mirrored
    if lateral is not None:
        side, more = _place_lateral(recognise(read_radiograph(lateral, "lateral"), "lateral", chest.inverted), front)
        changes += more
    x, y, z = np.round([front.offset[1], side.offset[1] if side else 0, -front.offset[0]], 2) + 0.0
    if x or y or z:
        changes.append("the cube was moved off the images' centres to hold the lungs")
    # One view alone is taken for a ray sum only in the format that `drr` writes.
    prepared = prepared_pair(front, side) if side else (front.prepared(_is_native(chest) and size == VOXEL_SIZE), None)
    return Framed(
        pa=prepared[0],
        lateral=prepared[1],
        originals=[placed.prepared(linear=True) for placed in (front, side) if placed],
        pixel_size=size / chest.reduction,
        size_known=known,
        centre=(float(x), float(y), float(z)),
        changes=changes,
    )
