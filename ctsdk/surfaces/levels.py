"""The grey values of air and of material at each place in a volume, its noise, and its blur.

A level L is fitted to the samples v that lie on a plateau near it (w = 1), from wide Gaussians G to narrow ones:

    L ← L + G * (w (v - L)) / (G * w + ε)

So it follows cupping and shading, but no edge, pore or inclusion, and keeps its wider trend where a wall is too thin.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

from ctsdk._base.compiling import jit
from ctsdk._base.errors import CtsdkError
from ctsdk._base.filters import blur_volume
from ctsdk.surfaces.blocks import Block, Window, in_blocks
from ctsdk.surfaces.histogram import FEWEST, Samples, iso_value

MOST_SAMPLES = 2**21
# The width of G in samples, and how far a plateau may be from the level so far, as a share of the contrast.
ROUNDS = ((8, 0.5), (4, 0.3), (2, 0.2), (2, 0.2))
EPSILON = 0.003
SMOOTHINGS = (0.6, 1.0, 1.5, 2.2)  # voxels; the first is taken that leaves no more than `MOST_NOISE`
MOST_NOISE = 0.05  # of the contrast. Half the contrast is then ten standard deviations.
WORTHWHILE = 0.75  # of the noise must be all that more smoothing leaves; streaks and rings stay as they are
MOST_REACH = 10


@dataclass(frozen=True, eq=False)
class Levels:
    """`air`, `material` and `noise` have a value for each cube of `stride` voxels.

    `noise` is a share of the contrast. It and `blur`, in voxels, are those of the volume after `smoothing`.
    """

    air: np.ndarray
    material: np.ndarray
    noise: np.ndarray
    inside: np.ndarray
    stride: int
    smoothing: float
    blur: float

    @property
    def reach(self) -> int:
        """How many voxels from an edge its blur ends."""
        return _reach(self.blur)

    def spread(self, values: np.ndarray, window: Window) -> np.ndarray:
        """One of its arrays, interpolated at the voxels of `window`."""
        weights, near = [], []
        for part, count in zip(window, values.shape, strict=True):
            places = ((np.arange(part.start, part.stop, dtype=np.float32) + 0.5) / self.stride - 0.5).clip(0, count - 1)
            near.append(slice(int(places[0]), min(int(places[-1]) + 2, count)))
            weights.append((1 - np.abs(places[:, None] - np.arange(count, dtype=np.float32)[near[-1]])).clip(0))
        planes = weights[1] @ values[*near] @ weights[2].T
        return (weights[0] @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def _reach(blur: float) -> int:
    return min(max(round(2.5 * blur), 3), MOST_REACH)


@jit(nogil=True)
def _probe(raw: np.ndarray, block: np.ndarray, places: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """The `Samples` at each place. `block` is `raw` smoothed, and nearby is at `offsets`."""
    nz, ny, nx = block.shape
    for i in range(len(places)):
        z, y, x = places[i, 0], places[i, 1], places[i, 2]
        low = high = block[z, y, x]
        for k in range(len(offsets)):
            a, b, c = z + offsets[k, 0], y + offsets[k, 1], x + offsets[k, 2]
            if 0 <= a < nz and 0 <= b < ny and 0 <= c < nx:
                low, high = min(low, block[a, b, c]), max(high, block[a, b, c])
        dz = block[min(z + 1, nz - 1), y, x] - block[max(z - 1, 0), y, x]
        dy = block[z, min(y + 1, ny - 1), x] - block[z, max(y - 1, 0), x]
        dx = block[z, y, min(x + 1, nx - 1)] - block[z, y, max(x - 1, 0)]
        out[0, i], out[1, i], out[2, i] = block[z, y, x], low, high
        out[3, i] = math.sqrt(1.0 * dz * dz + 1.0 * dy * dy + 1.0 * dx * dx) / 2
        beside = min(raw[min(z + 1, nz - 1), y, x], raw[z, min(y + 1, ny - 1), x], raw[z, y, min(x + 1, nx - 1)])
        beside = min(beside, raw[max(z - 1, 0), y, x], raw[z, max(y - 1, 0), x], raw[z, y, max(x - 1, 0)])
        out[4, i], out[5, i] = raw[z, y, x], beside


def _sampled(data: Any, stride: int, smoothing: float, reach: int) -> Samples:
    """At one voxel in each cube of `stride`."""
    samples = np.empty((6, *(-(-count // stride) for count in data.shape)), np.float32)
    around = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
    around = around / np.linalg.norm(around, axis=1, keepdims=True)
    offsets = np.unique(np.rint(np.vstack([around * reach, around * reach / 2])).astype(np.int64), axis=0)

    def sample(block: Block) -> None:
        cells = tuple(slice(-(-part.start // stride), -(-part.stop // stride)) for part in block.window)
        z, y, x = index = np.mgrid[cells]
        # Each at another place in its cube, or all could miss a face that lies along the axes.
        places = (stride * index + np.array([y + 2 * x, x + 2 * z, z + 2 * y]) % stride).reshape(3, -1).T
        places = np.minimum(places, np.array(data.shape) - 1) - [part.start for part in block.outer]
        found = np.empty((6, len(places)), np.float32)
        _probe(block.values, blur_volume(block.values, smoothing), np.ascontiguousarray(places), offsets, found)
        samples[:, *cells] = found.reshape(6, *z.shape)

    for _ in in_blocks(data, math.ceil(3 * smoothing) + reach + stride, sample, "Measuring grey values"):
        pass
    return Samples(*samples)


def _local_mean(values: np.ndarray, chosen: np.ndarray, width: float) -> np.ndarray:
    """0 where nothing is `chosen` nearby."""
    return blur_volume(values * chosen, width) / (blur_volume(chosen, width) + EPSILON)


def _followed(samples: Samples, start: float, contrast: float) -> np.ndarray:
    value, low, high = samples[:3]
    level = np.full(value.shape, start, np.float32)
    for width, tolerance in ROUNDS:
        plateau = np.maximum(level - low, high - level) < tolerance * contrast
        level += _local_mean(value - level, plateau, width)
    return level


def _typical(value: np.ndarray, plateau: np.ndarray, side: np.ndarray, extreme: float) -> float:
    """The level of one `side` of the iso value. Where it is all thin, its most extreme values come nearest."""
    return float(np.median(value[plateau]) if plateau.sum() >= FEWEST else np.quantile(value[side], extreme))


def _noise(excess: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Streaks count too. Only values above the level do, so that voids do not."""
    above = inside & (excess >= 0)
    usual = max(float(np.median(excess[above])) / 0.6745 if above.any() else 0, 1e-3)
    return np.sqrt(_local_mean(np.minimum(excess, 4 * usual) ** 2, above, 4)).clip(usual)


