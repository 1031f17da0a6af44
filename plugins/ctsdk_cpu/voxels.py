"""Voxel-driven back projection, for the views that virtual detectors cannot serve.

Interpolation would leave seams between the virtual detectors of a wide cone, and they miss the source's own slice.
"""

import numpy as np

import ctsdk
from ctsdk_cpu.detector import bilinear, splat
from ctsdk_cpu.simd import kernel
from ctsdk_cpu.virtual_detectors import ray

LEAST_DEPTH = 1e-6  # nearer to the source's plane, rounding decides where a voxel lands


def unserved(grid: ctsdk.Grid, views: ctsdk.Trajectory, virtuals: np.ndarray, max_slope: float) -> np.ndarray:
    """Which views have several virtual detectors, or rays that meet a voxel within half a slice of their source."""
    middle = (np.array(grid.shape) - 1) / 2
    found = (np.abs(grid.index(views.source) - middle) <= middle + max_slope / 2).all(axis=1)
    found[virtuals["image"][virtuals["split"] > 0]] = True
    return found


def landings(grid: ctsdk.Grid, views: ctsdk.Trajectory) -> np.ndarray:
    """(view, 3, 4): from a voxel's (z, y, x, 1) to its depth times the (row, column, 1) on which it lands."""
    inverse = np.linalg.inv(views.frames)
    return np.concatenate([(inverse * grid.spacing)[..., ::-1], inverse @ (grid.origin - views.source)[..., None]], 2)


@kernel
def spread(
    volume: np.ndarray, image: np.ndarray, landing: np.ndarray, share: int, shares: int, falloff: bool, back: bool
) -> None:
    """Add one view to one share of the volume's rows or, if `back`, those to the view."""
    (count, height, width), (rows, cols), pixels = volume.shape, image.shape, image.reshape(-1)
    next_row, next_col = cols * (rows > 1), int(cols > 1)
    starts = landing[:, np.array([0, 1, 3])]
    for line in range(count * height * share // shares, count * height * (share + 1) // shares):
        z, y = line // height, line % height
        r, c, d = ray(starts, float(z), float(y))
        for x in range(width):
            depth = d + x * landing[2, 2]
            if depth < LEAST_DEPTH:
                continue
            scale = 1 / depth
            row, col = (r + x * landing[0, 2]) * scale, (c + x * landing[1, 2]) * scale
            # Up to half a pixel beyond the outer pixels' centres, their values hold.
            if -0.5 <= row <= rows - 0.5 and -0.5 <= col <= cols - 0.5:
                row, col = max(0.0, min(row, rows - 1.0)), max(0.0, min(col, cols - 1.0))
                top, left = max(0, min(int(row), rows - 2)), max(0, min(int(col), cols - 2))
                upper, gain = top * cols + left, scale * scale if falloff else 1.0
                if back:
                    splat(pixels, upper, upper + next_row, next_col, row - top, col - left, gain * volume[z, y, x])
                else:
                    volume[z, y, x] += gain * bilinear(pixels, upper, upper + next_row, next_col, row - top, col - left)
