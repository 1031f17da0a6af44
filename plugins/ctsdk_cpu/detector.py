"""Between a virtual detector and the real detector: one homography, with bilinear interpolation."""

from typing import Any

import numpy as np
from numba import float32, uintp

from ctsdk_cpu.simd import inner_kernel, kernel
from ctsdk_cpu.virtual_detectors import face_of, ray

ONE, ZERO = float32(1), float32(0)


@inner_kernel
def _line(matrix: np.ndarray, row: int) -> tuple[Any, ...]:
    """`matrix @ (row, column, 1)` as three starts and three steps per column."""
    a, b, c = ray(matrix, float(row), 0.0)
    return (float32(a), float32(b), float32(c), float32(matrix[0, 1]), float32(matrix[1, 1]), float32(matrix[2, 1]))


@inner_kernel
def _locate(virtual: Any, row: int, places: np.ndarray) -> None:
    """For each pixel of a detector row, its place on the virtual detector and the mm that its ray runs per slice."""
    p, q, depth, p_step, q_step, depth_step = _line(virtual.to_virtual, row)
    x, y, z, x_step, y_step, z_step = _line(virtual.metric, row)
    last_p, last_q = float32(virtual.shape[0] - 1), float32(virtual.shape[1] - 1)
    ps, qs, lengths = places[0], places[1], places[2]
    for col in range(len(ps)):
        c = float32(col)
        scale = ONE / (depth + c * depth_step)
        length = np.sqrt((x + c * x_step) ** 2 + (y + c * y_step) ** 2 + (z + c * z_step) ** 2) * scale
        at_p, at_q = (p + c * p_step) * scale, (q + c * q_step) * scale
        inside = (at_p >= 0) & (at_p < last_p) & (at_q >= 0) & (at_q < last_q) & (scale > 0)
        ps[col], qs[col], lengths[col] = at_p, at_q, length if inside else ZERO
    if virtual.split:
        for col in range(len(ps)):
            face = face_of(ray(virtual.frame, float(row), float(col)), virtual.main_face, virtual.max_slope)
            if face != virtual.face:
                lengths[col] = 0


@kernel
def exchange(virtuals: np.ndarray, samples: np.ndarray, images: np.ndarray, top: int, bottom: int, back: bool) -> None:
    """Read detector rows off their virtual detectors or, if `back`, add them to those with the same weights."""
    places = np.empty((3, images.shape[2]), np.float32)
    for virtual in virtuals:
        start, pitch, one = uintp(virtual.at), uintp(virtual.pitch), uintp(1)
        for row in range(top, bottom):
            _locate(virtual, row, places)
            pixels = images[virtual.image, row]
            for col in range(len(pixels)):
                length = places[2, col]
                if length == 0:
                    continue
                p, q = np.int32(places[0, col]), np.int32(places[1, col])
                down, right = places[0, col] - float32(p), places[1, col] - float32(q)
                upper = start + uintp(p) * pitch + uintp(q)
                lower = upper + pitch
                if back:
                    splat(samples, upper, lower, one, down, right, pixels[col] * length)
                else:
                    pixels[col] = length * bilinear(samples, upper, lower, one, down, right)


@inner_kernel
def bilinear(values: np.ndarray, upper: int, lower: int, step: int, down: float, right: float) -> float:
    a = values[upper] + right * (values[upper + step] - values[upper])
    b = values[lower] + right * (values[lower + step] - values[lower])
    return a + down * (b - a)


@inner_kernel
def splat(values: np.ndarray, upper: int, lower: int, step: int, down: float, right: float, value: float) -> None:
    """The transpose of `bilinear`."""
    a, b = value * (ONE - down), value * down
    values[upper] += a * (ONE - right)
    values[upper + step] += a * right
    values[lower] += b * (ONE - right)
    values[lower + step] += b * right


@kernel
def paint(
    virtuals: np.ndarray, samples: np.ndarray, images: np.ndarray, band: int, bands: int, falloff: bool, back: bool
) -> None:
    """Give each sample in a band of each virtual detector (one to a view) the real detector's value on its ray.

    With `falloff` that is multiplied by the square of the number of slices between source and detector.
    If `back`, it is the transpose of that, which adds to the images.
    """
    rows, cols = images.shape[1:]
    last_row, last_col = float32(rows - 1), float32(cols - 1)
    # Up to half a pixel beyond the outer pixels' centres, their values hold.
    half, next_row, next_col = float32(0.5), uintp(cols * (rows > 1)), uintp(cols > 1)
    for virtual in virtuals:
        pixels, width = images[virtual.image].reshape(-1), virtual.shape[1]
        tops, lefts = np.empty(width, np.int32), np.empty(width, np.int32)
        downs, rights = np.empty(width, np.float32), np.empty(width, np.float32)
        for p in range(virtual.shape[0] * band // bands, virtual.shape[0] * (band + 1) // bands):
            r, c, depth, r_step, c_step, depth_step = _line(virtual.to_detector, p)
            for q in range(width):
                scale = ONE / (depth + float32(q) * depth_step)
                row, col = (r + float32(q) * r_step) * scale, (c + float32(q) * c_step) * scale
                inside = (row >= -half) & (row <= last_row + half) & (col >= -half) & (col <= last_col + half)
                row, col = max(ZERO, min(row, last_row)), max(ZERO, min(col, last_col))
                top, left = (
                    max(ZERO, min(np.floor(row), last_row - ONE)),
                    max(ZERO, min(np.floor(col), last_col - ONE)),
                )
                tops[q], lefts[q] = top if inside & (scale > 0) else -ONE, left
                downs[q], rights[q] = row - top, col - left
            line = samples[virtual.at + p * virtual.pitch :]
            if back:
                for q in range(width):
                    if tops[q] >= 0:
                        upper, value = uintp(tops[q] * cols + lefts[q]), line[q] / (depth + q * depth_step) ** 2
                        splat(pixels, upper, upper + next_row, next_col, downs[q], rights[q], float32(value))
                continue
            for q in range(width):
                if tops[q] < 0:
                    continue
                upper = uintp(tops[q] * cols + lefts[q])
                line[q] = bilinear(pixels, upper, upper + next_row, next_col, downs[q], rights[q])
            if falloff:
                for q in range(width):
                    line[q] /= max((depth + float32(q) * depth_step) ** 2, float32(1e-30))
