"""Optimisers and learning-rate schedules."""

import math
from typing import Any

import torch
from torch import nn

import ctsdk
from ctsdk_xray2ct.settings import Optimization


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
        f"{name}-matrices": ctsdk.training.Muon(matrices, rate, decay),
    }


def rate(settings: Optimization, step: int, steps: int) -> float:
    """The factor on the learning rate at a step."""
    if settings.schedule == "constant":
        return 1.0
    warm = min(1.0, (step + 1) / max(1.0, settings.warmup * steps))
    done = step / steps
    return warm * (1 - done if settings.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2)
