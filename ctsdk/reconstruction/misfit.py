"""Checking a volume against its scan.

    misfit = |A x - p| / |p|

Noise counts in that. A contradiction is what neighbouring rays' residuals have in common, in most of the detector.
"""

from collections.abc import Callable

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.errors import warn
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid

VIEWS, BANDS = 12, 8
CONTRADICTION = 0.05


def checked_misfit(scan: Scan, grid: Grid, project: Callable[[int], np.ndarray]) -> float:
    """The misfit over some views, where `project(view)` is that of a volume on `grid`. A large one is warned of."""
    views = scan.views.scattered(VIEWS).tolist()
    # Detail that the voxels cannot hold is no contradiction.
    pixels = np.median(scan.part_views[views].pixel_size_at(grid.center), axis=0)
    block = (2 * np.maximum(min(grid.voxel_size) / pixels, 1)).clip(
        1, np.maximum(np.array(scan.views.detector_shape) // BANDS, 1)
    )
    squares, rows = np.zeros(2), []
    for view in views:
        values, weights = scan.read(view)
        images = np.where(weights > 0, [values - project(view), values], 0)
        squares += np.square(images).sum(axis=(1, 2), dtype=float)
        images = summed(images, block.astype(int).tolist())
        neighbours = np.roll(images, 1, axis=1 if images.shape[1] > 1 else 2)
        rows.append((images * neighbours).sum(axis=2))
    misfit = float(np.sqrt(squares[0] / max(squares[1], 1e-30)))

    # At the top and the bottom, rays may cross material that no volume holds.
    by_row = np.sum(rows, axis=0)
    residual, signal = np.transpose(
        [band.sum(axis=1) for band in np.array_split(by_row, min(BANDS, by_row.shape[1]), 1)]
    )
    if (shown := signal > 0.1 * signal.max()).any() and np.median(residual[shown] / signal[shown]) > CONTRADICTION**2:
        warn(
            f"The volume contradicts its scan: its projections are {misfit:.0%} off, more than noise explains. Likely "
            "causes: a wrong axis, angles, sense of rotation or distances; a part that moved; beam hardening "
            "(`hardening='auto'`); too few `iterations`, or too few views for fdk."
        )
    return float(f"{misfit:.3g}")
