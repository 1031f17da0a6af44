"""Lung volumes and the widths of heart and chest, from a cube in HU."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.segmentation import watershed

from ctsdk.chest.anatomy import LUNG_THRESHOLD, lung_levels, lung_mask
from ctsdk.chest.constants import VOXEL_SIZE

ABSOLUTE = ("left_lung_ml", "right_lung_ml", "lung_volume_ml", "heart_width_mm", "chest_width_mm")
RELATIVE = ("left_lung_share", "cardiothoracic_ratio")
SURELY_ONE_SIDE_MM = 40  # from the midline
ABOVE_DOME = 0.8  # of the lung's largest cross-section; less means that the diaphragm cuts in
STEEP_ROWS = 4  # over which a border that counts as steep keeps within 45° of the vertical
DEEP_LUNG = 0.7  # of the lung's greatest depth
FLATTEST_BORDER = 1.5  # mm outward per mm downward


def split_lungs(hu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The right and the left lung. They are parted where they are thinnest, and share the airways."""
    lungs = lung_mask(hu)
    if not lungs.any():
        return lungs, lungs
    # A pinhole in a generated chest wall opens a slice's whole lung to the room. The slices around it tell.
    lungs |= ndimage.binary_closing(lungs, np.ones((7, 1, 1), bool)) & (hu < LUNG_THRESHOLD)
    window = ndimage.find_objects(lungs.view(np.uint8))[0]
    midline = ndimage.center_of_mass(hu[lung_levels(lungs)] > LUNG_THRESHOLD)[2]
    x = (np.arange(hu.shape[2]) - midline) * VOXEL_SIZE
    seeds = lungs * ((x < -SURELY_ONE_SIDE_MM) + 2 * (x > SURELY_ONE_SIDE_MM))
    sides = np.zeros(hu.shape, np.uint8)
    depth = ndimage.distance_transform_cdt(lungs[window])
    sides[window] = watershed(-depth, seeds[window], mask=lungs[window])
    left = (sides == 2) | (lungs & (sides == 0) & (x > 0))
    return lungs & ~left, left


def _heart_border(lung: np.ndarray, front: np.ndarray, beside: np.ndarray, dome: float = np.inf) -> dict[int, float]:
    """By slice, the x index up to which the heart pushes into a lung that lies towards high x.

    As on a PA radiograph, the border is where the lung's depth halves, in the rows above the diaphragm.
    Only the lung in `front` counts, since the lung behind the heart would hide the border.
    `beside` is the part of the lung that only the diaphragm narrows, and not the heart.
    The diaphragm is not looked for above the slice `dome`.
    """
    depth = np.pad((lung & front).sum(axis=1), ((0, 0), (1, 0)))
    area = beside.sum(axis=(1, 2))
    widest, levels = area.argmax(), lung_levels(lung)
    borders: list[float] = []
    counted: list[tuple[int, float]] = []
    turned = False
    for z in range(max((levels.start + levels.stop) // 2, widest), levels.start, -1):
        row, half = depth[z], depth[z].max() / 2
        low = z < widest and z < dome
        if not half or (low and area[z] < ABOVE_DOME * area.max()):
            break
        first = int(np.argmax(row >= half))
        borders.append(first - 2 + (half - row[first - 1]) / (row[first] - row[first - 1]))
        if low and len(borders) > 2 and borders[-3] - borders[-1] > 2 * FLATTEST_BORDER:
            break  # the lung passes under the heart, so what follows is the diaphragm
        # Going down, the border turns outward where the heart meets the diaphragm.
        if not turned and low and len(borders) > 2 and borders[-1] - borders[-3] > 2 * FLATTEST_BORDER:
            turned, counted = True, counted[:-1]
        # If it then runs steeply down beside deep lung again, that turn was only a bulge of the heart.
        steep = len(borders) > STEEP_ROWS and np.ptp(borders[-STEEP_ROWS - 1 :]) < STEEP_ROWS
        if not turned or (steep and row.max() > DEEP_LUNG * depth.max()):
            counted.append((z, borders[-1]))
    return dict(counted)


def middle_depth(lungs: np.ndarray) -> float:
    """The y index of their centre."""
    return float(np.average(np.arange(lungs.shape[1]), weights=np.count_nonzero(lungs, axis=(0, 2))))


def heart_outline(right: np.ndarray, left: np.ndarray) -> tuple[dict[int, float], dict[int, float]]:
    """By slice, the x indices of the heart's borders to the patient's right and left."""
    if not (right.any() and left.any()):
        return {}, {}
    front = (np.arange(right.shape[1]) <= middle_depth(right | left))[:, None]
    from_far_side = _heart_border(right[..., ::-1], front, right)
    # The left dome seldom stands much higher than the right one, so what narrows the left lung up there is the heart.
    to_left = _heart_border(left, front, left & ~front, dome=min(from_far_side, default=np.inf) + 10 / VOXEL_SIZE)
    return {z: right.shape[2] - 1 - x for z, x in from_far_side.items()}, to_left


def heart_borders(right: np.ndarray, left: np.ndarray) -> tuple[float, float]:
    """The x indices of the heart's farthest points to the patient's right and left."""
    to_right, to_left = heart_outline(right, left)
    return min(to_right.values(), default=np.nan), max(to_left.values(), default=np.nan)


def chest_borders(right: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The x indices of the lungs' outer edges, in the slice where they are farthest apart."""
    if not (right.any() and left.any()):
        return np.full(2, np.nan)
    rows = (np.flatnonzero(row)[[0, -1]] + (-0.5, 0.5) for row in (right | left).any(axis=1) if row.any())
    return max(rows, key=np.ptp)


def sizes(right: np.ndarray, left: np.ndarray, heart: ArrayLike, chest: ArrayLike) -> dict[str, float]:
    """The measurements of two lungs, with the borders of heart and chest."""
    right_ml, left_ml = (
        lung.sum() * VOXEL_SIZE**3 / 1000 if (right | left).any() else np.nan for lung in (right, left)
    )
    heart_mm, chest_mm, both_ml = *np.ptp(np.array([heart, chest]), axis=1) * VOXEL_SIZE, left_ml + right_ml
    values = left_ml, right_ml, both_ml, heart_mm, chest_mm, left_ml / both_ml, heart_mm / chest_mm
    return dict(zip(ABSOLUTE + RELATIVE, map(float, values), strict=True))


def measure(hu: np.ndarray) -> dict[str, float]:
    """Measure the lungs' volumes and the widths of heart and chest.

    The heart's width is its transverse diameter, and the chest's the widest span of both lungs.

    Args:
        hu: A (z, y, x) CT in HU, on voxels of 2.5 mm and without a couch.

    Returns:
        `left_lung_ml`, `right_lung_ml`, `lung_volume_ml`, `heart_width_mm`, `chest_width_mm`, `left_lung_share` and
        `cardiothoracic_ratio`. What cannot be found is NaN.

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> sizes = ctsdk.chest.measure(hu)
    >>> sizes["lung_volume_ml"], sizes["chest_width_mm"]
    (864.0, 110.0)
    """
    right, left = split_lungs(hu)
    return sizes(right, left, heart_borders(right, left), chest_borders(right, left))
