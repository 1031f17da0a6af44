"""The scan's difference from its model, around what is inspected, at pixel sizes that double."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.filters import blur
from ctsdk.geometry.ball import Ball, ball_at
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.inspection.region import SearchRegion
from ctsdk.registration.comparison import difference
from ctsdk.registration.registration import Registration

MARGIN = 18  # pixels; what the filters reach
MOST_PIXELS = MOST_VOXELS = 2**26  # pixels are binned until the views, and the maps, are no larger
BLUR = 0.12  # pixels², the variance by which a detector and the interpolation spread a point


class Windows:
    """One rectangle in each view, all of one shape, that holds a ball and `margin` pixels around it."""

    def __init__(self, views: Trajectory, ball: Ball, margin: float) -> None:
        reach = (ball.radius / views.pixel_size_at(ball.center).clip(1e-9)).max(axis=0) + margin
        self.shape = np.minimum(2 * np.ceil(reach) + 1, views.detector_shape).astype(int)
        starts = np.round(np.nan_to_num(views.project(ball.center)[0][:, 0]) - (self.shape - 1) / 2)
        self._starts = starts.clip(0, views.detector_shape - self.shape).astype(int)
        self.views = views.windowed(self._starts, self.shape)

    def of(self, images: np.ndarray, indices: np.ndarray | slice = slice(None)) -> list[np.ndarray]:
        """The windows of the views `indices` in their `images`, sharing their memory."""
        pairs = zip(images, self._starts[indices], strict=True)
        return [image[row : row + self.shape[0], col : col + self.shape[1]] for image, (row, col) in pairs]


@dataclass(frozen=True, eq=False)
class Residuals:
    """`sums` over `weights` is the mm of material that each ray met beyond the model. `pixel` is (row, column) mm."""

    sums: np.ndarray
    weights: np.ndarray
    views: Trajectory
    pixel: np.ndarray

    @property
    def size(self) -> float:
        return float(self.pixel.max())

    def around(self, ball: Ball, margin: float = MARGIN) -> "Residuals":
        windows = Windows(self.views, ball, margin)
        sums, weights = (np.stack(windows.of(images)) for images in (self.sums, self.weights))
        return replace(self, sums=sums, weights=weights, views=windows.views)

    def subtract(self, ball: Ball, attenuation: float) -> None:
        """Take out a ball that exceeds the model by `attenuation`."""
        windows = Windows(self.views, ball, 3)
        chords = Shadow(windows.views, ball.center, self.size)(np.zeros(3), ball.radius)
        for sums, weights, chord in zip(windows.of(self.sums), windows.of(self.weights), chords, strict=True):
            sums -= attenuation * weights * chord


class Shadow:
    """The projections of a ball near `center`, as pixels of `size` mm show them."""

    def __init__(self, views: Trajectory, center: np.ndarray, size: float) -> None:
        pixels = np.stack([*np.indices(views.detector_shape), np.ones(views.detector_shape)], axis=-1)
        rays, source = unit(pixels @ views.frames.mT[:, None]), (views.source - center)[:, None, None]
        nearest = source - rays * (source * rays).sum(axis=-1, keepdims=True)
        self._rays, self._nearest, self._size = rays.astype(np.float32), nearest.astype(np.float32), size
        self._misses = (self._nearest**2).sum(axis=-1)

    def __call__(self, offset: np.ndarray, radius: float) -> np.ndarray:
        """A blurred ball is taken as a larger and fainter one with a soft rim, which keeps its volume."""
        offset, wider = offset.astype(np.float32), math.sqrt(radius**2 + 4 * BLUR * self._size**2)
        inside = wider**2 - (self._misses - 2 * self._nearest @ offset + offset @ offset - (self._rays @ offset) ** 2)
        rim = wider * min(0.8 * self._size, wider)
        outer, inner = (inside + rim).clip(0), (inside - rim).clip(0)
        return (outer * np.sqrt(outer) - inner * np.sqrt(inner)) * float(2 / (3 * rim) * (radius / wider) ** 3)


def pyramid(registration: Registration, search_region: SearchRegion) -> list[Residuals]:
    """From the finest pixels that fit in memory, to those that suit the largest pore that the part could hold."""
    corners, shape = np.concatenate(search_region.boxes()), registration.views.detector_shape
    low, high = corners.min(axis=0), corners.max(axis=0)
    enclosure = ball_at((low + high) / 2, float(np.linalg.norm(high - low)) / 2)
    volume = max(np.ptp(box, axis=0).prod() for box in search_region.boxes())
    size, largest = registration.pixel.max(), np.median(search_region.model.grid.extent) / 12
    octaves: list[tuple[np.ndarray, Windows, Residuals]] = []
    factors = np.ones(2, int)
    while size <= largest or not octaves:
        factors = factors * np.where((registration.pixel * factors * 1.5 < size) & (2 * factors <= shape), 2, 1)
        windows = Windows(registration.views.binned(*factors), enclosure, MARGIN)
        if math.prod(windows.views.shape) <= MOST_PIXELS and volume / size**3 <= MOST_VOXELS:
            sums, weights = np.empty((2, *windows.views.shape), np.float32)
            octaves.append((factors, windows, Residuals(sums, weights, windows.views, registration.pixel * factors)))
        size *= 2
    totals = np.zeros((2, *shape), np.float32)
    for indices in registration.batches("Comparing with the model"):
        found = difference(registration, indices, registration.level(indices))
        images, done = np.stack([found.excess * found.weights, found.weights]), np.ones(2, int)
        totals += images.sum(axis=1)
        for factors, windows, octave in octaves:
            images, done = summed(images, (factors // done).tolist()), factors
            octave.sums[indices], octave.weights[indices] = (windows.of(each, indices) for each in images)
    if (pattern := _fixed_pattern(*totals)) is not None:
        for factors, windows, octave in octaves:
            mean = summed(pattern, factors.tolist()) / np.float32(factors.prod())
            for view, window in enumerate(windows.of(np.broadcast_to(mean, (len(octave.sums), *mean.shape)))):
                octave.sums[view] -= window * octave.weights[view]
    return [octave for _, _, octave in octaves]


def _fixed_pattern(sums: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """What all views share, pixel by pixel: errors of the flat field, which add up on the axis of a scan.

    A pore on that axis is shared too, so only as much is taken as the other pixels make likely.
    """
    fine = sums / (weights + 1e-20) - blur(sums, 3.0) / (blur(weights, 3.0) + 1e-20)
    squares, noise = fine[weights > 0] ** 2, 1 / weights[weights > 0]
    # For the right variance of the pattern, half of the squares are above 0.455 times that plus the noise's.
    variance = np.quantile(squares / 0.455 - noise, 0.45) if len(squares) else 0
    if variance <= 0:
        return None
    limit = 3.5 * np.sqrt(variance + 1 / (weights + 1e-20))
    return fine.clip(-limit, limit) * (variance * weights / (variance * weights + 1))
