"""Bringing a lateral to the scale and height of its PA."""

import numpy as np
from scipy import ndimage

from ctsdk.chest.constants import VOXEL_SIZE
from ctsdk.chest.recognition import Chest

BOX_ERROR_MM = 10.0  # of the lungs' top and bottom in one view against the other
PROFILE_WEIGHT = 6.0  # half the number of independent values in a profile
SCALES = np.exp(np.arange(-20, 21) / 100)
SHIFTS_MM = np.arange(-40, 40.1, VOXEL_SIZE / 2)
# In log-likelihood: how much better another scale or height must fit before the given one is dropped.
LEAST_EVIDENCE = 2.0


def _profile(chest: Chest, pixel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows' places in pixels, and the slope of their sums."""
    sums = chest.pixels[chest.inner].sum(axis=1, dtype=float)[1:-1]
    rows = chest.inner[0].start + 1.5 + np.arange(len(sums))
    return rows, ndimage.gaussian_filter1d(sums, 2 * VOXEL_SIZE / pixel_size, order=1, mode="nearest")


def align(pa: Chest, pixel_size: float, level: float, lateral: Chest, given: float, known: bool) -> tuple[float, float]:
    """The lateral's pixel size, and its row at the height of the PA's row `level`.

    Two things are weighed: the lungs should start and end at the same heights, and the sums along rows
    should rise and fall together, as both add up the same slice of the patient. `given` is the lateral's
    likely pixel size; if `known`, only the height is sought.
    """
    lungs = (pa.box[:, 0] - level) * pixel_size
    guess = np.ptp(lungs) / np.ptp(lateral.box[:, 0])
    sizes = np.array([given] if known else [given, *guess * SCALES])[:, None]
    levels = lateral.box[:, 0].mean() - (lungs.mean() + SHIFTS_MM) / sizes
    as_given = len(lateral.pixels) / 2 + (level - len(pa.pixels) / 2) * pixel_size / sizes
    levels = np.hstack([as_given, levels])
    sizes = np.broadcast_to(sizes, levels.shape)

    misfit = (lateral.box[:, 0] - levels[..., None]) * sizes[..., None] - lungs
    merit = -((misfit / BOX_ERROR_MM) ** 2).sum(axis=-1) / 2
    heights = np.arange(lungs[0] - 20, lungs[1] + 20, VOXEL_SIZE)
    a = np.interp(level + heights / pixel_size, *_profile(pa, pixel_size), np.nan, np.nan)
    b = np.interp(levels[..., None] + heights / sizes[..., None], *_profile(lateral, guess), np.nan, np.nan)
    both = ~np.isnan(a + b)
    a, b = np.where(both, a, 0), np.where(both, b, 0)
    correlation = (a * b).sum(axis=-1) / np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1) + 1e-12)
    merit -= PROFILE_WEIGHT * np.log(1.005 - correlation.clip(0) ** 2)
    if merit[0, 0] + LEAST_EVIDENCE * (1 + (not known)) >= merit.max():
        return given, float(levels[0, 0])
    if merit[0].max() + LEAST_EVIDENCE >= merit.max():
        merit[1:] = -np.inf
    # The mean, unlike the best, does not jump when an image changes a little.
    say = np.exp(merit - merit.max())
    return float(np.average(sizes, weights=say)), float(np.average(levels, weights=say))