def _blur(share: np.ndarray, slope: np.ndarray, span: np.ndarray, least: float) -> float:
    """From the slope of the fullest edges, on which share = Φ(distance / blur)."""
    edge = (np.abs(share - 0.5) < 0.25) & (slope > 0)
    if not edge.any():
        return least
    edge &= span >= np.median(span[edge])
    widths = np.exp(-(ndtri(share[edge]) ** 2) / 2) / math.sqrt(2 * math.pi) / slope[edge]
    return math.sqrt(max(float(np.median(widths)) ** 2 - 1 / 3, least**2))  # less that of a central difference


def _fitted(data: Any, stride: int, smoothing: float, reach: int, iso: float | None) -> Levels:
    samples = value, low, high, slope, _, _ = _sampled(data, stride, smoothing, reach)
    iso, known = iso_value(samples, iso)
    dark = _typical(value, known & (high < iso), known & (value < iso), 0.1)
    bright = _typical(value, low > iso, value > iso, 0.9)
    air, material = (_followed(samples, start, bright - dark) for start in (dark, bright))
    material = np.maximum(material, air + (bright - dark) / 4)
    contrast = material - air
    share, inside = (value - air) / contrast, low > air + contrast / 2
    noise = _noise(share - 1, inside) if inside.sum() >= FEWEST else _noise(-share, known & (high < iso))
    blur = _blur(share, slope / contrast, (high - low) / contrast, smoothing)
    return Levels(air, material, noise, share > 0.5, stride, smoothing, blur)


def fit_levels(data: Any, iso: float | None = None) -> Levels:
    """Of anything that slices like a (z, y, x) array. `iso` is a grey value between air and material."""
    stride = max(math.ceil((math.prod(data.shape) / MOST_SAMPLES) ** (1 / 3) - 1e-9), 2)
    levels = _fitted(data, stride, SMOOTHINGS[0], reach := _reach(SMOOTHINGS[0]), iso)
    for smoothing in SMOOTHINGS[1:]:
        if levels.noise.min() <= MOST_NOISE:
            break
        try:
            smoother = _fitted(data, stride, smoothing, _reach(smoothing), iso)
        except CtsdkError:  # the part is too thin for it
            break
        if smoother.noise.min() > WORTHWHILE * levels.noise.min():
            break
        levels, reach = smoother, _reach(smoothing)
    return levels if levels.reach <= reach else _fitted(data, stride, levels.smoothing, levels.reach, iso)
