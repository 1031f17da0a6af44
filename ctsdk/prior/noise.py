"""The noise of a scan, measured in the scan itself."""

from dataclasses import dataclass

import numpy as np

from ctsdk.physics.scanner import Scanner
from ctsdk.prior.kernels import blur

STEP, TOP = 0.02, 24.0  # of the table's line integrals
STARVED = 0.2  # the variance of a ray with about ten photons, below which the logarithm stops following the part
QUIETEST = 3e-4**2  # even a scan without noise is not modelled better than this
BINS, FEWEST = 24, 60


@dataclass(frozen=True, eq=False)
class Noise:
    """The variance of a line integral, by its value. From `ceiling` up, rays are starved."""

    table: np.ndarray
    ceiling: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.table.take((values * np.float32(1 / STEP)).astype(np.int32), mode="clip")

    @classmethod
    def estimate(cls, images: np.ndarray, scanner: Scanner | None) -> "Noise":
        """From second differences, which the part's shape hardly reaches. A scanner sets the least noise."""
        steps, alive = np.arange(0, TOP, STEP), np.isfinite(images)
        rough, levels = np.where(alive, images, np.nan), blur(np.where(alive, images, 0), 1.0)
        for axis in (1, 2):
            if images.shape[axis] > 4:
                rough, levels = np.diff(rough, 2, axis) / 6**0.5, np.delete(levels, [0, -1], axis)
        rough, levels = np.abs(rough[np.isfinite(rough)]), levels[np.isfinite(rough)]
        top = float(images.max(where=alive, initial=1e-3))
        bins = (levels * (BINS / top)).astype(int).clip(0, BINS - 1)
        groups = [bins == index for index in np.flatnonzero(np.bincount(bins) >= FEWEST)]
        table = np.full(len(steps), QUIETEST)
        if groups:
            middles = np.array([levels[group].mean() for group in groups])
            found = np.log([max((1.4826 * np.median(rough[group])) ** 2, QUIETEST) for group in groups])
            # Thin paths occur mostly at edges, which look like noise; yet fewer photons never mean less of it.
            # The lowest ratio to photon noise so far bounds that, unless the air was clipped to a constant.
            sound = np.where((found > np.log(2 * QUIETEST)) | (middles > top / 8), found - middles, np.inf)
            bounded = np.minimum(found, np.minimum.accumulate(sound) + middles + np.maximum(middles - top / 2, 0))
            logs = np.maximum.accumulate(np.where(bounded < np.log(STARVED / 10), bounded, found))
            table = np.exp(np.interp(steps, middles, logs) + np.maximum(steps - middles[-1], 0))
        if scanner is not None:
            table = np.maximum(table, 1 / scanner.weights(steps).astype(float).clip(1e-20))
        ceiling = steps[min(int(np.searchsorted(table, STARVED)), len(steps) - 1)]
        if top > 2 and np.count_nonzero(images == top) > max(1e-3 * images.size, 20):  # counts of zero, clipped
            ceiling = min(ceiling, max(top - 2, top / 2))
        return cls(table.clip(max=1e4).astype(np.float32), max(float(ceiling), 0.5))
