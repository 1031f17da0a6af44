"""Optimisers and learning-rate schedules."""

import math
from collections import defaultdict
from typing import Any, cast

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
            # Weights of one shape go together, since a GPU spends longer on starting small products than on them.
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                self._update(weights, group)

    def _update(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta, gradients = [self.state[w]["momentum"] for w in weights], [cast(Tensor, w.grad) for w in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        ahead = torch._foreach_lerp(gradients, momenta, group["momentum"])
        updates = torch.stack([update.movedim(1, -1) for update in ahead])
        matrices = _orthogonalised(updates.flatten(2)).to(updates.dtype)
        # Scaled to the size of Adam's updates, so that the two can share a learning rate.
        size = 0.2 * math.sqrt(max(matrices.shape[1:]))
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, list(matrices.reshape(updates.shape).movedim(-1, 2)), alpha=-group["lr"] * size)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that take every singular value near 1, in the training's own precision."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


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
