"""From a circular scan's line integrals to what FDK back projects."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.circle import Circle
from ctsdk_recon.ramp import Ramp, Window
from ctsdk_recon.redundancy import Redundancy
from ctsdk_recon.upright import turned, upright_views


class Filtering:
    """`back` projects the filtered views, which have only the rows that show the grid."""

    def __init__(self, operator: ctsdk.Operator, window: Window, device: str) -> None:
        grid, self._views, self._device = operator.grid, operator.views, device
        self.circle = Circle.through(self._views)
        self.redundancy, self._upright = Redundancy(self.circle, self._views), upright_views(self._views, self.circle)
        self._windows = rays.voxel_windows(operator.with_views(self._upright))[:, 0].tolist()
        rows = self._upright.rows_showing(grid.corners, margin=2 + max(self._windows) // 2)
        self._rows = rows if rows.stop > rows.start else slice(0, 1)
        self._band = self._upright.cropped(self._rows, slice(None))
        # The filter's tails cancel beyond the detector, where a shifted one even has part of the object.
        wide, margins = _widened(self._band, grid)
        pixel = float(np.median(self._upright.pixel_size_at(grid.center)[:, 1])) / min(grid.voxel_size)
        self._ramp = Ramp(self._band.detector_shape[1], margins, pixel, window, device)
        self.back = operator.with_views(wide)

    def __call__(self, image: Tensor, view: int, factors: Sequence[Tensor], out: Tensor | None = None) -> Tensor:
        """One view, with its `factors`, by steps that autograd can follow."""
        if self._upright is not self._views:
            image = turned(image[None], self._views[view], self._upright[view])[0]
        left, right, down, along = factors
        out = image.new_empty(self.back.views.detector_shape) if out is None else out
        self._ramp(image[self._rows] * (left @ right).mul_((down @ along).rsqrt_()), out)
        if (size := self._windows[view]) > 1:  # or most photons of small pixels would go unused
            mirrored = out[np.pad(np.arange(len(out)), size // 2, "symmetric").tolist()]
            out.copy_(
                sum((mirrored[first : first + len(out)] for first in range(1, size)), mirrored[: len(out)]) / size
            )
        return out

    def factors(self, views: Sequence[int], places: Sequence[int]) -> list[tuple[Tensor, ...]]:
        """FDK's cosine weight and scale for any detector with level rows, times the redundancy of views at `places`.

        Each view has four thin matrices, and its weights are left @ right / sqrt(down @ along).
        """
        band, circle = self._band[list(views)], self.circle
        (rows, cols), (v, u, first) = band.detector_shape, band.frames.transpose(2, 0, 1)[:, :, None]
        starts, row, col = first + np.arange(rows)[:, None] * v, np.ones((len(band), rows)), np.arange(cols)
        angles = circle.fan_angles(band.source[:, None], starts.mean(axis=1, keepdims=True) + col[:, None] * u)
        shares = np.array([self.redundancy.weights(*pair) for pair in zip(places, angles, strict=True)])
        # The distance from the source to each row, in the circle's plane, times the width of a pixel.
        areas = np.abs((starts * np.cross(circle.axis, u)).sum(axis=2))
        # radius * cosine = inward . ray / length, where ray = start + column * u
        inward = (circle.center - band.source)[:, None]
        left = np.stack([(starts * inward).sum(axis=2), row * (u * inward).sum(axis=2)], 2) / areas[..., None]
        down = np.stack([(starts**2).sum(axis=2), 2 * (starts * u).sum(axis=2), row * (u**2).sum(axis=2)], 2)
        powers = np.tile([col**0, col, col**2], (len(band), 1, 1))
        matrices = left, powers[:, :2] * shares[:, None], down, powers
        return list(
            zip(*(torch.tensor(part, dtype=torch.float32, device=self._device) for part in matrices), strict=True)
        )


def _widened(views: ctsdk.Trajectory, grid: ctsdk.Grid) -> tuple[ctsdk.Trajectory, tuple[int, int]]:
    """Detectors with as many more columns, before and after, as the grid's shadow needs, up to their own number."""
    (rows, cols), (pixels, depth) = views.detector_shape, views.project(grid.corners)
    reach = (-pixels[..., 1].min(), pixels[..., 1].max() - cols + 1) if (depth > 0).all() else (cols, cols)
    before, after = (int(np.clip(np.ceil(side), 0, cols)) for side in reach)
    return views.windowed((0, -before), (rows, before + cols + after)), (before, after)
