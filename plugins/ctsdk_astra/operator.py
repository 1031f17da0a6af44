"""ASTRA's kernels, on tensors that it links to. Its projections are indexed (row, view, col)."""

from collections.abc import Callable
from contextlib import ExitStack

import astra
import numpy as np
import torch
from astra import experimental
from astra.log import AstraError
from torch import Tensor

import ctsdk
from ctsdk_astra.geometry import Projectors, projection_geometry, slopes, stepping_axes, volume_geometry

STEEPEST = 2.5


class AstraOperator(ctsdk.GpuOperator):
    def __init__(self, grid: ctsdk.Grid, views: ctsdk.Trajectory, gpu: str) -> None:
        super().__init__(grid, views, gpu)
        self._projectors = Projectors(grid)

    def _odd(self, views: ctsdk.Trajectory) -> np.ndarray:
        return slopes(views, self.grid) > STEEPEST

    def _project(self, volume: Tensor, views: ctsdk.Trajectory) -> Tensor:
        if len(views) == 1 and self._odd(views)[0]:
            return self._project_halves(volume, views)
        # ASTRA projects a run of views together only while they step along the same axis.
        order = np.argsort(stepping_axes(views, self.grid), kind="stable")
        rows, cols = views.detector_shape
        images = volume.new_empty((rows, len(views), cols))
        self._call(experimental.do_composite_FP, views[order], volume, images)
        images = images.transpose(0, 1)
        return images[np.argsort(order)] if (np.diff(order) < 0).any() else images

    def _project_halves(self, volume: Tensor, view: ctsdk.Trajectory) -> Tensor:
        """In a very wide cone, each part of the detector needs its own stepping axis."""
        axis = int(np.argmax(view.detector_shape))
        whole, step, halves = view.detector_shape[axis], (view.v, view.u)[axis], []
        for start, stop in (0, whole // 2), (whole // 2, whole):
            shape = (stop - start, view.detector_shape[1]) if axis == 0 else (view.detector_shape[0], stop - start)
            vectors = np.hstack([view.source, view.detector + (start + stop - whole) / 2 * step, view.u, view.v])
            halves.append(self._project(volume, ctsdk.Trajectory(vectors, shape)))
        return torch.cat(halves, dim=1 + axis)

    def _smear(self, images: Tensor, views: ctsdk.Trajectory) -> Tensor:
        volume = self._spare_volumes()[0]
        self._call(experimental.do_composite_BP, views, volume, images.transpose(0, 1).contiguous())
        return volume

    def _falloff(self, views: ctsdk.Trajectory) -> np.ndarray:
        return self._adjoint_falloff(views)

    def _call(self, kernel: Callable[..., None], views: ctsdk.Trajectory, volume: Tensor, images: Tensor) -> None:
        """`direct_FP` and `direct_BP` would spare the linking, but they return as usual when they have failed."""
        astra.set_gpu_index(self.gpu)
        # ASTRA works on a stream of its own, and waits for that before it returns.
        torch.cuda.current_stream(self.gpu).synchronize()
        linked = ("-vol", volume_geometry(self.grid), volume), ("-sino", projection_geometry(views), images)
        with ExitStack() as links:
            ids = []
            for data in linked:
                ids.append(astra.data3d.link(*data))
                links.callback(astra.data3d.delete, ids[-1])
            try:
                kernel(self._projectors(views), ids[:1], ids[1:])
            except AstraError as error:
                raise self._too_large(f"ASTRA failed, most likely for lack of GPU memory ({error})") from error
