"""Coarser and smaller detectors: images and their views change together."""

from collections.abc import Sequence

import numpy as np

from ctsdk.geometry.trajectory import Trajectory


def summed(data: np.ndarray, factors: Sequence[int]) -> np.ndarray:
    """Sums over blocks of the last axes. What does not fill a block is dropped."""
    for axis, factor in enumerate(factors, data.ndim - len(factors)):
        if factor > 1:
            before, stop = (slice(None),) * axis, data.shape[axis] // factor * factor
            total = data[*before, 0:stop:factor] + data[*before, 1:stop:factor]
            for start in range(2, factor):
                total += data[*before, start:stop:factor]
            data = total
    return data


def windowed(
    views: Trajectory, starts: np.ndarray, shape: Sequence[int], factors: Sequence[int] = (1, 1)
) -> Trajectory:
    """Detectors of `shape` blocks of `factors` pixels, which begin at the pixels `starts` (row, column)."""
    down, right = np.broadcast_to(starts + (np.multiply(shape, factors) - views.detector_shape) / 2, (len(views), 2)).T
    middle = views.detector + down[:, None] * views.v + right[:, None] * views.u
    vectors = np.hstack([views.source, middle, views.u * factors[1], views.v * factors[0]])
    return Trajectory(vectors, (int(shape[0]), int(shape[1])))


def binned(views: Trajectory, factors: Sequence[int]) -> Trajectory:
    """The views of images that were `summed`."""
    return windowed(views, np.zeros(2), np.floor_divide(views.detector_shape, factors).tolist(), factors)
