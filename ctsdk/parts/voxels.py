"""The exact share of each voxel that a closed mesh fills.

Each triangle is cut along the voxels' faces. A piece starts (or ends) material for everything behind it
along x, over the area that it covers in y and z, so a running sum along x gives the volumes.
"""

import math

import numpy as np

from ctsdk._base.compiling import jit
from ctsdk.geometry.grid import Grid

MOST_CORNERS = 16  # a triangle cut to a box has at most 9


@jit()
def _cut(
    polygon: np.ndarray, count: int, axis: int, plane: float, low: np.ndarray, high: np.ndarray
) -> tuple[int, int]:
    """Split a convex polygon at a plane into `low` and `high`, and give their numbers of corners."""
    lows = highs = 0
    for corner in range(count):
        following = corner + 1 if corner + 1 < count else 0
        here, there = polygon[corner, axis] - plane, polygon[following, axis] - plane
        crosses = (here < 0) != (there < 0)
        for i in range(3):
            if here < 0:
                low[lows, i] = polygon[corner, i]
            else:
                high[highs, i] = polygon[corner, i]
            if crosses:
                value = polygon[corner, i] + (polygon[following, i] - polygon[corner, i]) * here / (here - there)
                low[lows + (here < 0), i] = high[highs + (here >= 0), i] = value
        lows = min(lows + (here < 0) + crosses, MOST_CORNERS - 2)
        highs = min(highs + (here >= 0) + crosses, MOST_CORNERS - 2)
    return lows, highs


@jit()
def _cells(polygon: np.ndarray, count: int, axis: int) -> range:
    low = high = polygon[0, axis]
    for corner in range(1, count):
        low, high = min(low, polygon[corner, axis]), max(high, polygon[corner, axis])
    return range(math.floor(low), math.floor(high) + 1 if count > 2 else 0)


@jit()
def _deposit(piece: np.ndarray, count: int, steps: np.ndarray, z: int, y: int, x: int) -> None:
    for i in range(1, count - 1):
        area = (piece[i, 0] - piece[0, 0]) * (piece[i + 1, 1] - piece[0, 1]) / 2
        area -= (piece[i, 1] - piece[0, 1]) * (piece[i + 1, 0] - piece[0, 0]) / 2
        depth = (piece[0, 2] + piece[i, 2] + piece[i + 1, 2]) / 3 - x
        steps[z, y, x] += area * (1 - depth)
        steps[z, y, x + 1] += area * depth


@jit()
def _fill(vertices: np.ndarray, faces: np.ndarray, out: np.ndarray) -> None:
    """`vertices` are (z, y, x), with voxel i spanning i to i + 1."""
    # Per axis, two buffers take turns holding the uncut rest; a third has the piece for the next axis.
    rests, pieces = np.empty((3, 2, MOST_CORNERS, 3)), np.empty((3, MOST_CORNERS, 3))
    for face in faces:
        for corner in range(3):
            for i in range(3):
                pieces[2, corner, i] = vertices[face[corner], i]
        rest_z, left_z = pieces[2].copy(), 3
        for z in _cells(rest_z, left_z, 0):
            left_y, left_z = _cut(rest_z, left_z, 0, z + 1.0, pieces[0], rests[0, z % 2])
            rest_z, rest_y = rests[0, z % 2], pieces[0]
            for y in _cells(rest_y, left_y, 1):
                left_x, left_y = _cut(rest_y, left_y, 1, y + 1.0, pieces[1], rests[1, y % 2])
                rest_y, rest_x = rests[1, y % 2], pieces[1]
                for x in _cells(rest_x, left_x, 2):
                    count, left_x = _cut(rest_x, left_x, 2, x + 1.0, pieces[2], rests[2, x % 2])
                    rest_x = rests[2, x % 2]
                    _deposit(pieces[2], count, out, z, y, x)
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            total = 0.0
            for x in range(out.shape[2]):
                total += out[z, y, x]
                # The sign only tells which way the triangles face. Overlapping bodies count once.
                filled = abs(total)
                out[z, y, x] = 0.0 if filled < 1e-4 else 1.0 if filled > 1 - 1e-4 else filled


def voxelize(vertices: np.ndarray, faces: np.ndarray, grid: Grid) -> np.ndarray:
    """The grid must reach more than a voxel beyond the mesh on every side."""
    indices = np.ascontiguousarray(grid.index(vertices) + 0.5)
    if not ((indices >= 1) & (indices < np.array(grid.shape) - 1)).all():
        raise ValueError("the grid leaves no margin around the mesh")
    fractions = np.zeros(grid.shape, np.float32)
    _fill(indices, np.ascontiguousarray(faces, dtype=np.int64), fractions)
    return fractions
