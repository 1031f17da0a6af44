"""Undoing the tone curve of a radiograph that was processed for reading."""

import numpy as np
from scipy import ndimage

from ctsdk.chest.anatomy import spanned
from ctsdk.chest.projection import View

LEVELS = np.linspace(0.02, 0.98, 17)
# Of the ray sums of 14 training patients: their mean quantiles at those levels, and the strongest mean `_detail`.
# Every trained model has learnt films on this scale, so it must stay as it is.
USUAL = {
    "pa": np.array([333, 364, 387, 413, 441, 475, 510, 545, 579, 613, 645, 674, 708, 749, 802, 864, 935]) / 1000,
    "lateral": np.array([356, 420, 450, 473, 493, 509, 525, 543, 562, 584, 610, 642, 681, 722, 767, 817, 894]) / 1000,
}
USUAL_DETAIL = {"pa": 0.0163, "lateral": 0.0151}
SKIN = 0.15  # of the way from air to the brightest pixel
DETAIL_PIXELS = 9  # wider than a rib
ROW_BLUR = 4  # pixels
MOST_ROW_GAIN = 1.6


def _chest(pixels: np.ndarray, box: np.ndarray, air: float) -> np.ndarray:
    """The part of the lungs' box that lies in the patient."""
    (top, left), (bottom, right) = np.round(box).clip(0).astype(int)
    inside = np.zeros(pixels.shape, bool)
    inside[top:bottom, left:right] = True
    return inside & spanned(pixels > air + SKIN * (pixels.max() - air))


def _detail(pixels: np.ndarray) -> np.ndarray:
    """Ribs and vessels. A median, unlike a blur, leaves the edges of heart and diaphragm out of it."""
    return pixels - ndimage.median_filter(pixels, DETAIL_PIXELS)


def linearised(pixels: np.ndarray, box: np.ndarray, air: float, view: View) -> np.ndarray:
    """Give a chest the grey values of ray sums, by matching its histogram to the training patients'.

    `box` holds the lungs, and `air` is the grey value beside the patient.
    """
    chest, usual, usual_detail = _chest(pixels, box, air), USUAL[view], USUAL_DETAIL[view]
    if not chest.any():
        return pixels
    # Where lungs are printed as black as air, the curve would be a step. A least slope keeps noise in check.
    knots = np.maximum(np.quantile(pixels[chest], LEVELS), air + 0.04 + 0.1 * (usual - usual[0]))
    matched = np.interp(pixels, [air, *knots, max(pixels.max(), knots[-1] + 0.1)], [0, *usual, 1])
    matched = np.where(chest, np.maximum(matched, usual[0] * 0.9), matched)
    # Sharpening makes ribs and vessels look several times as thick as they are.
    detail = _detail(matched)
    return matched - detail * max(0, 1 - usual_detail / (np.abs(detail[chest]).mean() + 1e-6))


def reconciled(pa: np.ndarray, lateral: np.ndarray) -> np.ndarray:
    """Shade the lateral so that its rows add up as the PA's do, which holds for the ray sums of any one body.

    The PA is trusted, because laterals are mostly printed far too white at the shoulders.
    """
    front, side = (ndimage.gaussian_filter1d(image.sum(axis=1), ROW_BLUR) for image in (pa, lateral))
    gain = (front / front.sum() + 1e-4) / (side / side.sum() + 1e-4)
    lateral = lateral * gain.clip(1 / MOST_ROW_GAIN, MOST_ROW_GAIN)[:, None]
    return lateral / lateral.max()
