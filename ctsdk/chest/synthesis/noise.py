"""Smooth random fields."""

from functools import cache

import numpy as np
from scipy import ndimage


@cache
def _spline(size: int, cells: int) -> np.ndarray:
    return ndimage.zoom(np.eye(cells, dtype=np.float32), (size / cells, 1), order=3, mode="nearest")


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """A field with about `cells` bumps along each axis, and a deviation near 1."""
    noise = rng.standard_normal((cells,) * len(shape), np.float32)
    for size in shape:
        noise = np.tensordot(noise, _spline(size, cells), (0, 1))
    return noise
