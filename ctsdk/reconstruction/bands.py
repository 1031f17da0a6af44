"""The band of detector rows that a few slices need, so that they cost about what their rays do."""

import numpy as np

from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.reconstruction.derived import derived_scan

MARGIN = 6  # voxels on either side, since the outermost slices are seen only in part


def narrowed(scan: Scan, grid: Grid, bounds: np.ndarray) -> tuple[Scan, np.ndarray]:
    """The rows that show the slices of `grid` all across the box `bounds`, and the part of the box that they cross.

    Both stay as they are unless the rows stack along one axis in all views, as in a circular scan.
    """
    views = scan.part_views
    axis = int(np.abs(views.v).mean(axis=0).argmax())
    slices = bounds.copy()
    slices[:, axis] = grid.bounds[:, axis] + MARGIN * grid.spacing[axis] * np.array([-1, 1])
    corners = Grid((1, 1, 1), np.ptp(slices, axis=0)[::-1], slices.mean(axis=0)).corners
    rows = views.rows_showing(corners)
    if not 0 < 2 * (rows.stop - rows.start) <= views.detector_shape[0]:
        return scan, bounds
    reached = _reached(views, rows, corners, axis)
    slices[:, axis] = np.clip([reached.min(), reached.max()], *bounds[:, axis])

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        return values[rows].copy(), weights[rows].copy()

    return derived_scan(scan, read, views=scan.views.cropped(rows, slice(None))), slices


def _reached(views: Trajectory, rows: slice, corners: np.ndarray, axis: int) -> np.ndarray:
    """Where the planes of the band's two edges cut the lines that run along `axis` through the corners."""
    _, row, depth = views.matrices.swapaxes(0, 1)
    planes = np.concatenate([row - edge * depth for edge in (rows.start - 1, rows.stop)])
    with np.errstate(divide="ignore"):
        return corners[:, axis] - (planes[:, :3] @ corners.T + planes[:, 3:]) / planes[:, axis, None]
