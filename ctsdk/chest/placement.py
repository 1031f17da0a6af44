"""A radiograph placed behind the cube, and resampled onto its pixels."""

import math
from dataclasses import dataclass

import numpy as np

from ctsdk.chest.constants import SIZE, VOXEL_SIZE
from ctsdk.chest.histogram import linearised, reconciled
from ctsdk.chest.outliner.window import Window
from ctsdk.chest.projection import View
from ctsdk.chest.recognition import Chest

ROW_SUM_MISFIT = 0.0025  # JPEG leaves 0.0015, and a cone beam at least 0.004


@dataclass(frozen=True, eq=False)
class Placed:
    """A view, its pixel size, and the point of it that lies behind the cube's centre."""

    chest: Chest
    view: View
    size: float
    centre: np.ndarray

    @property
    def offset(self) -> np.ndarray:
        return (self.centre - np.array(self.chest.pixels.shape) / 2) * self.size

    @property
    def window(self) -> Window:
        return Window.around(self.centre, SIZE * VOXEL_SIZE / self.size)

    @property
    def box(self) -> np.ndarray:
        """Of the lungs, in the cube's pixels."""
        return (self.chest.box - self.window.corner) / self.window.step

    @property
    def rows(self) -> tuple[int, int]:
        """The first and the last row of the cube that the image covers wholly."""
        ends = np.array([self.chest.inner[0].start, self.chest.inner[0].stop])
        top, bottom = (ends - self.centre[0]) * self.size / VOXEL_SIZE + SIZE / 2
        return max(math.ceil(top), 0), min(math.floor(bottom), SIZE) - 1

    def row_sums(self, heights: np.ndarray) -> np.ndarray:
        sums = self.chest.pixels.sum(axis=1)
        return np.interp(self.centre[0] + heights / self.size - 0.5, np.arange(len(sums)), sums)

    def prepared(self, linear: bool) -> np.ndarray:
        """The cube's pixels. Unless they are `linear` already, their histogram is matched to a ray sum's.

        Ray sums keep their 8 bits, by which a generator knows them.
        """
        pixels = self.window.cut(self.chest.pixels)
        if not (linear or self.chest.source.linear):
            air = float(np.quantile(self.chest.pixels[self.chest.inner], 0.005))
            pixels = linearised(pixels, self.box, air, self.view)
            return (pixels / pixels.max()).astype(np.float32)
        return (np.round(pixels / pixels.max() * 255) / 255).astype(np.float32)


def are_ray_sums(pa: Placed, lateral: Placed) -> bool:
    """In two true ray sums each row adds up to the same, but for a factor."""
    heights = (np.linspace(pa.chest.box[0, 0], pa.chest.box[1, 0], 64)[4:-4] - pa.centre[0]) * pa.size
    a, b = pa.row_sums(heights), lateral.row_sums(heights)
    both = (a > 0) & (b > 0)
    a, b = a[both], b[both]
    return bool(np.abs(a * b.sum() - b * a.sum()).sum() < ROW_SUM_MISFIT * a.sum() * b.sum())


def prepared_pair(pa: Placed, lateral: Placed, linear: bool) -> tuple[np.ndarray, np.ndarray]:
    """Two views that could be those of one volume."""
    front, side = pa.prepared(linear), lateral.prepared(linear)
    if np.abs(np.subtract(pa.rows, lateral.rows)).max() > 1 or not linear:
        # The lateral's last row stands in for those that only the PA shows, which would otherwise be air.
        side = side[np.clip(np.arange(SIZE), *lateral.rows)] * front.any(axis=1, keepdims=True)
        side = reconciled(front, side)
    if linear:
        side = np.round(side * 255) / 255
    return front, side
