"""The largest value near each voxel. SciPy's filter would take most of a large volume's time."""

import numpy as np

from ctsdk._base.compiling import jit


@jit(nogil=True, fastmath=True)
def _keep_larger(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = max(target[i], source[i])


@jit(nogil=True)
def _dilate(volume: np.ndarray, reach: int, out: np.ndarray, plane: np.ndarray, wide: np.ndarray) -> None:
    """`plane` has `reach` more rows above and below, and `wide` as many more columns, which all stay lowest."""
    slices, rows, columns = volume.shape
    size, width = rows * columns, wide.shape[1]
    flat, source, lines = plane.reshape(-1), volume.reshape(slices, size), wide.reshape(-1)
    middle, lowest = flat[reach * columns : reach * columns + size], flat[0]
    result = np.empty(rows * width, volume.dtype)
    for z in range(slices):
        middle[:] = lowest
        for other in range(max(z - reach, 0), min(z + reach + 1, slices)):
            _keep_larger(middle, source[other])
        down = out[z].reshape(-1)
        down[:] = lowest
        for step in range(2 * reach + 1):
            _keep_larger(down, flat[step * columns :])
        for y in range(rows):
            for x in range(columns):
                wide[y, reach + x] = down[y * columns + x]
        result[:] = lowest
        for step in range(2 * reach + 1):
            _keep_larger(result, lines[step:])
        for y in range(rows):
            for x in range(columns):
                down[y * columns + x] = result[y * width + x]


def dilated(volume: np.ndarray, reach: int) -> np.ndarray:
    """The maximum over a box that reaches so many voxels from each, of a mask or of float32 values."""
    is_mask, (_, rows, columns) = volume.dtype == bool, volume.shape
    values = np.ascontiguousarray(volume).view(np.uint8) if is_mask else np.ascontiguousarray(volume, np.float32)
    lowest, reach = 0 if is_mask else np.finfo(np.float32).min, max(reach, 1)
    plane, wide = (
        np.full(shape, lowest, values.dtype) for shape in ((rows + 2 * reach, columns), (rows + 1, columns + 2 * reach))
    )
    _dilate(values, reach, out := np.empty_like(values), plane, wide)
    return out.view(bool) if is_mask else out


def cores(amounts: np.ndarray, least: float | np.ndarray, share: float, reach: int) -> np.ndarray:
    """Where things are without their blur: a > max(least, share · the largest a nearby).

    Args:
        amounts: (z, y, x): how much of each voxel is changed.
        least: What is below this belongs to nothing. One number, or one for each voxel.
        share: 0.5 gives each thing's full width at half maximum.
        reach: How many voxels the blur reaches.

    Returns:
        A mask of the same shape.

    >>> ctsdk.cores(np.array([[[0, 0.3, 1, 0.3, 0, 0, 0.3, 0]]]), 0.1, 0.5, 1).nonzero()[2].tolist()
    [2, 6]
    """
    limit = dilated(amounts, reach)
    limit *= share
    return amounts > np.maximum(limit, least, out=limit)
