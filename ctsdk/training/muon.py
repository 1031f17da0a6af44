"""An optimiser that trains small networks in far fewer steps than Adam."""

import math
from collections import defaultdict
from typing import Any, cast

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al. 2024); torch's own takes no convolutions.

    Args:
        parameters: The weights of linear and convolutional layers.
        lr: The learning rate, on the scale of Adam's.
        weight_decay: The share of a weight that is lost in a step, per unit of `lr`.

    >>> import torch
    >>> layer = torch.nn.Conv2d(16, 16, 3)
    >>> optimizer = ctsdk.training.Muon([layer.weight], lr=1e-3, weight_decay=0)
    >>> optimizer.step()
    """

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
