"""The sums from which the gradient by a view's vectors follows, in one pass over the volume."""

import numpy as np

from ctsdk_cpu.simd import LANES, inner_kernel, kernel, load, ramp, store

REACH = 3  # voxels by which `padded` is larger on every side
WEIGHTS = 45 / 60, -9 / 60, 1 / 60  # of central differences of the sixth order


@inner_kernel
def _slopes(padded: np.ndarray, at: int, step: int) -> np.ndarray:
    """Those of a vector of voxels."""
    total = ramp() * 0.0
    for by in range(1, REACH + 1):
        total = total + WEIGHTS[by - 1] * (load(padded, at + by * step) - load(padded, at - by * step))
    return total


@kernel
def slope_moments(padded: np.ndarray, volume: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    """For some slices, out[z, axis] = the sums of `volume` x the slope of `padded` x (z, y, x, 1)."""
    (_, rows, width), (_, tall, wide) = volume.shape, padded.shape
    whole, lanes, flat = width // LANES * LANES, np.empty(LANES, np.float32), padded.reshape(-1)
    for z in range(first, last):
        for axis, step in enumerate((tall * wide, wide, 1)):
            by_y = by_x = total = ramp() * 0.0
            sums = np.zeros(3)
            for y in range(rows):
                at, row = ((z + REACH) * tall + y + REACH) * wide + REACH, ramp() * 0.0
                for x in range(0, whole, LANES):
                    products = load(volume, (z * rows + y) * width + x) * _slopes(padded, at + x, step)
                    row, by_x = row + products, by_x + products * (ramp() + x)
                total, by_y = total + row, by_y + row * y
                for x in range(whole, width):
                    product = 0.0
                    for by in range(1, REACH + 1):
                        product += WEIGHTS[by - 1] * (flat[at + x + by * step] - flat[at + x - by * step])
                    product *= volume[z, y, x]
                    sums[0], sums[1], sums[2] = sums[0] + product * y, sums[1] + product * x, sums[2] + product
            for column, vector in enumerate((by_y, by_x, total)):
                store(lanes, 0, vector)
                out[z, axis, column + 1] = sums[column] + lanes.astype(np.float64).sum()
            out[z, axis, 0] = z * out[z, axis, 3]
