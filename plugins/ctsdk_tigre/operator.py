"""TIGRE's `Ax` and `Atb`. They take arrays in main memory, indexed as ours are."""

import math
from collections.abc import Callable

import numpy as np
import tigre
import torch
from tigre.utilities.gpu import GpuIds
from torch import Tensor

import ctsdk
from ctsdk_tigre import geometry, skew

HELD_VIEWS = 64  # by TIGRE on the GPU, however many it is given


class TigreOperator(ctsdk.GpuOperator):
    on_host = True

    def _least_free(self, total: int) -> float:
        """TIGRE ends the process if less than half of the GPU's memory is free."""
        return max(0.52 * total, 4.4 * (self.grid.size + HELD_VIEWS * math.prod(self.views.detector_shape)))

    def _odd(self, views: ctsdk.Trajectory) -> np.ndarray:
        """One call has one shape of pixel."""
        shapes = np.linalg.norm(views.v, axis=1) / np.linalg.norm(views.u, axis=1)
        misplaced = np.abs(shapes / np.median(shapes) - 1) * views.detector_shape[0]
        return skew.is_skewed(views) | (misplaced > skew.NEGLIGIBLE)

    def _project(self, volume: Tensor, views: ctsdk.Trajectory) -> Tensor:
        images = self._call(tigre.Ax, volume, skew.squared(views), "interpolated")
        if skew.is_skewed(views)[0]:
            return skew.sheared(images, skew.shifts(views)[0], views.detector_shape[1])
        return images

    def _smear(self, images: Tensor, views: ctsdk.Trajectory) -> Tensor:
        square = skew.squared(views)
        if skew.is_skewed(views)[0]:
            images = skew.sheared(images, -skew.shifts(views)[0], square.detector_shape[1])
        # Its `matched` weight is right only on a circle too, and is harder to undo.
        return self._call(tigre.Atb, images, square, "FDK")

    def _falloff(self, views: ctsdk.Trajectory) -> np.ndarray:
        return geometry.falloff(views, self.grid)

    def _call(self, kernel: Callable[..., np.ndarray], data: Tensor, views: ctsdk.Trajectory, how: str) -> Tensor:
        (fields, angles), geo, gpus = geometry.fields(views, self.grid), tigre.geometry(), GpuIds()
        vars(geo).update(fields)
        gpus.devices = [self.gpu]
        return torch.from_numpy(kernel(data.numpy(), geo, angles, how, gpuids=gpus))
