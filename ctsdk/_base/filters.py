"""Smoothing and interpolation. SciPy's are about ten times slower, and these run in every step of a fit."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numba import uintp
from numpy.typing import ArrayLike

from ctsdk._base.compiling import jit
from ctsdk._base.threads import CORES, in_threads

SHARED_PIXELS = 2**20  # fewer are not worth a thread

_kernel: Any = jit(nogil=True, error_model="numpy", fastmath={"contract"})


@_kernel
def _mirrored(index: int, size: int) -> int:
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


@_kernel
def _convolve(images: np.ndarray, down: np.ndarray, across: np.ndarray, out: np.ndarray) -> None:
    count, rows, cols = images.shape
    half = len(across) // 2
    line = np.empty(cols + 2 * half, np.float32)
    middle = line[half : half + cols]
    for image in range(count):
        for row in range(rows):
            for col in range(cols):
                middle[col] = 0
            for tap in range(len(down)):
                source, weight = images[image, _mirrored(row + tap - len(down) // 2, rows)], down[tap]
                for col in range(cols):
                    middle[col] += weight * source[col]
            for col in range(half):
                line[col] = middle[_mirrored(col - half, cols)]
                line[half + cols + col] = middle[_mirrored(cols + col, cols)]
            target = out[image, row]
            for col in range(cols):
                target[col] = 0
            for tap in range(len(across)):
                weight = across[tap]
                for col in range(cols):
                    target[col] += weight * line[uintp(col + tap)]


def gaussian(sigma: float) -> np.ndarray:
    """The taps of a Gaussian, which sum to 1."""
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def convolved[Array: Any](data: Array, kernels: Sequence[ArrayLike]) -> Array:
    """`data` filtered along its last axes, each with its own odd number of symmetric taps.

    Borders mirror, so the filter is its own transpose.

    Args:
        data: An array or a tensor.
        kernels: The taps for each of its last two or more axes.

    Returns:
        float32 values of the same shape. A tensor gives a tensor on its device, without a gradient.

    >>> convolved(np.array([[0.0, 0, 4, 0, 0]]), [[1], [0.25, 0.5, 0.25]]).tolist()
    [[0.0, 1.0, 2.0, 1.0, 0.0]]
    """
    if not isinstance(data, np.ndarray):
        return data.new_tensor(convolved(data.detach().float().cpu().numpy(), kernels))
    *leading, down, across = (np.asarray(taps, np.float32) for taps in kernels)
    passes = [(data.shape[-2:], down, across)]
    for axis, taps in enumerate(leading, data.ndim - len(kernels)):
        passes.append(((data.shape[axis], math.prod(data.shape[axis + 1 :])), taps, np.ones(1, np.float32)))
    out = np.require(data, np.float32, ["C", "W"])
    for shape, *both in passes:
        images = out.reshape(-1, *shape)
        out, parts = np.empty_like(images), min(CORES, len(images), 1 + images.size // SHARED_PIXELS)
        halves = zip(np.array_split(images, parts), np.array_split(out, parts), strict=True)
        in_threads(lambda pair, both=both: _convolve(pair[0], *both, pair[1]), list(halves))  # type: ignore[misc]
    return cast(Array, out.reshape(data.shape))


def blur(images: np.ndarray, sigma: Any) -> np.ndarray:
    """A Gaussian over the last two axes. Borders mirror.

    Args:
        images: (..., rows, columns).
        sigma: The standard deviation in pixels: one, or one for each axis.

    Returns:
        float32 images of the same shape.

    >>> round(float(ctsdk.blur(np.eye(9), 1).sum()), 3)
    9.0
    """
    return convolved(images, [gaussian(width) for width in np.broadcast_to(sigma, 2)])


def blur_volume(volume: np.ndarray, sigma: float) -> np.ndarray:
    return convolved(volume, [gaussian(sigma)] * 3)


@_kernel
def _interpolate(volume: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    nz, ny, nx = volume.shape
    for i in range(len(out)):
        z, y, x = places[i, 0], places[i, 1], places[i, 2]
        if not (0 <= z <= nz - 1 and 0 <= y <= ny - 1 and 0 <= x <= nx - 1):
            out[i] = 0
            continue
        z0, y0, x0 = uintp(z), uintp(y), uintp(x)
        z1, y1, x1 = uintp(min(z + 1, nz - 1)), uintp(min(y + 1, ny - 1)), uintp(min(x + 1, nx - 1))
        dz, dy, dx = z - z0, y - y0, x - x0
        a = volume[z0, y0, x0] * (1 - dx) + volume[z0, y0, x1] * dx
        b = volume[z0, y1, x0] * (1 - dx) + volume[z0, y1, x1] * dx
        c = volume[z1, y0, x0] * (1 - dx) + volume[z1, y0, x1] * dx
        d = volume[z1, y1, x0] * (1 - dx) + volume[z1, y1, x1] * dx
        out[i] = (a * (1 - dy) + b * dy) * (1 - dz) + (c * (1 - dy) + d * dy) * dz


def sample(volume: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Trilinear interpolation.

    Args:
        volume: A (z, y, x) array.
        indices: (..., 3) fractional indices into it.

    Returns:
        The values there, and 0 outside.

    >>> ctsdk.sample(np.arange(8).reshape(2, 2, 2), np.array([[0.5, 0, 1]])).tolist()
    [3.0]
    """
    places = np.require(indices, np.float32, ["C", "W"]).reshape(-1, 3)
    out = np.empty(len(places), np.float32)
    _interpolate(np.require(volume, np.float32, ["C", "W"]), places, out)
    return out.reshape(indices.shape[:-1])
