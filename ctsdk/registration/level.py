"""Some views of a scan at one resolution, and how a difference from them counts.

A difference is split into its fine and its broad band. Each is weighed by one over its own local power, so whatever
the model lacks (a fixture, a hole) counts little where it lies, and the rest decides.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.filters import blur
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.physics.detector import widely_blurred
from ctsdk.registration.noise import Noise

FINE, BROAD, WINDOW = 0.7, 2.0, 1.5  # in pixels
FINE_NOISE = 0.11  # the share of white noise in the fine band
BROAD_SHARE = 0.03  # the broad band's pixels are far from independent
CLOSEST = 1e-3  # of the scan's range: smaller differences count alike
HIDDEN, LEAST_CLEAR = 0.15, 0.4  # of the model's range, and of its edges
HOLLOW, THROUGH_HOLES = 0.25, 0.01  # the share of the rays through a hollow part's holes, and their weight
TAILS = (3, 7, 16)  # widths of the tail of the detector's blur, in its pixels


def bands(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    broad = blur(images, BROAD)
    return blur(images, FINE) - broad, broad


@dataclass(frozen=True, eq=False)
class Level:
    """`views` are nominal, in CAD coordinates. `images` are cut off at the noise's ceiling, and 0 where not `alive`."""

    images: np.ndarray
    alive: np.ndarray
    variance: np.ndarray
    views: Trajectory
    pixels: np.ndarray  # mm at the part, between rows and between columns
    binning: np.ndarray
    span: float  # of the line integrals
    backend: Backend
    hollow: bool = False  # whether most rays may cross holes that the model lacks

    @classmethod
    def of(
        cls, images: np.ndarray, views: Trajectory, noise: Noise, pixel: np.ndarray, size: float, backend: Backend
    ) -> Level:
        """With pixels of `pixel` (row, column) mm binned to about `size` mm."""
        factors = np.round(size / pixel).astype(int).clip(1, np.maximum(np.array(views.detector_shape) // 8, 1))
        alive = np.isfinite(images)
        counts = summed(alive.astype(np.float32), factors)
        means = summed(np.where(alive, images.clip(-1, noise.ceiling), np.float32(0)), factors) / counts.clip(1)
        span = max(float(np.quantile(means.ravel()[:: 1 + means.size // 20_011], 0.99)), 1e-3)
        variance = noise(means) / counts.clip(1)
        return cls(means, counts > 0, variance, views.binned(*factors), pixel * factors, factors, span, backend)

    def __getitem__(self, index: Any) -> Level:
        arrays = {name: getattr(self, name)[index] for name in ("images", "alive", "variance")}
        return replace(self, views=self.views[index], **arrays)

    @property
    def pixel(self) -> float:
        return float(self.pixels.min())

    @cached_property
    def tails(self) -> list[np.ndarray]:
        """The measured intensity, blurred to each width of `TAILS`."""
        alive, widths = self.alive.astype(np.float32), [width / self.binning for width in TAILS]
        tails = [widely_blurred(np.exp(-self.images) * alive, width) for width in widths]
        return (
            tails
            if alive.all()
            else [t / (widely_blurred(alive, w) + 1e-6) for t, w in zip(tails, widths, strict=True)]
        )

    def project(self, volume: np.ndarray, grid: Grid, views: Trajectory) -> np.ndarray:
        """A pixel that spans several voxels averages several rays."""
        split = int(np.clip(np.round(self.pixel / np.median(grid.voxel_size) - 0.1), 1, 3))
        return summed(self.backend(grid, views.subdivided(split)).forward(volume), (split, split)) / split**2

    @cached_property
    def floor(self) -> np.ndarray:
        """The power that the fine band of a perfect fit would have."""
        return FINE_NOISE * self.variance + np.float32(CLOSEST * self.span) ** 2

    def powers(self, difference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fine, broad = bands(difference * self.alive)
        return blur(fine**2, WINDOW) + self.floor, blur(broad**2, 2 * WINDOW) + self.floor

    def weights(self, difference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (fine, broad), counted = self.powers(difference), self.alive.astype(np.float32)
        if self.hollow:  # then the fullest rays say what the part is like
            counted *= np.where(blur(difference * self.alive, BROAD) < -2 * np.sqrt(self.floor), THROUGH_HOLES, 1)
        return counted / fine, counted * np.float32(BROAD_SHARE) / broad

    def cost(self, predicted: np.ndarray) -> float:
        """What the weights minimise. It ranks fits of one level."""
        fine, broad = self.powers(self.images - predicted)
        return float(np.log(fine).mean() + BROAD_SHARE * np.log(broad).mean())

    def shows_holes(self, predicted: np.ndarray) -> bool:
        """Whether so much of the model is missing that it was fitted to holes. A fixture would also fill the air."""
        left, inside = self.images - predicted, self.alive & (predicted > 0.05 * predicted.max())
        off = np.abs(left) > 0.05 * self.span + 3 * np.sqrt(self.variance)
        air = self.alive & (predicted < 0.01 * self.span)
        if np.count_nonzero(off & air) > 0.02 * np.count_nonzero(air):
            off &= left < 0
        return bool(np.count_nonzero(off & inside) > HOLLOW * np.count_nonzero(inside))

    def match(self, predicted: np.ndarray) -> float:
        """The share of the model's edges that the scan shows in the same place."""
        fine, (left, added) = bands(predicted)[0], bands((self.images - predicted) * self.alive)
        edges = blur(fine**2, WINDOW)
        marked = self.alive * edges / (edges + 4 * self.floor + edges.mean() / 4)
        # Only what lies along the model's edges counts against them; a fixture's mostly cross them.
        shown = np.abs(blur(fine * left, WINDOW)) < 0.25 * edges + np.sqrt(edges * self.floor)
        faint = np.ptp(predicted) < 5 * np.sqrt(self.floor.min()) + 0.02 * self.span
        # Nor does what a fixture hides, as long as enough is left.
        clear = marked * (added < HIDDEN * np.ptp(predicted))
        return 0.0 if faint else float((clear * shown).sum() / max(clear.sum(), LEAST_CLEAR * marked.sum(), 1e-9))
