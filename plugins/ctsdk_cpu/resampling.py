"""The inner loop: add one image, scaled and shifted, to another. Along both axes,

    target[n] += gain * sum over m of tent((shift + stride * n - m) / reach) * source[m]

The pass along rows has to permute lanes and costs more, so it is done on the rows of the coarser image.
"""

import math
from typing import Any

import numpy as np
from numpy import float32

from ctsdk_cpu.simd import LANES, below, distance, floor, inner_kernel, load, maximum, permute, pick, ramp, store, zeros

# An image inside a flat array: the offset of its element (0, 0), the step between rows, and the
# rows and columns in use as top, bottom, left, right. Rows have 2 * LANES of padding behind them.
Image = tuple[int, int, int, int, int, int]
Rows = tuple[int, int]  # the offset and the step alone
Span = tuple[int, int]
Map = tuple[float, float, float]  # shift, stride, reach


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
def _across(
    source: np.ndarray, reads: Rows, given: Span, target: np.ndarray, writes: Rows, wanted: Span, rows: int, how: Map,
    add: bool,
) -> None:  # fmt: skip
    """Resample along the rows, in strips of one vector's width, so that the weights stay in registers."""
    shift, stride, reach = how
    taps, steepness, lanes = math.ceil(2 * reach), float32(1 / reach), ramp() * stride
    for col in range(wanted[0], wanted[1], LANES):
        # Counted from a base that empty space does not move, rounding is the same however work is split.
        base, end = needed(col, col + LANES, shift, stride, reach, -(2**40), 2**40)
        positions = lanes + (shift + stride * col - base)
        first = floor(positions - reach) + 1.0
        window, stop, more = min(max(base, given[0]), given[1]), min(end, given[1]), add
        # Only slices close to the source need more than two vectors of a row, or more than three taps.
        while True:
            for tap in range(0, taps, 3):
                i0, i1, i2 = first + tap, first + tap + 1.0, first + tap + 2.0
                w0, w1 = _tent(positions, i0, steepness), _tent(positions, i1, steepness)
                w2 = _tent(positions, i2, steepness) if taps > 2 else w1
                if window > base or min(window + 2 * LANES, stop) < end:
                    skipped, count = window - base, min(2 * LANES, stop - window)
                    i0, i1, i2 = i0 - skipped, i1 - skipped, i2 - skipped
                    w0, w1, w2 = w0 * _within(i0, count), w1 * _within(i1, count), w2 * _within(i2, count)
                at, to = reads[0] + window, writes[0] + col
                if taps == 2 and stop - window <= LANES and not more:
                    for _ in range(rows):
                        a = load(source, at)
                        store(target, to, (0.0 + w0 * permute(a, i0)) + w1 * permute(a, i1))
                        at, to = at + reads[1], to + writes[1]
                else:
                    for _ in range(rows):
                        a, b = load(source, at), load(source, at + LANES)
                        total = (load(target, to) if more else zeros()) + w0 * pick(a, b, i0)
                        total = total + w1 * pick(a, b, i1)
                        store(target, to, total + w2 * pick(a, b, i2) if taps > 2 else total)
                        at, to = at + reads[1], to + writes[1]
                more = True
            window += 2 * LANES
            if window >= stop:
                break


@inner_kernel
def _tent(position: Any, index: Any, steepness: float) -> Any:
    return maximum(0.0, 1.0 - distance(position, index) * steepness)


@inner_kernel
def _within(index: Any, count: int) -> Any:
    return below(index, count) - below(index, 0.0)


@inner_kernel
def _down(
    source: np.ndarray, reads: Rows, given: Span, target: np.ndarray, writes: Rows, wanted: Span, columns: Span,
    how: Map, gain: float, add: bool,
) -> None:  # fmt: skip
    """Resample along the columns, row by row."""
    shift, stride, reach = how
    taps, slope, last = math.ceil(2 * reach), gain / reach, given[1] - 1
    for row in range(wanted[0], wanted[1]):
        position, to, more = shift + stride * row, writes[0] + row * writes[1], add
        first = math.floor(position - reach) + 1
        m = min(max(first, given[0]), last)
        while True:
            a, off = reads[0] + m * reads[1], position - m
            b, c = a + reads[1] * (m < last), a + 2 * reads[1] * (m + 1 < last)
            w0 = float32(max(0.0, gain - abs(off) * slope))
            w1 = float32(max(0.0, gain - abs(off - 1) * slope) if m < last else 0.0)
            w2 = float32(max(0.0, gain - abs(off - 2) * slope) if m + 1 < last else 0.0)
            for col in range(columns[0], columns[1], LANES):
                total = (load(target, to + col) if more else zeros()) + w0 * load(source, a + col)
                total = total + w1 * load(source, b + col)
                store(target, to + col, total + w2 * load(source, c + col) if taps > 2 else total)
            m, more = m + 3, True
            if m > last or m >= first + taps:
                break


@inner_kernel
def _in_use(source: Image, target: Image, shift: tuple[float, float], stride: float, reach: float) -> tuple[Span, ...]:
    """The source's rows, and the target's rows and columns. The first span is empty if the images do not meet."""
    rows = reached(source[2], source[3], shift[0], stride, reach, target[2], target[3])
    first, last = reached(source[4], source[5], shift[1], stride, reach, target[4], target[5])
    given = needed(rows[0], rows[1], shift[0], stride, reach, source[2], source[3])
    return given if rows[0] < rows[1] and first < last else (0, 0), rows, (first // LANES * LANES, last)


@inner_kernel
def enlarge(
    source: np.ndarray, source_image: Image, target: np.ndarray, target_image: Image, shift: tuple[float, float],
    stride: float, reach: float, gain: float, between: np.ndarray,
) -> None:  # fmt: skip
    """Along the source's rows first. `between` holds as many rows, at the target's pitch."""
    (top, bottom), rows, columns = _in_use(source_image, target_image, shift, stride, reach)
    if top < bottom:
        (at, step), pitch = source_image[:2], target_image[1]
        reads, how = (at + top * step, step), (shift[1], stride, reach)
        _across(source, reads, source_image[4:], between, (0, pitch), columns, bottom - top, how, False)
        reads, how = (-top * pitch, pitch), (shift[0], stride, reach)
        _down(between, reads, (top, bottom), target, target_image[:2], rows, columns, how, gain, True)


@inner_kernel
def shrink(
    source: np.ndarray, source_image: Image, target: np.ndarray, target_image: Image, shift: tuple[float, float],
    stride: float, reach: float, gain: float, between: np.ndarray,
) -> None:  # fmt: skip
    """Along the target's rows last. `between` holds as many rows, at the source's pitch."""
    given, (top, bottom), columns = _in_use(source_image, target_image, shift, stride, reach)
    if given[0] < given[1]:
        (at, step), pitch = target_image[:2], source_image[1]
        left, right = needed(columns[0], columns[1] + LANES, shift[1], stride, reach, source_image[4], source_image[5])
        writes, how, whole = (-top * pitch, pitch), (shift[0], stride, reach), (left // LANES * LANES, right)
        _down(source, source_image[:2], given, between, writes, (top, bottom), whole, how, gain, False)
        writes, how = (at + top * step, step), (shift[1], stride, reach)
        _across(between, (0, pitch), (left, right), target, writes, columns, bottom - top, how, True)
