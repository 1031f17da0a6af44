"""The observer of small pores. `inspect` searches with it, and `select` predicts what it will see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri


@dataclass(frozen=True, eq=False)
class BallFilter:
    """A matched filter for the shadows of balls of one size: a Gaussian, less a wider one.

    With S its response to a pore, and w one over the variance of that in a view, the pore's score is

        S / sqrt(1 / Σ w + error²)

    Attributes:
        sigma: The narrow Gaussian's standard deviation, in pixels.
        size: That of a pixel at the part, in mm.
        blur: The standard deviation by which the rig blurs a point, in mm.
        flat: Whether it filters a single row.

    >>> kernel = ctsdk.BallFilter(1.0, 0.2)
    >>> round(kernel.radius, 2), bool(kernel.response(0.1) < kernel.response(0.3))
    (0.35, True)
    """

    sigma: float
    size: float
    blur: float = 0.0
    flat: bool = False

    SIGMAS: ClassVar = (0.55, 1.0)  # of the filters of each octave of pixel sizes
    MOST_SAMPLES: ClassVar = 2**26  # pixels are binned until the views, and the maps of scores, are no larger
    SURROUND: ClassVar = 3.0  # the wider Gaussian, in widths
    WINDOW: ClassVar = 3.5  # in which clutter is measured, in extents
    MIDDLE: ClassVar = 0.08  # of the power at its middle is left out, so a pore takes itself for clutter half as much
    MODEL_ERROR: ClassVar = 0.02  # of the response to a pore of the filter's own size; fainter things are not defects
    DETECTED: ClassVar = 0.9  # a pore is visible if it is found this often

    @property
    def width(self) -> float:
        """In mm, with the interpolation between pixels."""
        return math.sqrt(self.sigma**2 + 1 / 6) * self.size

    @property
    def extent(self) -> float:
        """The width, in mm, of a small pore's peak."""
        return math.hypot(self.width, self.blur)

    @property
    def radius(self) -> float:
        """Of the ball that it suits best."""
        return 1.6 * math.hypot(self.width, self.blur / 2)

    @property
    def radii(self) -> np.ndarray:
        """Of the balls that it serves."""
        return self.radius * np.geomspace(0.3, 1.5, 10)

    @property
    def _spreads(self) -> np.ndarray:
        """The variances of its two Gaussians, with the area of a pixel."""
        return np.array([self.width**2 + self.size**2 / 12, (self.SURROUND * self.width) ** 2 + self.size**2 / 4])

    def response(self, radii: np.ndarray | float) -> np.ndarray:
        """To balls of the main material, at their centres."""
        angles, radii, power = (np.arange(32) + 0.5) * np.pi / 64, np.asarray(radii)[..., None], 1 if self.flat else 2
        rings = (
            2 * radii**2 * np.cos(angles) ** 2 * (2 if self.flat else 2 * np.pi * radii * np.sin(angles)) * np.pi / 64
        )
        near, far = (
            np.exp(-((radii * np.sin(angles)) ** 2) / (2 * s)) / (2 * np.pi * s) ** (power / 2)
            for s in self._spreads + self.blur**2
        )
        return (rings * (near - far)).sum(axis=-1)

    def variance(self, smoothing: float) -> float:
        """Of its response to noise of the power 1 mm², which a Gaussian of `smoothing` mm has blurred."""
        near, far = self._spreads + smoothing**2
        return float(1 / near + 1 / far - 4 / (near + far)) / (4 * np.pi)

    @cached_property
    def error(self) -> float:
        """By how much the model's errors may change its response."""
        return self.MODEL_ERROR * float(self.response(self.radius))

    @classmethod
    def trusted(cls, weights: np.ndarray, response: np.ndarray) -> np.ndarray:
        """What is left of views' `weights` where a pore's own `response` counts as clutter. No view decides alone."""
        own = (1.1 / (1 + cls.WINDOW**2) - cls.MIDDLE / 2) / (1 - cls.MIDDLE)
        return weights / np.maximum(1, 0.8 + own * response**2 * weights)

    def least_radii(self, scores: np.ndarray, threshold: float) -> np.ndarray:
        """From the (radius, point) scores at its `radii`, the radius from which a pore is visible; infinite if none."""
        logs, radii = np.log(scores.clip(1e-20) / (threshold + ndtri(self.DETECTED))), self.radii
        logs = np.vstack([np.full(logs.shape[1], -25.0), logs])
        first, points = (logs >= 0).argmax(axis=0), np.arange(logs.shape[1])
        above, below = logs[first, points], logs[first - 1, points]
        found = radii[first - 1] * (radii[0] / radii[1]) ** (above / np.where(first, above - below, np.inf))
        return np.where(first, found, np.inf)

    @staticmethod
    def threshold(filters: Sequence[BallFilter], volume: float, false_alarm: float) -> float:
        """The score that noise exceeds somewhere in `volume` mm³, with either sign, with the chance `false_alarm`.

        The chance is the expected Euler characteristic of a Gaussian field in a ball (Worsley et al. 1996).
        """
        scores = np.linspace(12, 2, 2001)
        # In the field's own unit of length. A view varies along two of the three axes, and the surround sharpens it.
        radii = np.cbrt(volume * 3 / (4 * np.pi)) * np.array([[np.sqrt(0.42) / each.width] for each in filters])
        sizes = 2 * radii / np.pi + radii**2 * scores / (2 * np.pi) ** 0.5 + radii**3 * (scores**2 - 1) / (3 * np.pi)
        peaks = 2 * (ndtr(-scores) + sizes * np.exp(-(scores**2) / 2)).sum(axis=0)
        return float(np.interp(np.log(-np.log1p(-false_alarm)), np.log(peaks), scores))
