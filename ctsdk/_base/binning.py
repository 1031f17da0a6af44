"""Binning pixels and voxels."""

from collections.abc import Sequence

import numpy as np


def summed(data: np.ndarray, factors: Sequence[int]) -> np.ndarray:
    """Sums over blocks of the last axes.

    Args:
        data: An array.
        factors: A block's size along each of its last axes.

    Returns:
        One value for each block. What does not fill a block is dropped.

    >>> ctsdk.summed(np.ones((2, 5)), (2, 2)).tolist()
    [[4.0, 4.0]]
    """
    for axis, factor in enumerate(factors, data.ndim - len(factors)):
        if factor > 1:
            before, stop = (slice(None),) * axis, data.shape[axis] // factor * factor
            total = data[*before, 0:stop:factor] + data[*before, 1:stop:factor]
            for start in range(2, factor):
                total += data[*before, start:stop:factor]
            data = total
    return data


def averaged(images: np.ndarray, block: tuple[int, int]) -> np.ndarray:
    """The mean of each block's pixels that are not NaN, over the last two axes."""
    means = summed(images, block) / np.float32(block[0] * block[1])
    if not np.isnan(means).any():
        return means
    alive = ~np.isnan(images)
    with np.errstate(invalid="ignore"):
        return summed(np.where(alive, images, 0), block) / summed(alive.astype(np.float32), block)
