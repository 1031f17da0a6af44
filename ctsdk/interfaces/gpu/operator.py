"""From a GPU library's two kernels to an operator that keeps the whole contract."""

import math
import threading
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.arrays import Array, as_tensor, is_tensor
from ctsdk.interfaces.gpu import cones
from ctsdk.interfaces.projector import Kernel, Operator

BATCH_PIXELS, BATCH_VIEWS = 2**26, 1024
LONGEST_SIDE = 16384  # of a CUDA texture
RESERVE = 2**27  # bytes, for the padding of textures and for code that is loaded late

_one_at_a_time = threading.Lock()  # the libraries keep the views of a call in global GPU memory


class GpuOperator(Operator):
    """An operator for a GPU library that projects ray by ray along whole lines, and back projects voxel by voxel.

    A subclass writes `_project`, `_smear` and `_falloff`, on tensors. It gets the views around the grid's centre, in
    batches that fit. This class starts each ray at its source, and replaces the library's distance weights: with those
    of the adjoint, or with none for `spread`. The two kernels interpolate differently, so the adjoint is not exact.

    Args:
        grid: Where the volumes' voxels lie.
        views: The views, in the same coordinates.
        gpu: "cuda", or one GPU such as "cuda:1".

    >>> sorted(ctsdk.GpuOperator.__abstractmethods__)
    ['_falloff', '_project', '_smear']
    >>> operator = ctsdk.projector(ctsdk.Grid((8, 8, 8)), ctsdk.testing.free_poses(4), "astra")  # doctest: +SKIP
    >>> isinstance(operator, ctsdk.GpuOperator)  # doctest: +SKIP
    True
    """

    on_host: ClassVar[bool] = False
    """Whether the library takes arrays in main memory, and moves them to the GPU itself."""

    def __init__(self, grid: Grid, views: Trajectory, gpu: str) -> None:
        index = torch.device(gpu).index
        self.gpu = torch.cuda.current_device() if index is None else index
        super().__init__(grid, views, "cpu" if self.on_host else f"cuda:{self.gpu}")
        self._batch_size(volumes=1 if self.on_host else 2)

    @abstractmethod
    def _project(self, volume: Tensor, views: Trajectory) -> Tensor:
        """(view, row, col) integrals along the whole line through each source and pixel."""

    @abstractmethod
    def _smear(self, images: Tensor, views: Trajectory) -> Tensor:
        """The sum over the views of the value on which each voxel lands, over the square of its `_falloff`."""

    @abstractmethod
    def _falloff(self, views: Trajectory) -> np.ndarray:
        """(views, 4): the a, b, c and d of the function a x + b y + c z + d that `_smear` weighs by."""

    def _odd(self, views: Trajectory) -> np.ndarray:
        """Which views `_project` and `_smear` must get one at a time."""
        return np.zeros(len(views), bool)

    def _least_free(self, total: int) -> float:
        """The bytes that must be free for any call, on a GPU of `total` bytes."""
        return 0

    def _adjoint_falloff(self, views: Trajectory) -> np.ndarray:
        """The `_falloff` of a library that weighs as the adjoint does."""
        return cones.adjoint_falloff(views, self.grid)

    def with_views(self, views: Trajectory) -> Self:
        other = super().with_views(views)
        for name in "_centred", "_single":
            vars(other).pop(name, None)
        return other

    @cached_property
    def _centred(self) -> Trajectory:
        """The libraries compute in float32, in which a part far from the origin would lose digits."""
        return Trajectory(self.views.vectors - (*self.grid.center * 2, *[0] * 6), self.views.detector_shape)

    @cached_property
    def _single(self) -> np.ndarray:
        """The views that are odd, or have some of the grid behind their source."""
        return self._odd(self._centred) | (cones.at_corners(cones.depth(self._centred), self.grid).min(axis=1) <= 0)

    def _apply(self, call: str, kernel: Kernel, data: Array, out: Array, clear: bool = False) -> Array:
        try:
            with _one_at_a_time, torch.cuda.device(self.gpu):
                return super()._apply(call, kernel, data, out, clear)
        except torch.OutOfMemoryError as error:
            raise self._too_large("The GPU ran out of memory") from error

    def _projections_device(self, like: Array) -> str:
        """Projections in main memory stay there, and cross over in batches."""
        return self.device if is_tensor(like) and like.is_cuda else "cpu"

    def _forward(self, volume: Array, out: Array) -> None:
        volume, out = as_tensor(volume), as_tensor(out)
        for batch in self._batches(self._single, spares=bool(self._single.any())):
            out[batch] = self._project(self._ahead(volume, batch), self._centred[batch])

    def _add_adjoint(self, projections: Array, out: Array) -> None:
        self._add_weighted(projections, out, self._adjoint_falloff(self._centred), cones.slanted)

    def _add_falling(self, projections: Array, out: Array) -> None:
        self._add_weighted(projections, out, cones.depth(self._centred), cones.scaled)

    def _add_weighted(self, projections: Array, out: Array, wanted: np.ndarray, scale: cones.Scale) -> None:
        """Back project with the distance weight `wanted`. A view goes alone unless the library's is in proportion."""
        projections, out, own = as_tensor(projections), as_tensor(out), self._falloff(self._centred)
        gains = cones.gains(own, wanted, self.grid)
        for batch in self._batches(self._single | np.isnan(gains)):
            views, images = self._centred[batch], projections[batch].to(self.device)
            back = self._smear(scale(images, views, np.nan_to_num(gains[batch], nan=1)), views)
            if np.isnan(gains[batch.start]):
                back *= self._field(own[batch]).square_()
                back /= self._field(wanted[batch]).square_()
            out += self._ahead(self._mended(back, batch), batch)

    def _add_spread(self, projections: Array, out: Array, minimum: float) -> None:
        projections, out = as_tensor(projections), as_tensor(out)
        for batch in self._batches(np.ones(len(self), bool)):
            views = self._centred[batch]
            back = self._ahead(self._mended(self._smear(projections[batch].to(self.device), views), batch), batch)
            out.addcmul_(back, self._field(self._falloff(views)).square_())
        if minimum > -math.inf:
            out.clamp_(min=minimum)

    def _field(self, function: np.ndarray) -> Tensor:
        """The values of one view's affine function at the voxels, in a spare volume."""
        return cones.fill(as_tensor(self._spare_volumes()[1]), function[0], self.grid)

    def _ahead(self, volume: Tensor, batch: slice) -> Tensor:
        """Without what lies behind the source."""
        if not self._single[batch.start]:
            return volume
        return volume.where(self._field(cones.depth(self._centred[batch])) > 0, 0)

    def _mended(self, back: Tensor, batch: slice) -> Tensor:
        """A distance weight is infinite where `_falloff` is 0, which is in the grid only for a very near source."""
        near = self._single[batch.start] or cones.at_corners(self._falloff(self._centred[batch]), self.grid).min() <= 0
        return back.nan_to_num_(0, 0, 0) if near else back

    def _batches(self, single: np.ndarray, spares: bool = True) -> Iterator[slice]:
        """Runs of views that fit beside the volumes that the call is yet to allocate on the GPU."""
        unmade = 2 * (spares and not self._spare)
        masked = 1.25 * self._single.any()  # `_ahead` makes a copy, and a mask of bytes
        start, most = 0, self._batch_size(1 if self.on_host else 1 + unmade + masked)
        for alone, run in groupby(single.tolist()):
            stop, step = start + len(list(run)), 1 if alone else most
            yield from (slice(first, min(first + step, stop)) for first in range(start, stop, step))
            start = stop

    def _batch_size(self, volumes: float) -> int:
        """How many views fit beside `volumes`, of which one is the library's copy in a texture."""
        if max(*self.grid.shape, *self.views.detector_shape) > LONGEST_SIDE:
            raise CtsdkError(f"A GPU takes at most {LONGEST_SIDE:,} voxels or pixels a side. Use `projector='cpu'`.")
        pixels = math.prod(self.views.detector_shape)
        view, fixed = 4 * 4 * pixels, int(4 * self.grid.size * volumes) + RESERVE  # a batch is held up to four times
        wanted = max(1, min(len(self), BATCH_PIXELS // pixels, BATCH_VIEWS))
        free, total = torch.cuda.mem_get_info(self.gpu)
        if free < max(fixed + wanted * view, self._least_free(total)):
            torch.cuda.empty_cache()  # the libraries cannot use what torch has set aside
            free, total = torch.cuda.mem_get_info(self.gpu)
        if free < (least := max(fixed + view, self._least_free(total))):
            raise self._too_large(f"This needs {least / 2**30:.2f} GiB of GPU memory, and {free / 2**30:.2f} are free")
        return min(wanted, (free - fixed) // view)

    def _too_large(self, cause: str) -> CtsdkError:
        shape = " x ".join(map(str, self.grid.shape))
        return CtsdkError(
            f"{cause}, for {shape} voxels. Close other programs on the GPU, or use a larger `voxel_size`, "
            "or `projector='cpu'`."
        )
