"""A matched filter for balls of one size, summed over the views: the score of a point, in standard deviations.

Each view's difference from the model is filtered with a Gaussian of the ball's size, less a wider one. The result
is weighed by one over its variance. That is the noise, or the power around the pixel where this is clearly more, so
the edge of a fixture is discounted, and no single view can raise an alarm.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.ndimage import minimum_filter1d

from ctsdk import Backend, BallFilter, Grid, blur, sample
from ctsdk_inspect.residuals import Residuals

LEAST_NOISE = 0.02  # of what the weights say; a scan without noise is not modelled better than this
LARGE_MAP = 4e6  # voxels; its weights are smooth enough to be taken at every second one


class Scores:
    """`spread` is how much wider than the noise the scores of sound material are known to scatter.

    `noise` is the power of the filtered views over what their weights say. Unless it is given, it is measured: a
    scintillator smooths the noise, and a flat field adds some, each by another amount at each size.
    """

    def __init__(
        self, residuals: Residuals, kernel: BallFilter, spread: float = 1.0, noise: float | None = None
    ) -> None:
        self.views, self.filter, self.spread = residuals.views, kernel, spread
        extended = np.array(self.views.detector_shape) > 1
        pixels = np.where(extended, 1 / residuals.pixel, 0)  # in a mm
        near, far = kernel.sigma * kernel.size * pixels, kernel.SURROUND * kernel.width * pixels
        variance, self._kept = _noise_gains(*near, *far)
        pair = np.stack([residuals.sums, residuals.weights])
        (sums, weights), (around, all_weights) = blur(pair, near), blur(pair, far)
        response, weights = sums / (weights + 1e-20) - around / (all_weights + 1e-20), weights / np.float32(variance)
        power = response**2 * weights
        self.noise = _typical(power, weights) if noise is None else noise
        middle, window = (blur(power, reach * kernel.extent * pixels) for reach in (1, kernel.WINDOW))
        power = (window - kernel.MIDDLE * middle) / np.float32((1 - kernel.MIDDLE) * self.noise)
        self._clutter = np.clip(2.5 * power - 2.5, 1, np.maximum(power, 1))
        self._weights = weights / (self._clutter * np.float32(self.noise * self._kept))
        self._sums = response * self._weights

    def _places(self, points: np.ndarray) -> np.ndarray:
        pixels = self.views.project(points)[0] * (np.array(self.views.detector_shape) > 1)
        return np.concatenate([np.indices(pixels.shape[:2])[0, ..., None], pixels], axis=2, dtype=np.float32)

    def clutter_at(self, point: np.ndarray) -> float:
        """By what factor the typical view's variance there exceeds the noise."""
        return float(np.median(sample(self._clutter, self._places(point[None]))))

    def weights_at(self, points: np.ndarray) -> np.ndarray:
        """(view, point): one over the variance of the filter's response."""
        return sample(self._weights, self._places(points)) / self.spread**2

    def visible_radii(self, points: np.ndarray, attenuation: np.ndarray, threshold: float) -> np.ndarray:
        """At each point, the radius from which this filter finds a pore; infinite if it finds none."""
        kernel, weights, scores = self.filter, self.weights_at(points), []
        for response in kernel.response(kernel.radii):
            signal = (response * attenuation).astype(np.float32)
            total = kernel.trusted(weights, signal).sum(axis=0) + 1e-20
            scores.append(signal / np.sqrt(1 / total + (kernel.error * attenuation) ** 2))
        return kernel.least_radii(np.array(scores), threshold)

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
        sums, step = backend(grid, self.views).spread(self._sums), 2 if grid.size > LARGE_MAP else 1
        totals = np.abs(backend(grid[(slice(None, None, step),) * 3], self.views).spread(self._weights))
        scales = 1 / np.sqrt(totals * self.spread**2 + (totals * (self.filter.error * attenuation)) ** 2 + 1e-20)
        # Of the coarse voxels around a fine one the best seen counts, or the rim of what is seen would be all peaks.
        for axis in range(3 if step > 1 else 0):
            scales = minimum_filter1d(scales, 2, axis, mode="nearest", origin=-1)
        for z, plane in enumerate(sums):
            plane *= scales[z // step].repeat(step, 0).repeat(step, 1)[: plane.shape[0], : plane.shape[1]]
        return sums


def _typical(power: np.ndarray, weights: np.ndarray) -> float:
    """The mean `power` of the noise alone, in the darker rays. Medians leave out edges and defects."""
    step = 1 + power.size // 200_003
    power, weights = (images.ravel()[::step][weights.ravel()[::step] > 0] for images in (power, weights))
    if len(power) < 100:
        return 1.0
    groups = np.array_split(power[np.argsort(weights)], 5)
    return max(float(np.median([np.median(group) for group in groups[:3]])) / 0.455, LEAST_NOISE)


@lru_cache(maxsize=64)
def _noise_gains(*widths: float) -> tuple[float, float]:
    """The variance of filtered white noise, and the share of that which interpolation between pixels keeps."""
    impulse = np.pad(np.ones((1, 1)), [(math.ceil(4 * width),) * 2 for width in widths[2:]])
    narrow, wide = blur(impulse, widths[:2]), blur(impulse, widths[2:])
    taps = narrow - wide
    mixed = taps
    for axis in (0, 1):
        mixed = 2 / 3 * mixed + (np.roll(mixed, 1, axis) + np.roll(mixed, -1, axis)) / 6
    return float((taps**2).sum()), float((taps * mixed).sum() / (taps**2).sum())
