"""Bundles: a few rows of a few slices, copied out of the volume into a buffer that stays in the cache.

All views of a batch work on a bundle before the next is fetched. Slices across x are transposed on the way.
"""

import numpy as np
from numba import uintp

from ctsdk_cpu.simd import LANES, any_set, inner_kernel, load, maximum, prefetch, store, transpose

SLICES, ROWS = 32, 16
AHEAD = 8  # rows between asking for memory and using it; four times as many across x, where runs are short

Box = tuple[int, int, int, int]  # the first slice and the one after the last, and the same for rows


@inner_kernel
def _move(
    volume: np.ndarray, at: int, buffer: np.ndarray, place: int, count: int, ahead: int, back: bool, floor: float
) -> None:
    """Copy a run of voxels to the buffer or, if `back`, add the buffer's to them."""
    whole = count // LANES * LANES
    for i in range(0, whole, LANES):
        prefetch(volume, at + i + ahead)
        if back:
            store(volume, at + i, maximum(floor, load(volume, at + i) + load(buffer, place + i)))
        else:
            store(buffer, place + i, load(volume, at + i))
    for i in range(whole, count):
        if back:
            volume.flat[at + i] = max(volume.flat[at + i] + buffer[uintp(place + i)], floor)
        else:
            buffer[uintp(place + i)] = volume.flat[at + i]


@inner_kernel
def transfer(voxels: np.ndarray, axis: int, box: Box, bundle: np.ndarray, pitch: int, back: bool, floor: float) -> None:
    """Fill `bundle` from `box` or, if `back`, add it there and raise the sums to `floor`."""
    first, last, top, bottom = box
    _, ny, nx = voxels.shape
    layer = layer_size(pitch)
    if axis < 2:
        planes, lines = (
            (range(first, last), range(top, bottom)) if axis == 0 else (range(top, bottom), range(first, last))
        )
        for z in planes:
            for y in lines:
                k, j = (z, y) if axis == 0 else (y, z)
                ahead = AHEAD if y + AHEAD < lines.stop else ny + AHEAD - len(lines)
                _move(
                    voxels,
                    (z * ny + y) * nx,
                    bundle,
                    k % SLICES * layer + j % ROWS * pitch,
                    nx,
                    ahead * nx,
                    back,
                    floor,
                )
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
                prefetch(voxels, at + 4 * AHEAD * nx)  # a run that is not aligned spans one more line
                _move(voxels, at, bundle, tile + i * SLICES, count, 4 * AHEAD * nx + LANES - 1, back, floor)
            if not back:
                for k in range(0, count, LANES):
                    transpose(bundle, tile + k, SLICES, bundle, k * layer + place, layer)


@inner_kernel
def layer_size(pitch: int) -> int:
    return ROWS * pitch + 16


@inner_kernel
def occupied(bundle: np.ndarray, at: int, pitch: int, rows: int, width: int) -> tuple[int, int]:
    """The columns of a slice's rows outside which all is zero."""
    left, right = 0, (width + LANES - 1) // LANES * LANES
    while left < right and not _any_in_strip(bundle, at + left, pitch, rows):
        left += LANES
    while left < right and not _any_in_strip(bundle, at + right - LANES, pitch, rows):
        right -= LANES
    return left, min(right, width)


@inner_kernel
def _any_in_strip(bundle: np.ndarray, at: int, pitch: int, rows: int) -> bool:
    found = False
    for row in range(rows):
        found |= any_set(load(bundle, at + row * pitch))
    return found
