"""Finding truncation: where a part's shadow runs off the detector."""

import numpy as np

from ctsdk.data.scan import Scan

VIEWS, PIECES = 24, 16  # that are looked at, and along each edge
SOLID = 0.05  # of a view's largest line integrals: more than a poor flat field leaves in air


def overflowing_rays(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Find truncation: some rays that cross material at the edge of a detector.

    Args:
        scan: The scan to look at.

    Returns:
        The rays' (n, 3) sources and (n, 3) directions, in the part's coordinates. There are none if the part stays
        within the views.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> small, large = (ctsdk.testing.Blob(width, (0, 0, 0)).projections(views) / 100 for width in (2, 6))
    >>> [len(ctsdk.overflowing_rays(ctsdk.Scan(images, views))[0]) > 0 for images in (small, large)]
    [False, True]
    """
    views, (rows, cols), found = scan.part_views, scan.views.detector_shape, []
    pieces = [(slice(side, side + 2), part) for side in _ends(rows) for part in _pieces(cols)]
    pieces += [(part, slice(side, side + 2)) for side in _ends(cols) for part in _pieces(rows)]
    pixels = np.array([[np.mean(range(rows)[down]), np.mean(range(cols)[along]), 1] for down, along in pieces])
    for view in scan.views.scattered(VIEWS):
        values, weights = scan.read(view)
        limit = SOLID * max(np.quantile(values[::2, ::2], 0.999), 0)
        for piece, pixel in zip(pieces, pixels, strict=True):
            live = values[piece][weights[piece] > 0]
            if len(live) and live.mean() > limit and np.median(live) > limit:
                found.append([views.source[view], views[view].frames[0] @ pixel])
    sources, directions = np.reshape(found, (-1, 2, 3)).swapaxes(0, 1)
    return sources, directions


def _ends(count: int) -> tuple[int, ...]:
    """A single row has no edge above or below: it shows a slice."""
    return (0, count - 2) if count > 1 else ()


def _pieces(count: int) -> list[slice]:
    parts = np.array_split(np.arange(count), np.clip(count // 4, 1, PIECES))
    return [slice(part[0], part[-1] + 1) for part in parts]
