"""The scan's difference from its model, around what is inspected, at pixel sizes that double."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ctsdk import Ball, BallFilter, Examination, Trajectory, blur, convolved, summed

MARGIN = 18  # pixels; what the filters reach
RIM = 0.12  # pixels², the variance by which a ball's soft rim spreads it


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
    """`sums` over `weights` is the mm of material that each ray met beyond the model.

    `pixel` is the mm between rows and between columns, and `blur` the rig's standard deviation, in mm.
    """

    sums: np.ndarray
    weights: np.ndarray
    views: Trajectory
    pixel: np.ndarray
    blur: float

    @property
    def size(self) -> float:
        return float(self.pixel.max())

    @property
    def area(self) -> float:
        return float(self.pixel.prod())

    def binned(self, size: float) -> Residuals:
        """To pixels of about `size` mm."""
        factors = binning(self.pixel, size, self.views)
        sums, weights = (summed(images, factors.tolist()) for images in (self.sums, self.weights))
        return Residuals(sums, weights, self.views.binned(*factors), steps(self.pixel * factors, self.views), self.blur)

    def around(self, ball: Ball, margin: float = MARGIN) -> Residuals:
        windows = Windows(self.views, ball, margin)
        sums, weights = (np.stack(windows.of(images)) for images in (self.sums, self.weights))
        return replace(self, sums=sums, weights=weights, views=windows.views)

    def subtract(self, ball: Ball, attenuation: float) -> None:
        """Take out a ball that exceeds the model by `attenuation`."""
        windows = Windows(self.views, ball, 2 + 3 * self.blur / self.size)
        chords = Shadow(replace(self, views=windows.views), ball.center)(np.zeros(3), ball.radius)
        for sums, weights, chord in zip(windows.of(self.sums), windows.of(self.weights), chords, strict=True):
            sums -= attenuation * weights * chord


class Shadow:
    """The projections of a ball near `center`, as the detector of `residuals` shows them."""

    def __init__(self, residuals: Residuals, center: np.ndarray) -> None:
        views, self._size = residuals.views, residuals.size
        pixels = np.stack([*np.indices(views.detector_shape), np.ones(views.detector_shape)], axis=-1)
        rays, source = pixels @ views.frames.mT[:, None], (views.source - center)[:, None, None]
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        nearest = source - rays * (source * rays).sum(axis=-1, keepdims=True)
        self._rays, self._nearest = rays.astype(np.float32), nearest.astype(np.float32)
        self._misses = (self._nearest**2).sum(axis=-1)
        # What the soft rim does not give of the blur. It is at least a pixel's own.
        variance = max(residuals.blur**2 + self._size**2 / 12 - RIM * self._size**2, 0)
        self._kernels = [taps(variance / pixel**2) for pixel in residuals.pixel]

    def __call__(self, offset: np.ndarray, radius: float) -> np.ndarray:
        """So as not to slip between pixels, the ball is made larger and fainter, with a soft rim and its volume."""
        offset, wider = offset.astype(np.float32), math.sqrt(radius**2 + 4 * RIM * self._size**2)
        inside = wider**2 - (self._misses - 2 * self._nearest @ offset + offset @ offset - (self._rays @ offset) ** 2)
        rim = wider * min(0.8 * self._size, wider)
        outer, inner = (inside + rim).clip(0), (inside - rim).clip(0)
        chords = (outer * np.sqrt(outer) - inner * np.sqrt(inner)) * float(2 / (3 * rim) * (radius / wider) ** 3)
        return convolved(chords, self._kernels)


def taps(variance: float) -> np.ndarray:
    """Of a Gaussian with this variance, in pixels²."""
    if variance < 0.4:
        return np.array([variance / 2, 1 - variance, variance / 2])
    reach = math.ceil(3 * variance**0.5)
    found = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * variance))
    return found / found.sum()


def binning(pixel: np.ndarray, size: float, views: Trajectory) -> np.ndarray:
    """The rows and columns that make pixels of about `size` mm. A detector of under four rows becomes one."""
    shape = np.array(views.detector_shape)
    return np.where(shape < 4, shape, np.floor(size / pixel + 0.25).clip(1, shape // 2)).astype(int)


def steps(pixel: np.ndarray, views: Trajectory) -> np.ndarray:
    """`pixel`, with that of a single row taken to be square."""
    return np.where(np.array(views.detector_shape) < 4, pixel[::-1], pixel)


def pyramid(examination: Examination, coarse: float, most_views: int) -> tuple[list[Residuals], Residuals]:
    """Around the search region, from the finest pixels that fit in memory to those that suit the largest pore.

    And the whole detector in up to `most_views` views, with pixels of about `coarse` mm.
    """
    views, region, flat = examination.views, examination.region, examination.flat
    corners, pixel = np.concatenate(region.boxes()), steps(examination.pixel, views)
    low, high = corners.min(axis=0), corners.max(axis=0)
    enclosure = Ball.at((low + high) / 2, float(np.linalg.norm(high - low)) / 2)
    volume = 0 if flat else max(np.ptp(box, axis=0).prod() for box in region.boxes())
    size, largest = float(pixel.max()), min(np.median(region.model.grid.extent) / 12, 2.5 * coarse)

    def empty(factors: np.ndarray, views: Trajectory) -> Residuals:
        sums, weights = np.empty((2, *views.shape), np.float32)
        return Residuals(sums, weights, views, steps(pixel * factors, views), examination.blur)

    octaves: list[tuple[np.ndarray, Windows, Residuals]] = []
    while size <= largest or not octaves:
        factors = binning(pixel, size, views)
        windows = Windows(views.binned(*factors), enclosure, MARGIN)
        if max(math.prod(windows.views.shape), volume / size**3) <= BallFilter.MOST_SAMPLES:
            octaves.append((factors, windows, empty(factors, windows.views)))
        size *= 2
    kept, blocks = views.scattered(most_views), binning(pixel, coarse, views)
    whole, totals = empty(blocks, views[kept].binned(*blocks)), np.zeros((2, 2, *views.detector_shape), np.float32)
    for indices, excess, weights in examination.differences():
        images = np.stack([excess * weights, weights])
        # Clipped, or a crack that a few views see edge-on would pass for an error of their pixels.
        small = np.stack([images[0].clip(-2.5 * np.sqrt(weights), 2.5 * np.sqrt(weights)), weights])
        totals += [small[:, indices % 2 == half].sum(axis=1) for half in (0, 1)]
        for factors, windows, octave in octaves:
            binned = summed(images, factors.tolist())
            octave.sums[indices], octave.weights[indices] = (windows.of(each, indices) for each in binned)
        places = np.isin(kept, indices)
        whole.sums[places], whole.weights[places] = summed(images[:, np.isin(indices, kept)], blocks.tolist())
    if (pattern := _fixed_pattern(totals)) is not None:
        for factors, windows, octave in octaves:
            mean = summed(pattern, factors.tolist()) / np.float32(factors.prod())
            for view, window in enumerate(windows.of(np.broadcast_to(mean, (len(octave.sums), *mean.shape)))):
                octave.sums[view] -= window * octave.weights[view]
        whole.sums[:] -= whole.weights * summed(pattern, blocks.tolist()) / np.float32(blocks.prod())
    return [octave for _, _, octave in octaves], whole


def _fixed_pattern(halves: np.ndarray) -> np.ndarray | None:
    """What all views share, pixel by pixel: errors of the flat field, which add up on the axis of a scan.

    `halves` are the sums and weights of the even and of the odd views, whose difference tells the noise. A pore on the
    axis is shared too, so only as much is taken as the other pixels make likely.
    """
    even, odd = (sums / (weights + 1e-20) - blur(sums, 3.0) / (blur(weights, 3.0) + 1e-20) for sums, weights in halves)
    root = np.sqrt(halves[:, 1].prod(axis=0) / (halves[:, 1].sum(axis=0) + 1e-20))
    if not (live := root > 0).any():
        return None
    both, noise = (np.median(np.square(each * root)[live]) / 0.455 for each in ((even + odd) / 2, (even - odd) / 2))
    if both < 1.2 * noise + 1e-20:
        return None
    limit = 3.5 * np.sqrt(both) / (root + 1e-20)
    return ((even + odd) / 2).clip(-limit, limit) * (1 - noise / both) * live
