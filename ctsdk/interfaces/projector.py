"""Projectors, and the linear operators that they make."""

import copy
import sys
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from ctsdk.errors import CtsdkError
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.plugin import Plugin

Array = Any  # a NumPy array or a torch tensor


def is_tensor(value: Any) -> bool:
    # Whoever has a tensor has imported torch, and the others should not wait for it.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class Operator(ABC):
    """p = A x: line integrals, from each source through each pixel's centre, of a volume x.

    NumPy in, NumPy out; tensor in, tensor out, with gradients. Results are float32.
    A backend writes `_forward` and `_add_adjoint`. They get contiguous float32 data:
    NumPy arrays if `device` is "cpu", and otherwise tensors on that device.
    """

    exact_adjoint: ClassVar[bool] = False

    def __init__(self, grid: Grid, views: Trajectory, device: str = "cpu") -> None:
        self.grid, self.views, self.device = grid, views, device
        self._spare: list[Array] = []  # shared with subsets

    @abstractmethod
    def _forward(self, volume: Array, out: Array) -> None:
        """Overwrite `out` with the projections of `volume`."""

    @abstractmethod
    def _add_adjoint(self, projections: Array, out: Array) -> None:
        """Add the back projection to `out`."""

    def _add_spread(self, projections: Array, out: Array, minimum: float) -> None:
        """See `spread`. Per view it is the adjoint over the adjoint of ones; a backend may have a faster way."""
        if not self._spare:
            self._spare += [self._zeros(self.grid.shape) for _ in range(2)]
        total, weight = self._spare
        for view in range(len(self)):
            image = projections[view : view + 1]
            total[:], weight[:] = 0, 1e-20
            self[view]._add_adjoint(image, total)
            self[view]._add_adjoint(self._zeros(image.shape) + 1, weight)
            total /= weight
            out += total
        out[out < minimum] = minimum

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: Any) -> Self:
        """The operator of some of the views."""
        subset = copy.copy(self)
        subset.views = self.views[index]
        return subset

    def forward(self, volume: Array, out: Array = None) -> Array:
        """(z, y, x) values to (view, row, col) line integrals, in value x mm."""
        if self._needs_gradient(volume, out):
            from ctsdk.interfaces.gradients import Linear

            return Linear.apply(volume, self.forward, self.adjoint)
        source = self._native(volume, self.grid.shape, "volume")
        target = self._target(out, self.views.shape)
        self._forward(source, target)
        return _deliver(target, volume, out)

    __call__ = forward

    def adjoint(self, projections: Array, out: Array = None, accumulate: bool = False) -> Array:
        """The transpose of `forward`. With `accumulate` it is added to `out`."""
        if self._needs_gradient(projections, out):
            from ctsdk.interfaces.gradients import Linear

            return Linear.apply(projections, self.adjoint, self.forward)
        source = self._native(projections, self.views.shape, "projections")
        target = self._target(out, self.grid.shape)
        if out is not None and not accumulate:
            target[:] = 0
        self._add_adjoint(source, target)
        return _deliver(target, projections, out)

    def spread(self, projections: Array, out: Array = None, minimum: float = -np.inf) -> Array:
        """Add to each voxel of `out` the value on which it lands in each view, then raise it to `minimum`.

        This is the unweighted back projection of ART and FDK. It is not the adjoint, and has no gradient.
        """
        source = self._native(projections, self.views.shape, "projections")
        target = self._target(out, self.grid.shape)
        self._add_spread(source, target, minimum)
        return _deliver(target, projections, out)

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

    def _zeros(self, shape: tuple[int, ...]) -> Array:
        if self.device == "cpu":
            return np.zeros(shape, np.float32)
        import torch

        return torch.zeros(shape, dtype=torch.float32, device=self.device)

    def _native(self, data: Array, shape: tuple[int, ...], name: str) -> Array:
        """`data` as the backend takes it; the same memory if it already is."""
        data = data.detach() if is_tensor(data) else np.ascontiguousarray(data, dtype=np.float32)
        if tuple(data.shape) != shape:
            raise CtsdkError(f"The shape of the {name} must be {shape}, not {tuple(data.shape)}.")
        if self.device == "cpu":
            return data.cpu().float().contiguous().numpy() if is_tensor(data) else data
        import torch

        return torch.as_tensor(data, dtype=torch.float32, device=self.device).contiguous()

    def _target(self, out: Array, shape: tuple[int, ...]) -> Array:
        if out is None:
            return self._zeros(shape)
        if not (is_tensor(out) or (isinstance(out, np.ndarray) and out.flags.writeable)):
            raise CtsdkError("out= must be a writeable NumPy array or a tensor.")
        return self._native(out, shape, "output")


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
    """Makes operators. The default is the available one of the highest `priority` that has the device."""

    kind = "projector"
    devices: ClassVar[tuple[str, ...]] = ("cpu",)  # the first is the default
    priority: ClassVar[int] = 0

    @abstractmethod
    def operator(self, grid: Grid, views: Trajectory, device: str) -> Operator: ...
