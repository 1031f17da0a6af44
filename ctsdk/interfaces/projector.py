"""Projectors, and the linear operators that they make."""

import copy
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.plugin import Plugin

if TYPE_CHECKING:
    from torch import Tensor

Values = TypeVar("Values", np.ndarray, "Tensor")  # the caller gets back the kind that it gave
Array = Any  # either kind, as the backend's device decides
Kernel = Callable[[Array, Array], Any]


def is_tensor(value: Any) -> bool:
    # Whoever has a tensor has imported torch, and the others should not wait for it.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class Operator(ABC):
    """The linear map from a volume to its line integrals, from each source through each pixel's centre.

        p = A x,    p_i = ∫ x dl along ray i

    `ctsdk.projector` makes one, and indexing it picks views. A NumPy array gives a NumPy array, and a tensor gives a
    tensor with gradients. Results are float32.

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

    maker: "Projector | None" = None
    """The plugin that made it, which is named if a result is faulty."""

    def __init__(self, grid: Grid, views: Trajectory, device: str = "cpu") -> None:
        self.grid, self.views, self.device = grid, views, device
        # Both are shared with subsets.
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
            x, y, z = (_native(slope * (axis - source), axis.shape, "", self.device) for slope, axis, source in sides)
            single /= (x + y + z).clip(1e-6) ** 2
            out += single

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

    def forward(self, volume: Values, out: Values | None = None) -> Values:
        """(z, y, x) values to (view, row, col) line integrals, in value x mm."""
        if self._needs_gradient(volume, out):
            from ctsdk.interfaces.gradients import Linear

            return Linear.apply(volume, self.forward, self.adjoint)
        return self._apply("forward", self._forward, volume, out)

    __call__ = forward

    def adjoint(self, projections: Values, out: Values | None = None, accumulate: bool = False) -> Values:
        """The transpose of `forward`. With `accumulate` it is added to `out`."""
        if self._needs_gradient(projections, out):
            from ctsdk.interfaces.gradients import Linear

            return Linear.apply(projections, self.adjoint, self.forward)
        return self._apply("adjoint", self._add_adjoint, projections, out, clear=out is not None and not accumulate)

    def spread(
        self, projections: Values, out: Values | None = None, minimum: float = -np.inf, falloff: bool = False
    ) -> Values:
        """Add to each voxel of `out` the value on which it lands in each view, then raise it to `minimum`.

        This is the voxel-driven back projection of ART and FDK. It is not the adjoint, and has no gradient.
        `falloff` adds FDK's distance weight: one over the square of the voxel's depth (`Trajectory.project`).
        """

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

    @staticmethod
    def _needs_gradient(data: Array, out: Array) -> bool:
        needed = is_tensor(data) and data.requires_grad and sys.modules["torch"].is_grad_enabled()
        if needed and out is not None:
            raise CtsdkError("Gradients cannot flow through out=. Leave it out, or detach the input.")
        return needed

    def _apply(self, call: str, kernel: Kernel, data: Array, out: Array, clear: bool = False) -> Array:
        """Run `kernel` on the data in the backend's form, and give back its result in the caller's."""
        if call == "forward":
            source = _native(data, self.grid.shape, "volume", self.device)
            target = _target(out, self.views.shape, self._projections_device(data if out is None else out))
        else:
            source = _native(data, self.views.shape, "projections", self._projections_device(data))
            target = _target(out, self.grid.shape, self.device)
        if clear:
            target[:] = 0
        if self.maker is None or call in self._tried:
            kernel(source, target)
        else:
            # Only the first call is checked, since ART makes thousands and a check is a pass over the volume.
            _try(self.maker, call, kernel, source, target, keeps=out is not None and call != "forward")
            self._tried.add(call)
        return _deliver(target, data, out)

    def _projections_device(self, like: Array) -> str:
        """Where the backend wants the projections, when the caller's data is `like`."""
        return self.device

    def _zeros(self, shape: tuple[int, ...]) -> Array:
        return _target(None, shape, self.device)

    def _spare_volumes(self) -> list[Array]:
        """Two volumes to work in, made once."""
        if not self._spare:
            self._spare += [self._zeros(self.grid.shape) for _ in range(2)]
        return self._spare


def _try(maker: "Projector", call: str, kernel: Kernel, source: Array, target: Array, keeps: bool) -> None:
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


def _native(data: Array, shape: tuple[int, ...], name: str, device: str) -> Array:
    """`data` as a backend takes it; the same memory if it already is."""
    data = data.detach() if is_tensor(data) else np.ascontiguousarray(data, dtype=np.float32)
    if tuple(data.shape) != shape:
        raise CtsdkError(f"The shape of the {name} must be {shape}, not {tuple(data.shape)}.")
    if device == "cpu":
        return data.cpu().float().contiguous().numpy() if is_tensor(data) else data
    return as_tensor(data).float().to(device).contiguous()


def as_tensor(data: Array) -> Any:
    """A tensor on the same memory, unless that is read-only, which torch cannot express."""
    import torch

    return data if is_tensor(data) else torch.from_numpy(data if data.flags.writeable else data.copy())


def _target(out: Array, shape: tuple[int, ...], device: str) -> Array:
    if out is None and device == "cpu":
        return np.zeros(shape, np.float32)
    if out is None:
        import torch

        return torch.zeros(shape, dtype=torch.float32, device=device)
    if not (is_tensor(out) or (isinstance(out, np.ndarray) and out.flags.writeable)):
        raise CtsdkError("out= must be a writeable NumPy array or a tensor.")
    return _native(out, shape, "output", device)


def _address(data: Array) -> int:
    return data.data_ptr() if is_tensor(data) else data.ctypes.data


def _deliver(result: Array, like: Array, out: Array) -> Array:
    """`result` in `out` if there is one, and otherwise as the kind of array that `like` is."""
    if out is not None and _address(out) == _address(result):
        return out
    like = like if out is None else out
    if is_tensor(like):
        result = sys.modules["torch"].as_tensor(result, device=like.device)
    elif is_tensor(result):
        result = result.cpu().numpy()
    if out is None:
        return result
    out[...] = result
    return out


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
