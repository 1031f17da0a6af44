"""A scan's noise as a table, and the line integral from which its rays are starved."""

from dataclasses import dataclass, replace

import numpy as np

from ctsdk._base.binning import summed
from ctsdk.data.noise import fit_noise
from ctsdk.physics.scanner import Scanner

STEP, TOP = 0.02, 24.0  # of the table's line integrals
STARVED = 0.2  # the variance of a ray with about ten photons, below which the logarithm stops following the part
QUIETEST = 3e-4**2  # even a scan without noise is not modelled better than this


@dataclass(frozen=True, eq=False)
class Noise:
    """The variance of a line integral, by its value. From `ceiling` up, rays are starved."""

    table: np.ndarray
    ceiling: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.table.take((values * np.float32(1 / STEP)).astype(np.int32), mode="clip")

    @classmethod
    def estimate(cls, images: np.ndarray, scanner: Scanner | None) -> Noise:
        """A scanner sets the least noise."""
        steps, alive = np.arange(0, TOP, STEP), np.isfinite(images)
        values, top = np.where(alive, images, 0), float(images.max(where=alive, initial=1e-3))
        constant, factor = fit_noise(values, alive * np.exp(-values.clip(0, TOP)), QUIETEST, False, lag=1)
        table = np.maximum(constant + factor * np.exp(steps), QUIETEST)
        if scanner is not None:
            table = np.maximum(table, 1 / scanner.weights(steps).astype(float).clip(1e-20))
        ceiling = steps[min(int(np.searchsorted(table, STARVED)), len(steps) - 1)]
        if top > 2 and np.count_nonzero(images == top) > max(1e-3 * images.size, 20):  # counts of zero, clipped
            ceiling = min(ceiling, max(top - 2, top / 2))
        return cls(table.clip(max=1e4).astype(np.float32), max(float(ceiling), 0.5))

    def at_low_frequencies(self, left: np.ndarray, predicted: np.ndarray, blur: float) -> Noise:
        """That of white noise with the same power in coarse detail, from what a model has `left`, or NaN.

        A scintillator's `blur`, in pixels, hides the noise from neighbours' differences, but not from wider blocks.
        """
        block = [max(1, min(round(3 * blur), side // 24)) for side in left.shape[1:]]
        means, levels = (summed(images, block) / np.prod(block) for images in (left, predicted))
        constant, factor = fit_noise(np.nan_to_num(means), np.isfinite(means) * np.exp(-levels), QUIETEST / 10, False)
        table = np.prod(block) * (constant + factor * np.exp(np.arange(0, TOP, STEP)))
        return replace(self, table=np.maximum(self.table, table.clip(max=1e4).astype(np.float32)))
