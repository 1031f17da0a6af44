"""Torch's view of a linear operator."""

from collections.abc import Callable
from typing import Any

import torch

Map = Callable[[torch.Tensor], torch.Tensor]


class Linear(torch.autograd.Function):
    """The gradient of a linear map is its transpose, which is differentiable in turn."""

    @staticmethod
    def forward(ctx: Any, data: torch.Tensor, function: Map, transpose: Map) -> torch.Tensor:
        ctx.transpose = transpose
        return function(data.detach())

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return ctx.transpose(gradient), None, None
