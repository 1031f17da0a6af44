"""Undoing the tone curve of a radiograph that was processed for reading."""

from functools import cache

import numpy as np

from ctsdk.chest.anatomy import spanned
from ctsdk.chest.atlas import examples
from ctsdk.chest.projection import View

LEVELS = np.linspace(0.02, 0.98, 17)
SKIN = 0.15  # of the way from air to the brightest pixel


def _chest(pixels: np.ndarray, box: np.ndarray, air: float) -> np.ndarray:
    """The part of the lungs' box that lies in the patient."""
    (top, left), (bottom, right) = np.round(box).clip(0).astype(int)
    inside = np.zeros(pixels.shape, bool)
    inside[top:bottom, left:right] = True
    return inside & spanned(pixels > air + SKIN * (pixels.max() - air))


@cache
def _usual(view: View) -> np.ndarray:
    chests = [example.pixels[_chest(example.pixels, example.box, 0)] for example in examples(view)]
    return np.mean([np.quantile(values, LEVELS) for values in chests], axis=0)


def linearised(pixels: np.ndarray, box: np.ndarray, air: float, view: View) -> np.ndarray:
    """Give a chest the grey values of ray sums, by matching its histogram to the training patients'.

    `box` holds the lungs, and `air` is the grey value beside the patient.
    """
    chest, usual = _chest(pixels, box, air), _usual(view)
    if not chest.any():
        return pixels
    # Where lungs are printed as black as air, the curve would be a step. A least slope keeps noise in check.
    knots = np.maximum(np.quantile(pixels[chest], LEVELS), air + 0.04 + 0.1 * (usual - usual[0]))
    matched = np.interp(pixels, [air, *knots, max(pixels.max(), knots[-1] + 0.1)], [0, *usual, 1])
    return np.where(chest, np.maximum(matched, usual[0] * 0.9), matched)
