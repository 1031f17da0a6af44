"""Gathering what the correction of flux and rings needs, in the one pass that imports the views."""

import threading
from collections.abc import Callable

import numpy as np

from ctsdk.data.scan import Offsets
from ctsdk.geometry.circle import Orbit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.importing.flux import cells, flux_of
from ctsdk.importing.rings import gain_of
from ctsdk.importing.survey import FEWEST_VIEWS, is_whole_turn


class Tally:
    """Passes on the line integrals `read(view)`. Unless it is `idle`, it keeps their sums and a thumbnail of each."""

    def __init__(self, views: Trajectory, read: Callable[[int], np.ndarray], idle: bool) -> None:
        self._views, self._read, self._idle = views, read, idle
        self._cells: dict[int, np.ndarray] = {}
        self._orbit = None if idle or len(views) < FEWEST_VIEWS else Orbit.of(views)
        if self._orbit:
            # What differs between the halves is no gain. A short scan's mean is not symmetric, so they lie far apart.
            indices, self._whole_turn = np.arange(len(views)), is_whole_turn(self._orbit.angles)
            self._halves = indices % 2 if self._whole_turn else indices * 2 // len(views)
            self._sums, self._lost = np.zeros((2, 2, *views.detector_shape))
            self._lock = threading.Lock()

    def read(self, view: int) -> np.ndarray:
        image = self._read(view)
        if self._idle:
            return image
        self._cells[view] = cells(image)
        if self._orbit:
            lost = np.nonzero(np.isnan(flat := image.ravel()))[0]
            total, half = self._sums[self._halves[view]].ravel(), self._halves[view]
            with self._lock:
                kept = total[lost]
                total += flat
                total[lost] = kept
                self._lost[half].ravel()[lost] += 1
        return image

    def offsets(self) -> tuple[Offsets | None, dict[str, float]]:
        """Once each view is read: what to take out of them, if anything, and its size in percent."""
        if self._idle:
            return None, {}
        flux = flux_of(np.array([self._cells[view] for view in range(len(self._views))]))
        gain = np.zeros(self._views.detector_shape, np.float32)
        if self._orbit:
            sizes = np.bincount(self._halves)[:, None, None]
            # The mean of a pixel that is often lost is that of other views than its neighbours'.
            means = self._sums / np.where(self._lost < 0.1 * sizes, sizes - self._lost, np.nan)
            gain = gain_of(
                means[0], means[1], self._orbit.mirrored(self._views[0], *np.indices(gain.shape)), self._whole_turn
            )
        errors = {"flux_corrected": np.abs(np.expm1(-flux)).max(), "rings_corrected": np.sqrt(np.mean(gain**2))}
        notes = {name: float(f"{100 * size:.2g}") for name, size in errors.items() if size}
        return Offsets(flux, gain) if notes else None, notes
