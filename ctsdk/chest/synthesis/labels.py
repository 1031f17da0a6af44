"""What each voxel of a scanned chest is, as bits that a warp carries along. They come from rules, not from a reader."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ctsdk.chest.anatomy import body_mask, lung_levels
from ctsdk.chest.constants import HU_RANGE, VOXEL_SIZE
from ctsdk.chest.measurements import heart_outline, split_lungs

LUNG = 1  # with its vessels
RIGHT, LEFT = 2, 4  # each lung with the voxels that it shares with the wall, which a disease must fill too
HEART = 8  # a plate with the heart's silhouette, at the depth where the heart is widest
HEART_PLATE_MM = 20


def _mark_heart(labels: np.ndarray, right: np.ndarray, left: np.ndarray) -> None:
    """Its borders are those that `measure` finds, and below its widest points they go straight down."""
    outline = heart_outline(right, left)
    if not all(outline):
        return
    depths = np.nonzero(right | left)[1]
    first = int(depths.mean() - depths.std() - HEART_PLATE_MM / VOXEL_SIZE / 2)
    plate = slice(first, first + round(HEART_PLATE_MM / VOXEL_SIZE))
    top, x = max(*outline[0], *outline[1]), np.arange(labels.shape[2])
    for z in range(min(*outline[0], *outline[1], top - 12) - 4, top + 1):
        to_right, to_left = ([at for level, at in side.items() if level >= min(z, max(side))] for side in outline)
        labels[z, plate, (min(to_right) <= x) & (x <= max(to_left))] |= HEART


def _labels(hu: np.ndarray) -> np.ndarray:
    right, left = split_lungs(hu)
    levels = lung_levels(right | left)
    labels = np.zeros(hu.shape, np.uint8)
    _mark_heart(labels, right, left)
    for lung, side in ((right, RIGHT), (left, LEFT)):
        lung[levels.stop :] = False
        around = ndimage.binary_dilation(lung, iterations=2)
        labels[around] |= side
        labels[ndimage.binary_erosion(around, iterations=2)] |= LUNG
    return labels


@dataclass(frozen=True, eq=False)
class Labelled:
    """A scan with a margin around its cube, and the landmarks that warps need, in voxels of `hu`."""

    hu: np.ndarray  # int16
    sharpened: np.ndarray  # about as sharp after a warp's interpolation as `hu` is before it
    labels: np.ndarray
    body: np.ndarray  # a mask of the lungs' slices, at half the resolution
    scanned: tuple[int, int]  # first and last slice
    lungs_centre: np.ndarray
    lungs_radius: np.ndarray


def labelled(hu: np.ndarray) -> Labelled:
    areas = (hu > -500).sum((1, 2))
    # The outermost slices are often partly air.
    first, last = np.flatnonzero(areas > 0.1 * areas.max())[[0, -1]] + [1, -1]
    labels = _labels(hu)
    lungs = np.argwhere(labels & LUNG)
    low, high = np.percentile(lungs if len(lungs) else [[0] * 3, hu.shape], [0.5, 99.5], axis=0)
    body = body_mask(hu)
    body[: int(low[0])] = body[int(high[0]) :] = False
    sharpened = hu
    for axis in range(3):
        sharpened = ndimage.convolve1d(sharpened, [-0.15, 1.3, -0.15], axis).clip(*HU_RANGE)
    volumes = hu.astype(np.int16), sharpened.astype(np.int16), labels, body[::2, ::2, ::2].copy()
    return Labelled(*volumes, (first, last), (low + high) / 2, (high - low) / 2 + 1)
