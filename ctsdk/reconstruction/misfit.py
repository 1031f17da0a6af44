"""Checking a volume against its scan.

    misfit = |A x - p| / |p|

Noise and blur count in that. A contradiction is what is left of the residual without its finest and its broadest
shapes, if that is above the noise in most of the detector.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import uniform_filter1d

from ctsdk._base.binning import summed
from ctsdk._base.errors import warn
from ctsdk._base.filters import blur
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid

VIEWS, BANDS, MOST_SIDE = 12, 8, 512
BLUR = 2  # voxels. Finer detail is lost by any method, and is no contradiction
CONTRADICTION = 0.025  # of the line integrals


def checked_views(scan: Scan) -> list[int]:
    """In golden steps, since even ones would favour the views along a part's faces."""
    return np.argsort(np.arange(1, len(scan) + 1) * (5**0.5 - 1) / 2 % 1)[:VIEWS].tolist()


def checked_misfit(scan: Scan, grid: Grid, project: Callable[[int], np.ndarray]) -> float:
    """The misfit over some views, where `project(view)` is that of a volume on `grid`. A large one is warned of."""
    views = checked_views(scan)
    voxel = np.maximum(min(grid.voxel_size) / np.median(scan.part_views[views].pixel_size_at(grid.center), axis=0), 1)
    block = np.minimum(
        np.maximum(voxel, np.array(scan.views.detector_shape) / MOST_SIDE), scan.views.detector_shape
    ).astype(int)
    squares, by_row = np.zeros(2), np.zeros((3, scan.views.detector_shape[0] // block[0]))
    for view in views:
        values, weights = scan.read(view)
        images = np.where(weights > 0, [values - project(view), values], 0)
        squares += np.square(images).sum(axis=(1, 2), dtype=float)
        images = summed(images, block.tolist())
        smooth = blur(images, BLUR * np.maximum(voxel / block, 1))
        # What fdk leaves in a grid's corners, beyond the field of view, adds a broad haze.
        smooth[0] -= uniform_filter1d(smooth[0], smooth.shape[2] // 2 + 1, mode="reflect")
        noise = images[0] - np.roll(images[0], 1, axis=0 if len(images[0]) > 1 else 1)
        by_row += np.square([*smooth, noise / 2]).sum(axis=2)
    misfit = float(np.sqrt(squares[0] / max(squares[1], 1e-30)))

    # At the top and the bottom, rays may cross material that no volume holds. So most bands of rows must be off.
    bands = np.array_split(by_row, min(BANDS, by_row.shape[1]), axis=1)
    residual, signal, noise = np.transpose([band.sum(axis=1) for band in bands])
    shown = signal > 0.1 * signal.max()
    if shown.any() and np.median((residual - noise)[shown] / signal[shown]) > CONTRADICTION**2:
        warn(
            f"The volume contradicts its scan: its projections are {misfit:.0%} off, more than noise explains. Likely "
            "causes: a wrong axis, angles, sense of rotation or distances; a part that moved; beam hardening "
            "(`hardening='auto'`); too few `iterations`, or too few views for fdk."
        )
    return float(f"{misfit:.3g}")
