"""Meshes or a volume, with their materials, as a part."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.progress import track
from ctsdk.data.part import Part
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.physics.materials import Material

VOXELS_ACROSS = 400  # the bounding box's diagonal; a little finer than the default detector's pixels


def from_meshes(
    paths: Sequence[Path], materials: Sequence[Material], units: str | None, voxel_size: float | None
) -> Part:
    """Where meshes overlap, the later one wins, as a bolt does in a hole that was not cut."""
    from ctsdk.io.formats.meshes import read_mesh
    from ctsdk.parts.voxels import voxelize

    meshes = [read_mesh(path, units) for path in paths]
    corners = np.vstack([mesh.vertices for mesh in meshes])
    bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
    if voxel_size is None:
        voxel_size = float(f"{np.linalg.norm(bounds[1] - bounds[0]) / VOXELS_ACROSS:.2g}")
    grid, distinct = Grid.around(bounds, voxel_size, margin=2), tuple(dict.fromkeys(materials))
    grid.require_memory(4 * len(distinct) + 10, "The part")
    fractions = np.zeros((len(distinct), *grid.shape), np.float32)
    for path, mesh, material in track(list(zip(paths, meshes, materials, strict=True))[::-1], "Filling voxels"):
        window = grid.window(mesh.bounds + 2 * np.outer([-1, 1], grid.spacing))
        filled = voxelize(mesh.vertices, mesh.faces, grid[window])
        if not filled.any():
            raise CtsdkError(
                f"{path} encloses no volume at `voxel_size={voxel_size:g}`. Check `units`, and that it is a solid."
            )
        if len(meshes) > 1:
            np.minimum(filled, (1 - fractions[:, *window].sum(axis=0)).clip(0), out=filled)
        fractions[distinct.index(material)][window] += filled
    return Part(fractions, grid, distinct)


def grid_of(volume: Volume, voxel_size: float | None) -> Grid:
    if not volume.placed and voxel_size is None:
        raise CtsdkError("The volume's file gives no voxel size. Say it with `voxel_size`.")
    if volume.placed and voxel_size is not None and not np.allclose(volume.grid.voxel_size, voxel_size):
        raise CtsdkError(f"The volume has its own voxel size, {volume.grid.voxel_size}. Leave out `voxel_size`.")
    return volume.grid if volume.placed else Grid(volume.grid.shape, voxel_size or 1)


def from_volume(data: np.ndarray, grid: Grid, material: Material) -> Part:
    """The bright voxels as one material. Only those at its surface keep their partial values, and so their noise."""
    from scipy.ndimage import maximum_filter, minimum_filter
    from skimage.filters import threshold_otsu

    grid.require_memory(16, "The part")
    if not np.isfinite(data).all() or data.min() == data.max():
        raise CtsdkError("The volume shows no part: it is uniform, or holds values that are not finite.")
    solid = data > threshold_otsu(data.ravel())
    air, level = np.median(data[~solid]), np.median(data[solid])
    surface = maximum_filter(solid, 3) != minimum_filter(solid, 3)
    fractions = np.where(surface, np.clip((data - air) / (level - air), 0, 1), solid).astype(np.float32)
    # Cropped, since the grid's centre stands for that of the part's bounding box.
    window = tuple(
        slice(axis[0], axis[-1] + 1)
        for axis in (np.flatnonzero(fractions.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    )
    return Part(np.ascontiguousarray(fractions[None, *window]), grid[window], (material,))
