"""The operator as a layer of torch: for autograd in both modes, and for the transforms of torch.func."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctsdk._base.errors import CtsdkError
from ctsdk.interfaces import motion

TRANSPOSES = {"forward": "adjoint", "adjoint": "forward", "spread": "gather", "gather": "spread"}


class _Layer(torch.autograd.Function):
    @classmethod
    def vmap(cls, info: Any, axes: tuple[int | None, ...], *inputs: Any) -> tuple[Tensor, int]:
        """The kernels take one volume at a time anyway."""
        pairs = list(zip(inputs, axes, strict=True))
        calls = ([v.select(a, n) if isinstance(a, int) else v for v, a in pairs] for n in range(info.batch_size))
        return torch.stack([cls.apply(*call) for call in calls]), 0


class Linear(_Layer):
    """One of the operator's linear maps, by name. Its gradient is its transpose, which is differentiable in turn.

    `vectors` are None, or the views of a projection. A back projection has them only as that projection's gradient.
    """

    @staticmethod
    def forward(data: Tensor, vectors: Tensor | None, operator: Any, call: str) -> Tensor:
        return operator._moved(vectors)._mapped(call, data.detach(), None)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        data, vectors, ctx.operator, ctx.call = inputs
        kept = (None, None, None) if vectors is None else (vectors, data, output)
        ctx.save_for_backward(*kept)
        ctx.save_for_forward(*kept)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        (vectors, data, output), operator, to_data, to_vectors = ctx.saved_tensors, ctx.operator, None, None
        if gradient is None:
            return None, None, None, None
        if ctx.needs_input_grad[0] or ctx.call == "adjoint":
            to_data = Linear.apply(gradient, vectors, operator, TRANSPOSES[ctx.call])
        if ctx.needs_input_grad[1]:
            tensors = (gradient, data, to_data) if ctx.call == "adjoint" else (data, gradient, output)
            to_vectors = _ByViews.apply(_gradient, operator, vectors, *tensors)
        return to_data, to_vectors, None, None

    @staticmethod
    def jvp(ctx: Any, step: Tensor | None, view_step: Tensor | None, *_: None) -> Tensor:
        vectors, data, _output = ctx.saved_tensors
        parts = [] if step is None else [Linear.apply(step, vectors, ctx.operator, ctx.call)]
        if view_step is not None:
            if ctx.call == "adjoint":
                _ByViews.jvp(ctx)
            parts.append(_ByViews.apply(_derivative, ctx.operator, vectors, data, view_step))
        return sum(parts[1:], parts[0])


class _ByViews(_Layer):
    """A first derivative by the views' vectors."""

    @staticmethod
    def forward(function: Callable[..., Tensor], operator: Any, vectors: Tensor, *tensors: Tensor) -> Tensor:
        return function(operator._moved(vectors), vectors, *(tensor.detach() for tensor in tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise CtsdkError(
            "The projector has only first derivatives by `vectors`. For a Hessian, use JᵀJ from torch.func.jacfwd."
        )

    jvp = backward


def _gradient(operator: Any, vectors: Tensor, *tensors: Tensor) -> Tensor:
    batches = (tensor.reshape(-1, *tensor.shape[-3:]) for tensor in tensors)
    parts = (motion.gradient(operator, *one) for one in zip(*batches, strict=True))
    return vectors.new_tensor(sum(parts, np.zeros(vectors.shape)))


def _derivative(operator: Any, vectors: Tensor, volumes: Tensor, steps: Tensor) -> Tensor:
    batch, rows = volumes.reshape(-1, *operator.grid.shape), steps.cpu().double().numpy()
    found = torch.stack([motion.derivative(operator, volume, rows) for volume in batch])
    return found.reshape(*volumes.shape[:-3], *operator.views.shape)
