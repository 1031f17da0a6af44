"""Projectors, and the linear operators that they make."""

from __future__ import annotations  # so that inspect.signature does not need the types imported

import copy
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.arrays import (
    Array,
    as_input,
    as_layer,
    batch_shape,
    deliver,
    is_tensor,
    native,
    target_for,
)
from ctsdk.interfaces.plugin import Plugin
from ctsdk.interfaces.registry import create_plugin
from ctsdk.interfaces.slopes import REACH, slope_moments
from ctsdk.interfaces.transposed import Transposed, linear_operator

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator
    from torch import Tensor

Kernel = Callable[[Array, Array], Any]

KERNELS = {"forward": "_forward", "adjoint": "_add_adjoint", "spread": "_add_falling", "gather": "_gather"}
TO_PROJECTIONS = ("forward", "gather")


class Operator(ABC):
    """The linear map from a volume to its line integrals, from each source through each pixel's centre.

        p = A x,    p_i = ∫ x dl along ray i

    `ctsdk.projector` makes one, and indexing it picks views. A NumPy array gives a NumPy array, and a tensor gives a
    tensor with gradients, also under torch.func. Any leading axes are a batch. Results are float32.

    A backend writes `_forward` and `_add_adjoint`. They get contiguous float32 data:
    NumPy arrays if `device` is "cpu", and otherwise tensors on that device.

    Args:
        grid: Where the volumes' voxels lie.
        views: The views, in the same coordinates.
        device: Where the backend computes.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> operator = ctsdk.projector(ctsdk.Grid((8, 8, 8)), views, "cpu")
    >>> projections = operator[:2].forward(np.ones((8, 8, 8)))
    >>> projections.shape, operator[:2].adjoint(projections).shape
    ((2, 12, 16), (8, 8, 8))
    >>> operator.adjoint_error() < 1e-4
    True
    """

    exact_adjoint: ClassVar[bool] = False
    """Whether `adjoint` is the transpose of `forward` up to rounding. If not, gradients are approximate too."""

    maker: Projector | None = None
    """The plugin that made it, which is named if a result is faulty."""

    _remake: Callable[[Grid, Trajectory], Operator] | None = None  # the backend that made it

    def __init__(self, grid: Grid, views: Trajectory, device: str = "cpu") -> None:
        self.grid, self.views, self.device = grid, views, device
        # These are shared with subsets.
        self._wider: list[Operator] = []
        self._spare: list[Array] = []
        self._tried: set[str] = set()

    @abstractmethod
    def _forward(self, volume: Array, out: Array) -> None:
        """Overwrite `out` with the projections of `volume`."""

    @abstractmethod
    def _add_adjoint(self, projections: Array, out: Array) -> None:
        """Add the back projection to `out`."""

    def _add_spread(self, projections: Array, out: Array, minimum: float) -> None:
        """See `spread`. Per view it is the adjoint over the adjoint of ones; a backend may have a faster way."""
        total, weight = self._spare_volumes()
        for view in range(len(self)):
            image = projections[view : view + 1]
            total[:], weight[:] = 0, 1e-20
            self[view]._add_adjoint(image, total)
            self[view]._add_adjoint(self._zeros(image.shape) + 1, weight)
            total /= weight
            out += total
        out[out < minimum] = minimum

    def _add_falling(self, projections: Array, out: Array) -> None:
        """The voxel-driven back projection with the distance weight: see `spread` with `falloff`."""
        single = self._zeros(self.grid.shape)
        for view in range(len(self)):
            single[:] = 0
            self[view]._add_spread(projections[view : view + 1], single, -np.inf)
            slopes = np.linalg.inv(self.views[view].frames)[0, 2]
            sides = zip(slopes, self.grid.coordinates(), self.views.source[view], strict=True)
            x, y, z = (native(slope * (axis - source), axis.shape, "", self.device) for slope, axis, source in sides)
            single /= (x + y + z).clip(1e-6) ** 2
            out += single

    def _gather(self, volume: Array, out: Array) -> None:
        """Overwrite `out` with the transpose of `_add_falling`. This is right for smooth data; a backend may be exact.

        With F a view's frame and r the ray to a pixel, rays run |r| x voxel volume / (|det F| depth²) mm in a voxel.
        """
        self._forward(volume, out)
        pixels = np.concatenate([np.indices(shape := self.views.detector_shape), np.ones((1, *shape))])
        for image, frame in zip(out, self.views.frames, strict=True):
            lengths = np.linalg.norm(np.tensordot(frame, pixels, 1), axis=0) * math.prod(self.grid.voxel_size)
            weights = (abs(np.linalg.det(frame)) / lengths).astype(np.float32)
            image *= image.new_tensor(weights) if is_tensor(image) else weights

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: Any) -> Self:
        """The operator of some of the views."""
        return self.with_views(self.views[index])

    def with_views(self, views: Trajectory) -> Self:
        """The operator of the same grid and backend for other views, whose detector may have another shape.

        It is a shallow copy, so a backend that keeps anything about its views must renew that here.
        """
        other = copy.copy(self)
        other.views = views
        return other

    def forward[Values: (np.ndarray, Tensor)](
        self, volume: Values, out: Values | None = None, *, vectors: Any = None
    ) -> Values:
        """Project (..., z, y, x) values to (..., view, row, col) line integrals, in value x mm.

        Args:
            volume: One volume or a batch.
            out: Where to write the result. No gradient passes through it.
            vectors: (n, 12) views to use in place of the operator's, with its detector's shape. A tensor gets
                gradients, and makes the result a tensor.

        Returns:
            The line integrals.
        """
        if isinstance(volume, Volume) and volume.in_hounsfield_units:
            raise CtsdkError(
                "This volume is in HU, in which air is -1000, so its line integrals mean nothing. "
                "Project its attenuation: ctsdk.import_part(volume).attenuation(70), at 70 keV."
            )
        if as_layer(out, volume, vectors):
            from ctsdk.interfaces.gradients import Linear

            rows = None if vectors is None else as_input(vectors, np.float64)
            return Linear.apply(as_input(volume, np.float32), rows, self, "forward")
        return self._moved(vectors)._mapped("forward", volume, out)

    __call__ = forward

    def adjoint[Values: (np.ndarray, Tensor)](
        self, projections: Values, out: Values | None = None, accumulate: bool = False
    ) -> Values:
        """The transpose of `forward`, also of a batch. With `accumulate` it is added to `out`."""
        if as_layer(out, projections):
            from ctsdk.interfaces.gradients import Linear

            return Linear.apply(projections, None, self, "adjoint")
        return self._mapped("adjoint", projections, out, clear=out is not None and not accumulate)

    @property
    def T(self) -> Transposed:
        """The transpose: `A.T(projections)` is `A.adjoint(projections)`, and `A.T.T` is A."""
        return Transposed(self)

    def linear_operator(self) -> LinearOperator:
        """The operator for the solvers of `scipy.sparse.linalg`, between flattened volumes and projections."""
        return linear_operator(self)

    def fdk[Values: (np.ndarray, Tensor)](self, projections: Values, filter: str = "ramp") -> Values:
        """Filtered back projection of a circular scan, as a layer: it takes batches, and passes gradients.

        Args:
            projections: (..., view, row, col) line integrals.
            filter: "ramp", "shepp-logan", "cosine" or "hann".

        Returns:
            The (..., z, y, x) attenuation.
        """
        images = as_input(projections, np.float32)
        batch_shape(images, self.views.shape, "projections")
        volume = create_plugin("reconstructor", "fdk", {"fdk.filter": filter}).layer(images.float(), self)
        return volume if is_tensor(projections) else volume.numpy()

    def spread[Values: (np.ndarray, Tensor)](
        self, projections: Values, out: Values | None = None, minimum: float = -np.inf, falloff: bool = False
    ) -> Values:
        """Add to each voxel of `out` the value on which it lands in each view, then raise it to `minimum`.

        This is the voxel-driven back projection of ART and FDK. It is not the adjoint.
        `falloff` adds FDK's distance weight: one over the square of the voxel's depth (`Trajectory.project`).
        Only that, without `out` and `minimum`, takes batches and passes gradients.
        """
        if falloff and out is None and minimum == -np.inf:
            if not is_tensor(projections):
                return self._mapped("spread", projections, None)
            from ctsdk.interfaces.gradients import Linear

            return Linear.apply(projections, None, self, "spread")

        def add(images: Array, volume: Array) -> None:
            if not falloff:
                return self._add_spread(images, volume, minimum)
            self._add_falling(images, volume)
            if minimum > -np.inf:
                volume[volume < minimum] = minimum

        return self._apply("spread", add, projections, out)

    def norm(self, iterations: int = 10) -> float:
        """The largest singular value, by power iteration."""
        volume, gain = np.full(self.grid.shape, self.grid.size**-0.5, np.float32), 0.0
        for _ in range(iterations):
            self.adjoint(self.forward(volume), out=volume)
            gain = float(np.linalg.norm(volume))
            volume /= gain or 1
        return gain**0.5

    def adjoint_error(self, seed: int = 0) -> float:
        """The relative difference of <Ax, y> and <x, A'y> for random x and y."""
        random = np.random.default_rng(seed)
        x, y = (random.random(shape, np.float32) for shape in (self.grid.shape, self.views.shape))
        left, right = np.sum(self.forward(x) * y, dtype=float), np.sum(x * self.adjoint(y), dtype=float)
        return float(abs(left - right) / max(left, right, 1e-30))

    def _moved(self, vectors: Any) -> Self:
        if vectors is None:
            return self
        rows = vectors.detach().cpu().double().numpy() if is_tensor(vectors) else vectors
        if np.ndim(rows) != 2:
            raise CtsdkError(f"`vectors` need the shape (n, 12), not {np.shape(rows)}. For a batch, use torch.vmap.")
        return self.with_views(Trajectory.from_vectors(rows, self.views.detector_shape))

    def _padded(self) -> Operator:
        """The same views, on a grid with room for the slopes at this one's edges."""
        if self._remake is None:
            raise CtsdkError("Gradients by `vectors` need an operator that `ctsdk.projector` made.")
        if not self._wider:
            grid = Grid(np.add(self.grid.shape, 2 * REACH), self.grid.voxel_size, self.grid.center)
            self._wider.append(self._remake(grid, self.views))
        return self._wider[0].with_views(self.views)

    def _slope_moments(self, padded: Tensor, volume: Tensor) -> np.ndarray:
        """See `slopes.slope_moments`. A backend may have a faster way."""
        return slope_moments(padded, volume)

    def _mapped(self, call: str, data: Array, out: Array, clear: bool = False) -> Array:
        """One of the linear maps, on a batch too, without gradients."""
        kernel, transposed = getattr(self, KERNELS[call]), call not in TO_PROJECTIONS
        given, made = (self.views.shape, self.grid.shape) if transposed else (self.grid.shape, self.views.shape)
        data = data if is_tensor(data) else np.asarray(data)
        if not (batch := batch_shape(data, given, "projections" if transposed else "volume")):
            return self._apply(call, kernel, data, out, clear)
        if out is None:
            shape, torch = (*batch, *made), sys.modules.get("torch") if is_tensor(data) else None
            out = torch.zeros(shape, dtype=torch.float32, device=data.device) if torch else np.zeros(shape, np.float32)
        if tuple(np.shape(out)) != (*batch, *made):
            raise CtsdkError(f"The shape of the output must be {(*batch, *made)}, not {tuple(np.shape(out))}.")
        for index in np.ndindex(batch):
            self._apply(call, kernel, data[index], out[index], clear)
        return out

    def _apply(self, call: str, kernel: Kernel, data: Array, out: Array, clear: bool = False) -> Array:
        """Run `kernel` on the data in the backend's form, and give back its result in the caller's."""
        if call in TO_PROJECTIONS:
            source = native(data, self.grid.shape, "volume", self.device)
            target = target_for(out, self.views.shape, self._projections_device(data if out is None else out))
        else:
            source = native(data, self.views.shape, "projections", self._projections_device(data))
            target = target_for(out, self.grid.shape, self.device)
        if clear:
            target[:] = 0
        if self.maker is None or call in self._tried:
            kernel(source, target)
        else:
            # Only the first call is checked, since ART makes thousands and a check is a pass over the volume.
            _try(self.maker, call, kernel, source, target, keeps=out is not None and call not in TO_PROJECTIONS)
            self._tried.add(call)
        return deliver(target, data, out)

    def _projections_device(self, like: Array) -> str:
        """Where the backend wants the projections, when the caller's data is `like`."""
        return self.device

    def _zeros(self, shape: tuple[int, ...]) -> Array:
        return target_for(None, shape, self.device)

    def _spare_volumes(self) -> list[Array]:
        """Two volumes to work in, made once."""
        if not self._spare:
            self._spare += [self._zeros(self.grid.shape) for _ in range(2)]
        return self._spare


