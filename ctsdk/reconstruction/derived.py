"""Scans whose views are computed from another's as they are read, so that they stream as that does."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ctsdk._base.binning import summed
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid

Reader = Callable[[int], tuple[np.ndarray, np.ndarray]]  # as `Scan.read`


@dataclass(frozen=True)
class _Projections:
    read: Reader = field(repr=False)
    shape: tuple[int, int, int]

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        views = np.arange(self.shape[0])[first]
        images = [np.where(weights > 0, values, np.nan) for values, weights in map(self.read, views.ravel().tolist())]
        return np.reshape(images, (*views.shape, *self.shape[1:]))[*[slice(None)] * views.ndim, *rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


class _Derived(Scan):
    def read(self, view: int) -> tuple[np.ndarray, np.ndarray]:
        return self.projections.read(view)

    def __getitem__(self, index: Any) -> Scan:
        return some_views(self, np.atleast_1d(np.arange(len(self))[index]))


def derived_scan(scan: Scan, read: Reader, **changes: Any) -> Scan:
    """A scan whose views are computed from another's as they are read, so that it streams as that does.

    Args:
        scan: The scan to start from.
        read: Gives one view's line integrals and statistical weights, as `Scan.read` does.
        **changes: New values for the scan's fields, such as `views`.

    Returns:
        The new scan.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> scan = ctsdk.Scan(0.05 * ctsdk.testing.Blob(2, (0, 0, 0)).projections(views), views)
    >>> def doubled(view):
    ...     values, weights = scan.read(view)
    ...     return 2 * values, weights / 4
    >>> np.allclose(ctsdk.derived_scan(scan, doubled).projections[0], 2 * scan.projections[0])
    True
    """
    values: dict[str, Any] = {item.name: getattr(scan, item.name) for item in fields(Scan)}
    values |= {"offsets": None, **changes}
    values["projections"] = _Projections(read, values["views"].shape)
    return _Derived(**values)


def some_views(scan: Scan, views: np.ndarray) -> Scan:
    """Like `scan[views]`, but not in memory."""
    return derived_scan(scan, lambda view: scan.read(int(views[view])), views=scan.views[views])


def coarsened(scan: Scan, grid: Grid, most_views: int) -> Scan:
    """No more of `scan` than a coarse `grid` can use: some views, in pixels about as large as its voxels."""
    few = some_views(scan, scan.views.scattered(most_views))
    ratios = min(grid.voxel_size) / np.median(few.part_views.pixel_size_at(grid.center), axis=0)
    rows, cols = ratios.clip(1, few.views.detector_shape).astype(int).tolist()
    views = few.views.binned(rows, cols)

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = few.read(view)
        live = (weights > 0).astype(np.float32)
        total, live, weight = (summed(image, (rows, cols)) for image in (values * live, live, weights))
        return total / live.clip(1), weight

    return derived_scan(few, read, views=views)
