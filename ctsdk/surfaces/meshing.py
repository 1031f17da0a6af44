"""Closed triangle meshes of a surface."""

import math

import numpy as np

from ctsdk._base.filters import blur_volume
from ctsdk._base.memory import require_memory
from ctsdk._base.progress import track
from ctsdk.geometry.grid import Grid
from ctsdk.surfaces.field import Field
from ctsdk.surfaces.morphology import dilated

Mesh = tuple[np.ndarray, np.ndarray]  # (n, 3) points, and (m, 3) indices that run anticlockwise seen from the air

SLICES = 32
LEVEL = 0.5 + 1e-4 * math.pi  # with stored shares, no cube's face is then ambiguous
SKETCH_VOXELS = 110**3
BYTES_PER_TILE = 1200  # about 10 triangles, in memory and on their way to a file


def _marched(shares: np.ndarray) -> Mesh:
    """With vertices as indices."""
    from skimage.measure import marching_cubes

    if not shares.min() < LEVEL < shares.max():
        return np.empty((0, 3)), np.empty((0, 3), np.int32)
    vertices, faces = marching_cubes(np.float32(1000) * shares, 1000 * LEVEL)[:2]
    return vertices.astype(float), faces


def mesh_of(field: Field) -> Mesh:
    """By marching cubes, a slab at a time. Where the part runs out of the volume, a flat face closes it."""
    require_memory(BYTES_PER_TILE * len(field.tiles), "The mesh", "Export a volume with larger voxels.")
    slices, points, triangles, count = field.grid.shape[0], [], [], 0
    seam = np.empty(0, np.int32)  # the numbers of the vertices in the last slice so far, in the order of their places
    for start in track(range(0, slices, SLICES), "Meshing"):
        first, last = int(start == 0), int(start + SLICES >= slices)
        shares = np.pad(field[start : start + SLICES + 1, :, :], ((first, last), (1, 1), (1, 1)))
        vertices, faces = _marched(shares)
        below, above = (np.flatnonzero(vertices[:, 0] == z) for z in (0, len(shares) - 1))
        below, above = (each[np.lexsort(vertices[each].T)] for each in (below, above))
        is_new = np.ones(len(vertices), bool)
        is_new[below] = False
        numbers = (count - 1 + np.cumsum(is_new)).astype(np.int32)
        numbers[below] = seam
        points.append(field.grid.point(vertices[is_new] + (start - first, -1, -1)))
        triangles.append(numbers[faces])
        seam, count = numbers[above], count + int(is_new.sum())
    return np.concatenate(points), np.concatenate(triangles)


def sketch_factor(grid: Grid) -> int:
    """How many voxels along each axis to bin for a `sketch`."""
    return min(math.ceil((grid.size / SKETCH_VOXELS) ** (1 / 3)), max(min(grid.shape) // 2, 1))


def sketch(shares: np.ndarray, grid: Grid) -> Mesh:
    """A mesh to look at, of binned voxels. Walls that are thinner than those stay in it."""
    smooth = blur_volume(shares, 0.5)
    vertices, faces = _marched(np.pad(smooth / dilated(smooth, 2).clip(0.3), 1))
    return grid.point(vertices - 1), faces