def _try(maker: Projector, call: str, kernel: Kernel, source: Array, target: Array, keeps: bool) -> None:
    def finite(data: Array) -> bool:
        with np.errstate(all="ignore"):
            return math.isfinite(data.sum())

    spoilt = keeps and not finite(target)
    try:
        returned = kernel(source, target)
    except CtsdkError:
        raise
    except ValueError as error:  # which is what NumPy raises for a wrong shape
        raise maker.fault(f"an error in its {call} projection ({error})") from error
    if returned is not None and returned is not target:
        raise maker.fault(f"its {call} projection as a return value, instead of writing it into `out`")
    if not (spoilt or finite(target)) and finite(source):
        raise maker.fault(f"NaN or infinite values in its {call} projection")


class Projector(Plugin, ABC):
    """A plugin that makes operators. The default is the available one of the highest `priority` that has the device.

    Attributes:
        devices: Those that it runs on. The first is its default.
        priority: Higher for a faster projector.

    >>> class Borrowed(ctsdk.Projector):
    ...     name = "borrowed"
    ...     def operator(self, grid, views, device):
    ...         return ctsdk.projector(grid, views, "cpu")
    >>> ctsdk.projector(ctsdk.Grid((8, 8, 8)), ctsdk.testing.free_poses(4), Borrowed()).maker.name
    'borrowed'
    """

    kind = "projector"
    devices: ClassVar[tuple[str, ...]] = ("cpu",)  # the first is the default
    priority: ClassVar[int] = 0

    @abstractmethod
    def operator(self, grid: Grid, views: Trajectory, device: str) -> Operator:
        """The operator from volumes on `grid` to the projections of `views`. `device` is one of `devices`."""

    def side_by_side(self, cores: int, most: int) -> tuple[int, Self]:
        """How many threads, up to `most`, may project at once on `cores` cores, and the projector for them to use."""
        return 1, self
