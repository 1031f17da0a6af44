"""The score that noise seldom reaches, and the smallest pore that would reach it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from ctsdk_inspect.scores import MIDDLE, WINDOW, Filter, Scores

DETECTED = 0.9  # a pore is visible if it is found this often
# The share of a pore's squared response that its own window takes for clutter.
OWN_POWER = (1.1 / (1 + WINDOW**2) - MIDDLE / 2) / (1 - MIDDLE)


def threshold(filters: Sequence[Filter], volume: float, false_alarm: float) -> float:
    """The score that noise exceeds somewhere in `volume` mm³, with either sign, with the chance `false_alarm`.

    The chance is the expected Euler characteristic of a Gaussian field in a ball (Worsley et al. 1996).
    """
    scores = np.linspace(12, 2, 2001)
    # In the field's own unit of length. A view varies along two of the three axes, and the surround sharpens it.
    radii = np.cbrt(volume * 3 / (4 * np.pi)) * np.array([[np.sqrt(0.42) / each.width] for each in filters])
    sizes = 4 * radii / (2 * np.pi) + radii**2 * scores / (2 * np.pi) ** 0.5 + radii**3 * (scores**2 - 1) / (3 * np.pi)
    peaks = 2 * (ndtr(-scores) + sizes * np.exp(-(scores**2) / 2)).sum(axis=0)
    return float(np.interp(np.log(-np.log1p(-false_alarm)), np.log(peaks), scores))


def visible_radii(scores: Scores, points: np.ndarray, attenuation: np.ndarray, least: float) -> np.ndarray:
    """At each point, the radius from which this filter gives a pore the score `least`; infinite if none does."""
    radii, weights = scores.filter.radius * np.geomspace(0.3, 1.5, 10), scores.weights_at(points)
    needed, found = least + ndtri(DETECTED), np.full(len(points), np.inf)
    before = np.full(len(points), 1e-9)
    for radius, response in zip(radii, scores.filter.response(radii), strict=True):
        signal = (response * attenuation).astype(np.float32)
        total = (weights / np.maximum(1, 0.8 + OWN_POWER * signal**2 * weights)).sum(axis=0) + 1e-20
        score = signal / np.sqrt(1 / total + (scores.filter.error * attenuation) ** 2) + 1e-20
        new = np.isinf(found) & (score >= needed)
        back = np.log(score[new] / needed) / np.log(score[new] / before[new])
        found[new], before = radius * (radii[0] / radii[1]) ** back, score
    return found
