"""Slopes of a volume, by central differences of the sixth order. Simpler ones would lose fine detail."""

from typing import Any

import numpy as np

REACH = 3  # voxels to either side


def slope(values: Any, axis: int) -> Any:
    """Per voxel along `axis`, of an array or a tensor, which loses `REACH` voxels on every side."""

    def moved(by: int) -> Any:
        starts = (REACH + by * (each == axis) for each in range(3))
        return values[tuple(slice(at, at + size - 2 * REACH) for at, size in zip(starts, values.shape, strict=True))]

    return (45 * (moved(1) - moved(-1)) - 9 * (moved(2) - moved(-2)) + (moved(3) - moved(-3))) / 60


def slope_moments(padded: Any, volume: Any) -> np.ndarray:
    """(3, 4): for each axis, the sums of `volume` x the slope of `padded` x (z, y, x, 1). Both are tensors."""
    found = np.empty((3, 4))
    for axis in range(3):
        products = slope(padded, axis) * volume
        plane = products.sum(2)
        lines = [line.cpu().double().numpy() for line in (plane.sum(1), plane.sum(0), products.sum((0, 1)))]
        found[axis] = *(line @ np.arange(len(line)) for line in lines), lines[0].sum()
    return found
