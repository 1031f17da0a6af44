"""From scores to exactly k views, in a way that gradients can pass."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq, isotonic_regression
from scipy.special import expit


class _Projection(torch.autograd.Function):
    """The nearest point in the convex hull of all permutations of 1..n (Blondel et al. 2020)."""

    @staticmethod
    def forward(ctx: Any, point: torch.Tensor) -> torch.Tensor:
        values = point.detach().cpu().double().numpy()
        order = np.argsort(-values, kind="stable")
        fit = isotonic_regression(values[order] - np.arange(len(values), 0, -1), increasing=False)
        place = np.argsort(order)
        ctx.blocks = np.repeat(np.arange(len(fit.blocks) - 1), np.diff(fit.blocks))[place]
        return torch.as_tensor(values - fit.x[place]).to(point)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        # Within a block of the isotonic fit the result is the input less its mean, plus a constant.
        values = gradient.cpu().double().numpy()
        means = np.bincount(ctx.blocks, values) / np.bincount(ctx.blocks)
        return torch.as_tensor(values - means[ctx.blocks]).to(gradient)


def soft_rank(scores: torch.Tensor, softness: float) -> torch.Tensor:
    """Ranks from 1 for the highest score. Scores closer than `softness` share ranks, and only they get a gradient."""
    return _Projection.apply(-scores / softness)


def best(scores: torch.Tensor, k: int) -> torch.Tensor:
    """The indices of the k highest scores; of equal ones, the first. Soft ranks keep this order."""
    return torch.argsort(scores, descending=True, stable=True)[:k]


def choose(scores: torch.Tensor, k: int, softness: float) -> torch.Tensor:
    """Ones for the k best views and zeros for the rest, with the soft rank's gradient passed straight through."""
    chosen = torch.zeros_like(scores).index_fill_(0, best(scores, k), 1)
    # The threshold falls as the rank rises, so the identity that stands in for it has a minus sign.
    smooth = -soft_rank(scores, softness) / len(scores)
    return chosen + (smooth - smooth.detach())


def chances(scores: torch.Tensor, k: int, temperature: float) -> torch.Tensor:
    """Weights between 0 and 1 that sum to k, and that become the hard choice as the scores move apart."""
    logits = scores / temperature
    values = logits.detach().cpu().double().numpy()
    threshold = brentq(lambda cut: expit(values - cut).sum() - k, values.min() - 40, values.max() + 40)
    # One Newton step changes nothing, but carries how the threshold follows the scores.
    weights = torch.sigmoid(logits - threshold)
    slope = (weights * (1 - weights)).sum().detach().clamp(min=1e-6)
    return torch.sigmoid(logits - threshold - (weights.sum() - weights.sum().detach()) / slope)
