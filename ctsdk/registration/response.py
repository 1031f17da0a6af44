"""The detector's blur and the scatter, as they are fitted to a scan.

    I = (1 - Σ t) G * T  +  Σ t G_t * I  +  Σ s G_s * (-P ln P)

T is the model's transmission and G the blur. t are the shares of the blur's long tail, and s those of the scatter, each
at several widths. P is T, darkened where the scan shows more than the model, since a fixture scatters too.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.filters import convolved, gaussian
from ctsdk.physics.detector import scatter_source, widely_blurred
from ctsdk.registration.level import TAILS, Level

HAZES = 2.0 ** np.arange(-4.5, -1, 0.75)  # widths of the scatter, in the detector's longer side
IS_TAIL = np.arange(len(TAILS) + 1 + len(HAZES)) <= len(TAILS)  # the last tail is even all over
VOXEL_BLUR = 1 / 12 + 1 / 6  # voxels², of a model's projections: a voxel's own size, and the interpolation
BLOCKS = 48  # along that side, in which the scatter's source is taken
UNMODELLED = 0.02  # a line integral that is further from the model's is of something else
HAZE_ERROR = 0.2  # of the scatter, while it is being fitted


@dataclass(frozen=True, eq=False)
class Response:
    """`variance` is that of G, in mm² at the part. It is below 0 if the model's voxels blur more than the rig does."""

    variance: float = 0.0
    shares: np.ndarray = field(default_factory=lambda: np.zeros(len(IS_TAIL)))

    @property
    def values(self) -> np.ndarray:
        return np.append(self.variance, self.shares)

    def lowest(self, level: Level) -> np.ndarray:
        """The bounds of `values`."""
        return np.append(-0.4 * level.pixel**2, np.zeros(len(IS_TAIL)))

    def stepped(self, change: np.ndarray) -> Response:
        variance, *shares = self.values + change
        tails = np.sum(shares, where=IS_TAIL)
        return Response(float(variance), np.where(IS_TAIL & (tails > 0.5), 0.5 / max(tails, 0.5), 1) * shares)


class Exposure:
    """What a level's detector shows of the line integrals `ideal`: `predicted`, of which `primary` is not smeared."""

    def __init__(self, level: Level, response: Response, ideal: np.ndarray, ceiling: float, offsets: Any = 0) -> None:
        self._level, self._kernels = level, [_taps(variance) for variance in response.variance / level.pixels**2]
        self._kept, self._sharp = np.float32(1 - response.shares[IS_TAIL].sum()), np.exp(-ideal)
        self._blurred = self._total = self._sharp
        if response.variance:
            shares, flux = response.shares.astype(np.float32), np.exp(-np.float32(offsets)).reshape(-1, 1, 1)
            self._blurred = np.maximum(convolved(self._sharp, self._kernels), 0.5 * self._sharp)
            tails = [*(tail / flux for tail in level.tails), np.float32(1)]
            self._total = self._kept * self._blurred + _mixed(shares[IS_TAIL], tails)
            self._scatter = self._hazes(shares[~IS_TAIL], np.exp(-level.images) / flux - self._total)
            self._total = self._total + _mixed(shares[~IS_TAIL], self._scatter)
        self.predicted = np.minimum(-np.log(self._total), np.float32(ceiling))

    def _hazes(self, shares: np.ndarray, surplus: np.ndarray) -> list[np.ndarray]:
        """The scatter of each width. `surplus` is the measured intensity beyond the model's without scatter."""
        shape, alive = surplus.shape[1:], self._level.alive.astype(np.float32)
        block = [min(-(-max(shape) // BLOCKS), side) for side in shape]
        spreads = [
            [_spreading(side, size, width * max(shape)) for side, size in zip(shape, block, strict=True)]
            for width in HAZES
        ]

        def coarse(images: np.ndarray) -> np.ndarray:
            return summed(images, block) / math.prod(block)

        own, clear, live = coarse(scatter_source(self._sharp)), coarse(self._blurred), coarse(alive)
        source, surplus = own, coarse(surplus * alive)
        for _ in range(2):
            haze = _mixed(shares, [down[1] @ source @ across[1].T for down, across in spreads])
            beyond = -np.log((1 + (surplus - live * haze) / (self._kept * clear)).clip(1e-3))
            # More source brightens the prediction, which asks for more again. So the haze's own error must not count.
            beyond -= np.median(beyond, axis=(1, 2), keepdims=True)
            beyond *= (np.abs(beyond) / (UNMODELLED + HAZE_ERROR * haze / clear) - 1).clip(0, 1)
            source = own + scatter_source(clear * np.exp(-beyond)) - scatter_source(clear)
        return [down[0] @ source @ across[0].T for down, across in spreads]

    @property
    def primary(self) -> np.ndarray:
        return self._kept * self._blurred / self._total

    def change(self, ideal: np.ndarray) -> np.ndarray:
        """How `predicted` follows a small change of `ideal`."""
        return convolved(self._sharp * ideal, self._kernels) * (self._kept / self._total)

    def terms(self) -> list[np.ndarray]:
        """How `predicted` changes with each of the response's values."""
        bends = zip(([[1, -2, 1], [1]], [[1], [1, -2, 1]]), self._level.pixels.tolist(), strict=True)
        laplacian = sum(convolved(self._blurred, kernels) / pixel**2 for kernels, pixel in bends)
        # The model's tails stand in for the measured ones, with which the fit would explain the scan by itself.
        tails = [widely_blurred(self._total, width / self._level.binning) for width in TAILS]
        smears = [tail - self._blurred for tail in (*tails, 1)] + self._scatter
        return [-change / self._total for change in (self._kept / 2 * laplacian, *smears)]


def unbiased(integrals: np.ndarray, level: Level, voxel: float) -> np.ndarray:
    """Voxels blur path lengths, where a rig blurs intensities. At a steep edge that darkens a model's projections."""
    axes = [
        (axis, pixel) for axis, pixel in zip((-2, -1), level.pixels.tolist(), strict=True) if integrals.shape[axis] > 1
    ]
    squares = sum(np.gradient(integrals, pixel, axis=axis) ** 2 for axis, pixel in axes)
    return np.maximum(integrals + 1 - np.sqrt(1 + np.float32(VOXEL_BLUR * voxel**2) * squares), integrals / 3)


def _mixed(shares: np.ndarray, images: list[Any]) -> Any:
    return sum(share * image for share, image in zip(shares, images, strict=True) if share)


@lru_cache(maxsize=128)
def _spreading(count: int, block: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that blur blocks of pixels along one axis: into pixels, and into blocks."""
    blocks = np.eye(count // block)[np.minimum(np.arange(count) // block, count // block - 1)]
    matrix = widely_blurred(blocks, (width, 0))
    return matrix, summed(matrix, (block, 1)) / block


def _taps(variance: float) -> np.ndarray:
    return gaussian(variance**0.5) if variance > 0.4 else np.array([variance / 2, 1 - variance, variance / 2])
