"""Bundles: a few rows of a few slices, copied out of the volume into a buffer that stays in the cache.

All views of a batch work on a bundle before the next is fetched. Slices across x are transposed on the way.
"""

import numpy as np
from numba import uintp

from ctsdk_cpu.simd import LANES, any_set, kernel, load, maximum, prefetch, store, transpose

SLICES, ROWS = 16, 16

Box = tuple[int, int, int, int]  # the first slice and the one after the last, and the same for rows


@kernel
def _move(volume: np.ndarray, at: int, buffer: np.ndarray, place: int, count: int, back: bool, floor: float) -> None:
    """Copy a run of voxels to the buffer or, if `back`, add the buffer's to them."""
    whole = count // LANES * LANES
    for i in range(0, whole, LANES):
        if back:
            store(volume, at + i, maximum(floor, load(volume, at + i) + load(buffer, place + i)))
        else:
            store(buffer, place + i, load(volume, at + i))
    for i in range(whole, count):
        if back:
            volume[uintp(at + i)] = max(volume[uintp(at + i)] + buffer[uintp(place + i)], floor)
        else:
            buffer[uintp(place + i)] = volume[uintp(at + i)]


@kernel
def transfer(volume: np.ndarray, axis: int, box: Box, bundle: np.ndarray, pitch: int, back: bool, floor: float) -> None:
    """Fill `bundle` from `box` or, if `back`, add it there and raise the sums to `floor`."""
    first, last, top, bottom = box
    _, ny, nx = volume.shape
    voxels, layer = volume.reshape(-1), layer_size(pitch)
    if axis < 2:
        for z in range(first, last) if axis == 0 else range(top, bottom):
            for y in range(top, bottom) if axis == 0 else range(first, last):
                k, j = (z, y) if axis == 0 else (y, z)
                _move(voxels, (z * ny + y) * nx, bundle, k % SLICES * layer + j % ROWS * pitch, nx, back, floor)
        return
    tile, count = SLICES * layer, last - first  # the tile lies behind the slices
    for z in range(top, bottom):
        for y in range(0, ny, LANES):
            place = z % ROWS * pitch + y
            if back:
                for k in range(0, count, LANES):
                    transpose(bundle, k * layer + place, layer, bundle, tile + k, SLICES)
            for i in range(min(LANES, ny - y)):
                at = (z * ny + y + i) * nx + first
                prefetch(voxels, at + 32 * nx + SLICES - 1)
                _move(voxels, at, bundle, tile + i * SLICES, count, back, floor)
            if not back:
                for k in range(0, count, LANES):
                    transpose(bundle, tile + k, SLICES, bundle, k * layer + place, layer)


@kernel
def layer_size(pitch: int) -> int:
    return ROWS * pitch + 16


@kernel
def occupied(bundle: np.ndarray, at: int, pitch: int, rows: int, width: int) -> tuple[int, int]:
    """The columns of a slice's rows outside which all is zero."""
    left, right = 0, (width + LANES - 1) // LANES * LANES
    while left < right and not _any_in_strip(bundle, at + left, pitch, rows):
        left += LANES
    while left < right and not _any_in_strip(bundle, at + right - LANES, pitch, rows):
        right -= LANES
    return left, min(right, width)


@kernel
def _any_in_strip(bundle: np.ndarray, at: int, pitch: int, rows: int) -> bool:
    found = False
    for row in range(rows):
        found |= any_set(load(bundle, at + row * pitch))
    return found
