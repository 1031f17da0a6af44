"""Between the volume's slices and the virtual detectors of a batch, which share their dominant axis."""

from typing import Any

import numpy as np

from ctsdk_cpu.bundles import ROWS, SLICES, layer_size, occupied, transfer
from ctsdk_cpu.resampling import enlarge, needed, shrink
from ctsdk_cpu.simd import inner_kernel, kernel

Size = tuple[int, int, int, int]  # slices, rows, columns, and the pitch of a bundle's rows


@inner_kernel
def _mapping(virtual: Any, k: int) -> tuple[float, float, float]:
    """Sample (p, q) lies in slice k at row + scale * p, column + scale * q."""
    depth, source = abs(k - virtual.source[0]), virtual.source
    return source[1] + depth * virtual.slope[0], source[2] + depth * virtual.slope[1], depth * virtual.step


@inner_kernel
def _band(virtual: Any, band: int, bands: int) -> tuple[int, int]:
    return virtual.shape[0] * band // bands, virtual.shape[0] * (band + 1) // bands


@inner_kernel
def _slices(virtual: Any, first: int, last: int) -> tuple[int, int]:
    return max(first, virtual.slices[0]), min(last, virtual.slices[1])


@inner_kernel
def _rows_seen(
    virtuals: np.ndarray, band: int, bands: int, first: int, last: int, top: int, bottom: int
) -> tuple[int, int]:
    """The rows of a bundle that a band of any virtual detector reaches."""
    low, high = bottom, top
    for virtual in virtuals:
        start, stop = _band(virtual, band, bands)
        for k in range(*_slices(virtual, first, last)):
            row, _, scale = _mapping(virtual, k)
            a, b = needed(start, stop, row, scale, 1.0, top, bottom)
            if a < b:
                low, high = min(low, a), max(high, b)
    return low, high


@kernel
def project(
    volume: np.ndarray,
    size: Size,
    virtuals: np.ndarray,
    samples: np.ndarray,
    band: int,
    bands: int,
    bundle: np.ndarray,
    between: np.ndarray,
    falloff: bool,
) -> None:
    """Add up the slices on one band of each virtual detector; with `falloff`, as the transpose of FDK's way."""
    slices, rows, width, pitch = size
    columns = np.empty((SLICES, 2), np.int64)
    for row_block in range(0, rows, ROWS):
        for first in range(0, slices, SLICES):
            last = min(first + SLICES, slices)
            top, bottom = _rows_seen(virtuals, band, bands, first, last, row_block, min(row_block + ROWS, rows))
            if top >= bottom:
                continue
            transfer(volume, virtuals[0].face // 2, (first, last, top, bottom), bundle, pitch, False, 0.0)
            for k in range(last - first):
                at = k * layer_size(pitch) + (top - row_block) * pitch
                columns[k, 0], columns[k, 1] = occupied(bundle, at, pitch, bottom - top, width)
            for virtual in virtuals:
                start, stop = _band(virtual, band, bands)
                target = (virtual.at, virtual.pitch, start, stop, 0, virtual.shape[1])
                for k in range(*_slices(virtual, first, last)):
                    left, right = columns[k - first, 0], columns[k - first, 1]
                    if left < right:
                        source = ((k - first) * layer_size(pitch) - row_block * pitch, pitch, top, bottom, left, right)
                        row, col, scale = _mapping(virtual, k)
                        reach, gain = (scale, (k - virtual.source[0]) ** -2) if falloff else (1.0, 1.0)
                        enlarge(bundle, source, samples, target, (row, col), scale, reach, gain, between)


@kernel
def back_project(
    volume: np.ndarray,
    size: Size,
    virtuals: np.ndarray,
    samples: np.ndarray,
    share: int,
    shares: int,
    bundle: np.ndarray,
    between: np.ndarray,
    transposed: bool,
    falloff: bool,
    floor: float,
) -> None:
    """Add the virtual detectors to one share of the volume: as the transpose of `project`, or else by interpolation.

    With `falloff` each slice gets them divided by the square of its distance from the source.
    """
    slices, rows, width, pitch = size
    across = (slices + SLICES - 1) // SLICES
    count = across * ((rows + ROWS - 1) // ROWS)
    for index in range(count * share // shares, count * (share + 1) // shares):
        row_block, first = index // across * ROWS, index % across * SLICES
        last, top, bottom = min(first + SLICES, slices), row_block, min(row_block + ROWS, rows)
        if floor == -np.inf:
            top, bottom = _rows_seen(virtuals, 0, 1, first, last, top, bottom)
        if top >= bottom:
            continue
        for k in range(last - first):
            at = k * layer_size(pitch) - row_block * pitch
            bundle[at + top * pitch : at + bottom * pitch] = 0
        for virtual in virtuals:
            source = (virtual.at, virtual.pitch, 0, virtual.shape[0], 0, virtual.shape[1])
            for k in range(*_slices(virtual, first, last)):
                target = ((k - first) * layer_size(pitch) - row_block * pitch, pitch, top, bottom, 0, width)
                row, col, scale = _mapping(virtual, k)
                reach = 1 / scale if transposed else 1.0
                gain = (k - virtual.source[0]) ** -2 if falloff else 1.0
                shrink(samples, source, bundle, target, (-row / scale, -col / scale), 1 / scale, reach, gain, between)
        transfer(volume, virtuals[0].face // 2, (first, last, top, bottom), bundle, pitch, True, floor)
