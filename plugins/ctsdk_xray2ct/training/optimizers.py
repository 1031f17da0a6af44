"""Optimisers and learning-rate schedules."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ctsdk_xray2ct.settings import Optimization


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al. 2024); torch's own takes no convolutions."""

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                update = weight.grad.lerp(momentum, group["momentum"]).movedim(1, -1)
                matrix = _orthogonalised(update.flatten(1))
                # Scaled to the size of Adam's updates, so that the two can share a learning rate.
                size = 0.2 * math.sqrt(max(matrix.shape))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(matrix.reshape(update.shape).movedim(-1, 1), alpha=-group["lr"] * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that take every singular value near 1, in the training's own precision."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


def optimizers(module: nn.Module, settings: Optimization, name: str) -> dict[str, torch.optim.Optimizer]:
    """The optimisers of a module's trainable weights, under names that start with `name`."""
    layers = [m for m in module.modules() if isinstance(m, nn.Linear | nn.Conv2d | nn.Conv3d)]
    # Only matrices decay, and Muon suits only those with many inputs and outputs.
    matrices: list[Any] = [m.weight for m in layers if m.weight.requires_grad and min(m.weight.shape[:2]) > 8]
    taken = {id(weight) for weight in matrices}
    rest = [p for p in module.parameters() if p.requires_grad and id(p) not in taken]
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "adam":
        return {name: torch.optim.Adam(matrices + rest, rate)}
    if settings.optimizer == "adamw" or not matrices:
        groups = [{"params": matrices, "weight_decay": decay}, {"params": rest, "weight_decay": 0.0}]
        return {name: torch.optim.AdamW(groups, rate, betas=(0.9, 0.95))}
    return {
        name: torch.optim.AdamW(rest, rate / 2, betas=(0.9, 0.99), weight_decay=0, fused=True),
        f"{name}-matrices": Muon(matrices, rate, decay),
    }


def rate(settings: Optimization, step: int, steps: int) -> float:
    """The factor on the learning rate at a step."""
    if settings.schedule == "constant":
        return 1.0
    warm = min(1.0, (step + 1) / max(1.0, settings.warmup * steps))
    done = step / steps
    return warm * (1 - done if settings.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2)
