"""Grids and views in ASTRA's terms."""

from typing import Any

import astra
import numpy as np

import ctsdk

MOST_KEPT = 4096


def volume_geometry(grid: ctsdk.Grid) -> dict[str, Any]:
    """The grid, around its own centre. ASTRA's counts start with y, and its bounds with x."""
    (depth, height, width), (x, y, z) = grid.shape, grid.extent / 2
    return astra.create_vol_geom(height, width, depth, -x, x, -y, y, -z, z)


def projection_geometry(views: ctsdk.Trajectory) -> dict[str, Any]:
    return astra.create_proj_geom("cone_vec", *views.detector_shape, np.array(views.vectors, order="C"))


def stepping_axes(views: ctsdk.Trajectory, grid: ctsdk.Grid) -> np.ndarray:
    """All rays of a view step along the axis on which its middle ray crosses the most voxels."""
    return np.abs((views.detector - views.source) / grid.spacing).argmax(axis=1)


def slopes(views: ctsdk.Trajectory, grid: ctsdk.Grid) -> np.ndarray:
    """Per view, the most voxels that a ray moves sideways in a step. Above 1, it passes over some."""
    rows, cols = views.detector_shape
    corners = np.array([[0, 0, rows - 1, rows - 1], [0, cols - 1, 0, cols - 1], [1, 1, 1, 1]])
    rays, each = views.frames @ corners / grid.spacing[:, None], np.arange(len(views))
    along = rays[each, stepping_axes(views, grid)]
    forward = along * np.sign(along.sum(axis=1, keepdims=True))
    return (np.abs(rays).max(axis=1) / forward.clip(1e-30)).max(axis=1)


class Projectors:
    """ASTRA's projectors for one grid. They are kept, since ART comes back to each view in every pass."""

    def __init__(self, grid: ctsdk.Grid) -> None:
        self._grid, self._delete = grid, astra.projector3d.delete
        self._ids: dict[tuple[Any, bytes], int] = {}

    def __call__(self, views: ctsdk.Trajectory) -> int:
        key = views.detector_shape, views.vectors.tobytes()
        if key not in self._ids:
            if len(self._ids) >= MOST_KEPT:
                self._delete(self._ids.popitem()[1])
            self._ids[key] = astra.create_projector("cuda3d", projection_geometry(views), volume_geometry(self._grid))
        return self._ids[key]

    def __del__(self) -> None:
        self._delete(list(self._ids.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process starts with none, as the ids mean nothing there."""
        return Projectors, (self._grid,)
