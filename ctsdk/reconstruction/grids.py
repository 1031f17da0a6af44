"""The grid that a user asks for, and larger ones around it."""

from typing import Any

import numpy as np

from ctsdk._base.arguments import numbers
from ctsdk._base.errors import CtsdkError
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid

Window = tuple[slice, ...]

SMALL, GROWTH = 2**25, 1.25  # a grid may grow to GROWTH times as many voxels as it has, or as SMALL
MARGINS = (128, 96, 64, 48, 32, 24, 16, 12, 8, 0)  # voxels


def scanned_box(scan: Scan) -> Grid:
    """The part's grid, or else what the views see: around the origin, or where they aim if most miss that."""
    if scan.grid is not None:
        return scan.grid
    views = scan.part_views
    return views.field_of_view(center=(0, 0, 0) if views.sees((0, 0, 0)).mean() > 0.5 else views.aim)


def resized(grid: Grid, voxel_size: float) -> Grid:
    """The same box in other voxels. A single slice stays one."""
    counts = np.where(np.equal(grid.shape, 1), 1, Grid.around(grid.bounds, voxel_size).shape)
    return Grid(counts, voxel_size, grid.center)


def requested_grid(whole: Grid, voxel_size: float | None, shape: Any, center: Any) -> Grid:
    """`whole`, changed by whichever of the others are given."""
    middle = whole.center if center is None else numbers(center, "X,Y,Z", "`center`")
    if shape is not None:
        counts = Grid(numbers(shape, "Z,Y,X", "`shape`")).shape
        if voxel_size is None and center is None:
            # A shape alone asks for the whole part at that size.
            thick = [side / count for side, count in zip(whole.extent[::-1], counts, strict=True) if count > 1]
            voxel_size = max(thick, default=max(whole.voxel_size))
    elif voxel_size is not None:
        counts = resized(whole, voxel_size).shape
    else:
        counts = whole.shape
    grid = Grid(counts, whole.voxel_size if voxel_size is None else voxel_size, middle)
    if (grid.bounds[0] >= whole.bounds[1]).any() or (grid.bounds[1] <= whole.bounds[0]).any():
        raise CtsdkError(f"`center` puts the grid outside the scanned box, {whole.bounds.round(2).tolist()} mm.")
    return grid


def affordable(larger: Grid, grid: Grid) -> bool:
    """Whether `grid` is best cut from a reconstruction on `larger`."""
    return larger.size <= GROWTH * max(SMALL, grid.size)


def with_margin(grid: Grid, limits: np.ndarray) -> np.ndarray:
    """The bounds of `grid` with the widest margin that is affordable, within `limits`."""
    boxes = [(grid.bounds + np.outer([-margin, margin], grid.spacing)).clip(*limits) for margin in MARGINS]
    return next(box for box in boxes if affordable(grid.grown(box)[0], grid))
