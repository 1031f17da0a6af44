"""Balls: regions of interest and pores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsdk._base.arguments import numbers
from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.grid import Grid


@dataclass(frozen=True)
class Ball:
    """A region of interest or a pore. Wherever one is taken, four numbers or "x,y,z,radius" do as well.

    Attributes:
        x: The centre's x, in mm.
        y: The centre's y, in mm.
        z: The centre's z, in mm.
        radius: In mm.

    >>> ctsdk.Ball(10, 0, 0, radius=2).bounds.tolist()
    [[8, -2, -2], [12, 2, 2]]
    """

    x: float
    y: float
    z: float
    radius: float

    @classmethod
    def at(cls, center: np.ndarray, radius: float) -> Ball:
        """The ball around an (x, y, z) array."""
        x, y, z = center.tolist()
        return cls(x, y, z, float(radius))

    def __iter__(self) -> Any:
        return iter((self.x, self.y, self.z, self.radius))

    def __str__(self) -> str:
        return ",".join(f"{number:g}" for number in self)

    @property
    def center(self) -> np.ndarray:
        """x, y and z, in mm."""
        return np.array([self.x, self.y, self.z])

    @property
    def bounds(self) -> np.ndarray:
        """The low and the high corner of the box around it."""
        return self.center + np.array([[-self.radius], [self.radius]])

    def distances(self, grid: Grid) -> np.ndarray:
        """From the surface to each voxel's centre; negative inside."""
        x, y, z = (
            (axis - middle).astype(np.float32) for axis, middle in zip(grid.coordinates(), self.center, strict=True)
        )
        return np.sqrt(x**2 + y**2 + z**2) - self.radius

    def coverage(self, grid: Grid) -> tuple[tuple[slice, ...], np.ndarray]:
        """A window of `grid`, and the fraction of each of its voxels that the ball fills."""
        window = grid.window(self.bounds)
        if any(part.start >= part.stop for part in window):
            return window, np.zeros([part.stop - part.start for part in window], np.float32)
        near = grid[window]
        if self.radius < min(grid.voxel_size) / 16:  # too small to sample, so its voxels share its volume
            return window, np.full(near.shape, 4 / 3 * np.pi * self.radius**3 / near.extent.prod(), np.float32)
        split = np.ceil(np.minimum(10 * np.array(near.voxel_size) / self.radius, 64)).astype(int)
        fine = Grid(near.shape * split, near.voxel_size / split, near.center)
        filled = np.clip(0.5 - self.distances(fine) / np.mean(fine.voxel_size, dtype=np.float32), 0, 1)
        return window, filled.reshape(np.column_stack([near.shape, split]).ravel()).mean(axis=(1, 3, 5))


def balls(value: Any, flag: str) -> tuple[Ball, ...]:
    """None, one ball or several, in any of the accepted forms."""
    if value is None:
        return ()
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if items and not isinstance(items[0], Iterable):
        items = [items]
    found = tuple(Ball(*numbers(item, "X,Y,Z,RADIUS", flag)) for item in items)
    for ball in found:
        if not 0 < ball.radius <= 1e5:
            raise CtsdkError(f"{flag} {ball}: the radius must be above 0 and at most 100,000 mm.")
    return found
