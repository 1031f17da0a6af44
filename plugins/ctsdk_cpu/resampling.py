"""The inner loop: add one image, scaled and shifted, to another. It serves both directions."""

import math
from typing import Any

import numpy as np
from numba import uintp

from ctsdk_cpu.simd import LANES, below, distance, floor, inner_kernel, load, maximum, pick, prefetch, ramp, store

# An image inside a flat array: the offset of its element (0, 0), the step between rows, and the
# rows and columns in use as top, bottom, left, right. Rows have 2 * LANES of padding behind them.
Image = tuple[int, int, int, int, int, int]


@inner_kernel
def reached(start: int, stop: int, shift: float, stride: float, reach: float, low: int, high: int) -> tuple[int, int]:
    """The n in [low, high) for which shift + stride * n is within `reach` of [start, stop)."""
    first = math.ceil((start - reach - shift) / stride)
    return max(low, first), min(high, math.floor((stop - 1 + reach - shift) / stride) + 1)


@inner_kernel
def needed(start: int, stop: int, shift: float, stride: float, reach: float, low: int, high: int) -> tuple[int, int]:
    """The m in [low, high) that are within `reach` of shift + stride * [start, stop)."""
    first = math.floor(shift + stride * start - reach) + 1
    return max(low, first), min(high, math.ceil(shift + stride * (stop - 1) + reach))


@inner_kernel
def _tent(position: Any, index: Any, steepness: float, start: int, stop: int) -> Any:
    weight = maximum(0.0, 1.0 - distance(position, index) * steepness)
    return weight * (below(index, stop) - below(index, start))


@inner_kernel
def resample(
    source: np.ndarray,
    source_image: Image,
    target: np.ndarray,
    target_image: Image,
    shift: tuple[float, float],
    stride: float,
    reach: float,
    gain: float,
    work: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """target[n] += gain * sum over m of tent((shift + stride * n - m) / reach) * source[m], along both axes.

    The target is done in strips of one vector's width, so that the weights along a row stay in registers.
    """
    source_at, source_pitch, top, bottom, left, right = source_image
    target_at, target_pitch, first_row, last_row, first_col, last_col = target_image
    first_row, last_row = reached(top, bottom, shift[0], stride, reach, first_row, last_row)
    first_col, last_col = reached(left, right, shift[1], stride, reach, first_col, last_col)
    top, bottom = needed(first_row, last_row, shift[0], stride, reach, top, bottom)
    if first_row >= last_row or first_col >= last_col or top >= bottom:
        return
    strip, row_starts, row_weights = work
    taps, steepness = math.ceil(2 * reach), 1 / reach
    row_taps = max(2, min(taps, bottom - top))
    for n in range(last_row - first_row):
        position = shift[0] + stride * (first_row + n)
        start = max(top, min(math.floor(position - reach) + 1, bottom - row_taps))
        row_starts[n] = (start - top) * LANES
        for m in range(start, start + row_taps):
            row_weights[n * row_taps + m - start] = gain * max(0.0, 1 - abs(position - m) * steepness) * (m < bottom)

    for col in range(first_col // LANES * LANES, last_col, LANES):
        start, stop = needed(col, col + LANES, shift[1], stride, reach, left, right)
        if start >= stop:
            continue
        # Along the rows, from two vectors at a time. Only slices close to the source need several passes.
        for window in range(start, stop, 2 * LANES):
            # Counted from a base that empty space does not move, rounding is the same however work is split.
            base = math.floor(shift[1] + stride * col)
            positions = ramp() * stride + (shift[1] + stride * col - base)
            nearest = floor(positions - reach) + 1.0
            low, high = window - base, min(window + 2 * LANES, stop) - base
            for tap in range(0, taps, 4):
                i0, i1, i2, i3 = nearest + tap, nearest + (tap + 1), nearest + (tap + 2), nearest + (tap + 3)
                w0, w1 = (_tent(positions, i0, steepness, low, high), _tent(positions, i1, steepness, low, high))
                w2, w3 = (_tent(positions, i2, steepness, low, high), _tent(positions, i3, steepness, low, high))
                i0, i1, i2, i3 = i0 - low, i1 - low, i2 - low, i3 - low
                later_pass = window > start or tap > 0
                for m in range(bottom - top):
                    at = source_at + (top + m) * source_pitch + window
                    a, b = load(source, at), load(source, at + LANES)
                    prefetch(source, at + 5 * LANES)
                    total = w0 * pick(a, b, i0)
                    total = total + w1 * pick(a, b, i1)
                    if taps > 2:
                        total = total + w2 * pick(a, b, i2)
                    if taps > 3:
                        total = total + w3 * pick(a, b, i3)
                    if later_pass:
                        total = total + load(strip, m * LANES)
                    store(strip, m * LANES, total)
        # Down the strip.
        for n in range(last_row - first_row):
            at, line, weights = target_at + (first_row + n) * target_pitch + col, row_starts[n], n * row_taps
            total = load(target, at) + row_weights[uintp(weights)] * load(strip, line)
            total = total + row_weights[uintp(weights + 1)] * load(strip, line + LANES)
            if row_taps > 2:
                total = total + row_weights[uintp(weights + 2)] * load(strip, line + 2 * LANES)
                for tap in range(3, row_taps):
                    total = total + row_weights[uintp(weights + tap)] * load(strip, line + tap * LANES)
            store(target, at, total)
            prefetch(target, at + 4 * LANES)  # the processor does not foresee a walk down a strip
