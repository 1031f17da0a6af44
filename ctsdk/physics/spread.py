"""How the focal spot, scatter and the detector spread a view's signal over its pixels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctsdk.physics.detector import scatter_source, widely_blurred

MOST_STEPS, TOLERANCE = 50, 1e-3  # of taking the haze away


@dataclass(frozen=True, eq=False)
class Spread:
    """With T the transmission, and G(width) a Gaussian blur:

        arriving = G(spot) T + scatter G(scatter_width) (-T ln T)
        recorded = ((1 - tail) + tail G(tail_width)) G(blur) arriving

    Widths are standard deviations in mm on the detector. Each view has its own `spot`, and its own `pitch` between
    rows and between columns. The methods that take an image are for a single view, `spread[view]`.
    """

    pitch: np.ndarray
    spot: np.ndarray
    blur: float
    tail: float
    tail_width: float
    scatter: float
    scatter_width: float

    def __getitem__(self, view: Any) -> Spread:
        return replace(self, pitch=self.pitch[view], spot=self.spot[view])

    def focused(self, image: np.ndarray) -> np.ndarray:
        """As the focal spot draws it."""
        return widely_blurred(image, self.spot / self.pitch) if self.spot else image

    def haze(self, transmission: np.ndarray) -> np.ndarray | float:
        """The scattered signal, over the signal in air."""
        if not self.scatter:
            return 0.0
        return self.scatter * widely_blurred(scatter_source(transmission), self.scatter_width / self.pitch)

    def recorded(self, image: np.ndarray) -> np.ndarray:
        """Behind the detector's blur and its tail."""
        return self._with_tail(widely_blurred(image, self.blur / self.pitch) if self.blur else image)

    def _with_tail(self, image: np.ndarray) -> np.ndarray:
        if not self.tail:
            return image
        return (1 - self.tail) * image + self.tail * widely_blurred(image, self.tail_width / self.pitch)

    def primary(self, measured: np.ndarray, alive: np.ndarray) -> np.ndarray:
        """The transmission without the haze and the tail. The narrow blurs stay, as undoing them would add noise."""
        if not alive.all() and alive.any():
            from scipy.ndimage import distance_transform_edt

            measured = measured[*distance_transform_edt(~alive, return_distances=False, return_indices=True)]
        # Dividing keeps the estimate above 0, which subtracting the haze would not.
        primary = measured
        for _ in range(MOST_STEPS):
            ratio = measured / self._with_tail(primary + self.haze(primary))
            primary = np.maximum(primary * ratio, 1e-30)
            if np.mean(np.abs(ratio - 1) > TOLERANCE) < TOLERANCE:  # a few starved pixels never settle
                break
        return primary

    def transfer(self, frequency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The MTFs of the focal spot and of the detector, at (view, n) frequencies in 1/mm on the detector."""
        spot, blur, tail = (
            np.exp(-2 * (np.pi * width * frequency) ** 2) for width in (self.spot[:, None], self.blur, self.tail_width)
        )
        return spot, blur * (1 - self.tail + self.tail * tail)
