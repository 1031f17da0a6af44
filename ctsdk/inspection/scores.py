"""A matched filter for balls of one size, summed over the views: the score of a point, in standard deviations.

Each view's difference from the model is filtered with a Gaussian of the ball's size, less a wider one. The result
is weighed by one over its variance. That is the noise, or the power around the pixel where this is clearly more, so
the edge of a fixture is discounted, and no single view can raise an alarm.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctsdk._base.filters import blur, gaussian, sample
from ctsdk.geometry.grid import Grid
from ctsdk.inspection.residuals import Residuals
from ctsdk.interfaces.backend import Backend

WIDTHS = (0.55, 1.0)  # of the filters of each octave, in pixels
SURROUND, WINDOW = 3.0, 3.5  # in widths
MIDDLE = 0.08  # of the power at the window's middle is left out, so that a pore takes itself for clutter half as much
MODEL_ERROR = 0.02  # of the response to a pore of the filter's own size; fainter things are not defects


@dataclass(frozen=True, eq=False)
class Filter:
    """`sigma` is in pixels of `size` mm."""

    sigma: float
    size: float

    @property
    def width(self) -> float:
        """In mm, with the interpolation between pixels."""
        return math.sqrt(self.sigma**2 + 1 / 6) * self.size

    @property
    def radius(self) -> float:
        """Of the ball that it suits best."""
        return 1.6 * self.width

    def response(self, radii: np.ndarray | float) -> np.ndarray:
        """To balls of the main material, at their centres."""
        angles, radii = (np.arange(32) + 0.5) * np.pi / 64, np.asarray(radii)[..., None]
        rings = 4 * np.pi * radii**3 * np.sin(angles) * np.cos(angles) ** 2 * np.pi / 64
        spreads = self.width**2 + self.size**2 / 12, (SURROUND * self.width) ** 2 + self.size**2 / 4
        near, far = (np.exp(-((radii * np.sin(angles)) ** 2) / (2 * s)) / (2 * np.pi * s) for s in spreads)
        return (rings * (near - far)).sum(axis=-1)

    @cached_property
    def error(self) -> float:
        return MODEL_ERROR * float(self.response(self.radius))


class Scores:
    """`spread` is how much wider than the noise the scores of sound material are known to scatter."""

    def __init__(self, residuals: Residuals, kernel: Filter, spread: float = 1.0) -> None:
        self.views, self.filter, self.spread = residuals.views, kernel, spread
        near, far = kernel.sigma * kernel.size / residuals.pixel, SURROUND * kernel.width / residuals.pixel
        variance, self._kept = _noise_gains(near, far)
        self._sums, self._weights = np.empty((2, *self.views.shape), np.float32)
        for view, pair in enumerate(zip(residuals.sums, residuals.weights, strict=True)):
            (sums, weights), (around, all_weights) = blur(np.stack(pair), near), blur(np.stack(pair), far)
            response, weights = sums / (weights + 1e-20) - around / (all_weights + 1e-20), weights / variance
            power = response**2 * weights
            # Noise that neighbouring pixels share is stronger here than their differences suggested.
            typical = power[::2, ::2][weights[::2, ::2] > 0]
            floor = np.clip(np.median(typical) / 0.455 - 4 / typical.size**0.5, 1, 2) if typical.size else 1
            middle, window = (blur(power, reach * kernel.width / residuals.pixel) for reach in (1, WINDOW))
            power = (window - MIDDLE * middle) / np.float32((1 - MIDDLE) * floor)
            self._weights[view] = weights / (np.clip(2.5 * power - 2.5, 1, np.maximum(power, 1)) * (floor * self._kept))
            self._sums[view] = response * self._weights[view]

    def _places(self, points: np.ndarray) -> np.ndarray:
        pixels = self.views.project(points)[0]
        return np.concatenate([np.indices(pixels.shape[:2])[0, ..., None], pixels], axis=2, dtype=np.float32)

    def weights_at(self, points: np.ndarray) -> np.ndarray:
        """(view, point): one over the variance of the filter's response."""
        return sample(self._weights, self._places(points)) / self.spread**2

    def totals(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each point, the response that the views agree on, and one over its variance."""
        found = []
        for batch in np.array_split(points, 1 + len(points) * len(self.views) // 2**20):
            places = self._places(batch)
            sums, weights = sample(self._sums, places), sample(self._weights, places)
            # Between pixels the interpolation averages noise, and on them it does not; the weights hold the mean.
            phases = places[..., 1:] % 1
            kept = 1 - 6 * (1 - self._kept**0.5) * phases * (1 - phases)
            found.append([each.sum(axis=0) for each in (sums, weights, weights * kept[..., 0] * kept[..., 1])])
        sums, weights, variance = np.concatenate(found, axis=1, dtype=float) + 1e-20
        return sums / weights, weights**2 * self._kept / variance / self.spread**2

    def at(self, points: np.ndarray, attenuation: np.ndarray | float) -> np.ndarray:
        """Negative where material is missing. `attenuation` is the model's at the points."""
        response, weights = self.totals(points)
        return response / np.sqrt(1 / weights + (self.filter.error * attenuation) ** 2)

    def map(self, grid: Grid, backend: Backend, attenuation: float) -> np.ndarray:
        """Much faster than `at`, and a little blurred."""
        operator = backend(grid, self.views)
        sums, weights = operator.spread(self._sums), operator.spread(self._weights)
        for plane, total in zip(sums, weights, strict=True):
            plane /= np.sqrt(np.abs(total) * self.spread**2 + (total * (self.filter.error * attenuation)) ** 2 + 1e-20)
        return sums


def _noise_gains(near: np.ndarray, far: np.ndarray) -> tuple[float, float]:
    """The variance of filtered white noise, and the share of that which interpolation between pixels keeps."""
    wide, narrow = (np.outer(*map(gaussian, sigmas)) for sigmas in (far, near))
    taps = np.pad(narrow, [((a - b) // 2,) * 2 for a, b in zip(wide.shape, narrow.shape, strict=True)]) - wide
    mixed = taps
    for axis in (0, 1):
        mixed = 2 / 3 * mixed + (np.roll(mixed, 1, axis) + np.roll(mixed, -1, axis)) / 6
    return float((taps**2).sum()), float((taps * mixed).sum() / (taps**2).sum())
