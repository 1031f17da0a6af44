"""What smears a detector's image: Gaussian blur of any width, and the source of scatter."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

REACH = 4.5  # standard deviations; a Gaussian has 7 millionths beyond
STEP = 0.7  # of the coarse samples, in standard deviations; their aliasing is 2 exp(-π² / 2 STEP²), or 0.01%


def scatter_source(transmission: np.ndarray) -> np.ndarray:
    """-T ln T, to which a ray's single scatter is proportional. It is 0 where T is not between 0 and 1.

    -ln T counts the chances to scatter on the way, and T those photons that get through all the same.

    >>> scatter_source(np.array([0, 0.5, 1, 1.1])).round(3).tolist()
    [0.0, 0.347, 0.0, 0.0]
    """
    inside = np.clip(transmission, 0, 1)
    return inside * np.abs(np.log(np.maximum(inside, 1e-30)))


def widely_blurred(images: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """A Gaussian over the last two axes, as float32, in a time that does not grow with its width.

    `sigma` is its standard deviation in pixels: one number, or one for rows and one for columns. The variance is
    sigma² also below a pixel. Beyond their edges, the images continue as they end.

    >>> widely_blurred(np.repeat([[0.0, 1.0]], 100, axis=1), 20)[0, [0, 80, 199]].round(2).astype(str).tolist()
    ['0.0', '0.16', '1.0']
    """
    images = np.asarray(images, np.float32)
    widths = np.broadcast_to(np.asarray(sigma, float), 2).tolist()
    down, across = (_passes(size, width) for size, width in zip(images.shape[-2:], widths, strict=True))
    out = np.empty(images.shape, np.float32)
    for index in np.ndindex(images.shape[:-2]):
        # Sparse products are quick along the first axis, so the image is transposed while it is small.
        image = down[0] @ images[index] if down else images[index]
        for matrix in across:
            image = (matrix @ image.T).T
        out[index] = down[1] @ image if len(down) > 1 else image
    return out


def gaussian_taps(sigma: float) -> np.ndarray:
    """Samples of a Gaussian that sum to 1 and have the variance sigma², which plain samples lack below a pixel."""
    reach = math.ceil(REACH * sigma)
    squares, low, high = np.arange(-reach, reach + 1) ** 2, sigma, sigma + 0.5
    for _ in range(24 if 0 < sigma < 1 else 0):
        taps = np.exp(-2 * squares / (low + high) ** 2)
        low, high = ((low + high) / 2, high) if taps @ squares < sigma**2 * taps.sum() else (low, (low + high) / 2)
    taps = np.exp(-0.5 * squares / max(low, 1e-3) ** 2)
    return taps / taps.sum()


@lru_cache(maxsize=64)
def _passes(size: int, sigma: float) -> tuple[Any, ...]:
    """Sparse matrices whose product blurs `size` samples: none, a direct one, or one to bin and one to interpolate."""
    from scipy.special import ndtr

    if size == 1 or sigma == 0:
        return ()
    pixels = np.arange(size)[:, None]
    if STEP * sigma < 2:
        taps = gaussian_taps(sigma)
        return (_matrix(pixels + np.arange(len(taps)) - len(taps) // 2, taps, size),)
    # Each pass is a Gaussian of half the variance. Unlike plain bins, that keeps the place of a single bright pixel.
    half, step = sigma / math.sqrt(2), STEP * sigma
    margin = math.ceil(REACH * half / step)
    nodes = (np.arange(math.ceil(size / step) + 2 * margin + 1) - margin) * step
    count = min(2 * math.ceil(REACH * half) + 1, size)
    near = (np.rint(nodes).astype(int)[:, None] - count // 2).clip(0, size - count) + np.arange(count)
    # The outermost pixels take all that lies beyond them. Integrating over a pixel adds the variance 1/12.
    below = ndtr((near[:, 1:] - 0.5 - nodes[:, None]) / math.sqrt(half**2 - 1 / 12))
    around = np.rint(pixels / step).astype(int) + np.arange(2 * margin + 1)
    return (
        _matrix(near, np.diff(below, prepend=0, append=1), size),
        _matrix(around, np.exp(-0.5 * ((nodes[around] - pixels) / half) ** 2), len(nodes)),
    )


def _matrix(columns: np.ndarray, weights: np.ndarray, size: int) -> Any:
    """Each row averages its `columns` by `weights`. Those outside of `size` stand for the nearest inside."""
    from scipy.sparse import csr_matrix

    shares = np.broadcast_to(weights / weights.sum(axis=-1, keepdims=True), columns.shape).astype(np.float32)
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    return csr_matrix((shares.ravel(), (rows, columns.clip(0, size - 1).ravel())), (len(columns), size))
