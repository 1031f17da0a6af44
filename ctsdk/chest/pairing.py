"""Bringing a lateral to the scale and height of its PA."""

import numpy as np
from scipy import ndimage

from ctsdk.chest.constants import VOXEL_SIZE
from ctsdk.chest.outliner.window import SIDE
from ctsdk.chest.recognition import Chest

LEVEL_ERROR_MM = 4.0  # of `lung_levels` in one view against the other
PROFILE_WEIGHT = 2.0  # half the number of independent values in a profile, whose slope has few peaks
USUAL_DEPTH, DEPTH_SPREAD = 0.75, 0.12  # of the lungs from front to back, in their width; and of its logarithm
SAME_STAND_SPREAD = 0.025  # of the logarithm of the scale, if both images come from one stand and were resized alike
SAME_STAND_ODDS = 5.0  # how much likelier that makes the given scale than any other
SCALES = np.exp(np.arange(-40, 41) / 200)
SHIFTS_MM = np.arange(-25, 25.1, VOXEL_SIZE / 2)


def lung_levels(chest: Chest) -> np.ndarray:
    """The rows above which a twentieth of the lungs' volume lies, and all but a twentieth.

    Along a row, the lungs' depths add up to their cross-section, which is the same from the front as from the side.
    The apices and the recesses would be simpler marks, but each view hides some of them.
    """
    look = chest.look
    above = np.cumsum([0, *(look.maps["depth"] * look.outline("lungs")).sum(axis=1)])
    return look.window.corner[0] + look.window.step * np.interp([0.05, 0.95], above / above[-1], np.arange(SIDE + 1))


def relative_depth(pa: Chest, lateral: Chest) -> float:
    """The lungs' depth over their width, if both views had one pixel size."""
    return float(np.ptp(lateral.box[:, 1]) / np.ptp(pa.box[:, 1]))


def _profile(chest: Chest, pixel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows' places in pixels, and the slope of their sums."""
    sums = chest.pixels[chest.inner].sum(axis=1, dtype=float)[1:-1]
    rows = chest.inner[0].start + 1.5 + np.arange(len(sums))
    return rows, ndimage.gaussian_filter1d(sums, 2 * VOXEL_SIZE / pixel_size, order=1, mode="nearest")


def align(pa: Chest, pixel_size: float, level: float, lateral: Chest, given: float, known: bool) -> tuple[float, float]:
    """The lateral's pixel size, and its row at the height of the PA's row `level`.

        log posterior = -Σ (difference of the `lung_levels` / their error)² / 2 - weight · ln(1 - r²) + log prior

    r is the correlation of the slopes of the sums along rows, as both views add up the same slice of the patient.
    The prior favours a chest of the usual depth, and the given size.
    `given` is the lateral's likely pixel size; if `known`, only the height is sought.
    """
    lungs, theirs = (lung_levels(pa) - level) * pixel_size, lung_levels(lateral)
    guess = np.ptp(lungs) / np.ptp(theirs)
    sizes = (np.array([given]) if known else guess * SCALES)[:, None]
    sizes, levels = np.broadcast_arrays(sizes, theirs.mean() - (lungs.mean() + SHIFTS_MM) / sizes)

    misfit = (theirs - levels[..., None]) * sizes[..., None] - lungs
    merit = -((misfit / LEVEL_ERROR_MM) ** 2).sum(axis=-1) / 2
    heights = np.arange(lungs[0] - 50, lungs[1] + 50, VOXEL_SIZE)
    a = np.interp(level + heights / pixel_size, *_profile(pa, pixel_size), np.nan, np.nan)
    b = np.interp(levels[..., None] + heights / sizes[..., None], *_profile(lateral, guess), np.nan, np.nan)
    both = ~np.isnan(a + b)
    a, b = np.where(both, a, 0), np.where(both, b, 0)
    correlation = (a * b).sum(axis=-1) / np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1) + 1e-12)
    merit -= PROFILE_WEIGHT * np.log(1.005 - correlation.clip(0) ** 2)
    merit -= (np.log(relative_depth(pa, lateral) * sizes / pixel_size / USUAL_DEPTH) / DEPTH_SPREAD) ** 2 / 2
    merit += np.log1p(SAME_STAND_ODDS * np.exp(-((np.log(sizes / given) / SAME_STAND_SPREAD) ** 2) / 2))
    # The mean, unlike the best, does not jump when an image changes a little.
    say = np.exp(merit - merit.max())
    return float(np.average(sizes, weights=say)), float(np.average(levels, weights=say))
