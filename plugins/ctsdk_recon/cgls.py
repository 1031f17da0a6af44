"""Conjugate gradients on the least-squares problem.

Each direction is made conjugate to the last by comparing their projections, and each step is the one that leaves the
least residual. With an exact adjoint that is the usual recurrence, but this form needs none: the residual cannot grow,
whatever the back projection. So gradients come from `spread`, which has no ripple and no gaps between large pixels.
"""

import math

import torch

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.iterative import Iterations, Iterative, IterativeOptions, Starved


class CglsOptions(IterativeOptions):
    iterations: Iterations = 30
    starved: Starved = 100


class Cgls(Iterative):
    """Minimises the sum of weight * (p - A x)² by conjugate gradients."""

    name = "cgls"
    most_matching = 1.25  # least squares ring the most
    volumes = 3
    options: CglsOptions

    def steps(self, views: int) -> float:
        return self.options.iterations**2 / 2

    def iterate(self, scan: ctsdk.Scan, operator: ctsdk.Operator, volume: torch.Tensor) -> torch.Tensor:
        rays.require_memory(self, operator, 4)
        gradient, direction = torch.zeros_like(volume), torch.zeros_like(volume)
        # `shadow` is the projection of `direction`. It and the residual are scaled by the root of the weights.
        residual, root, shadow, scratch = torch.zeros(4, *operator.views.shape, device=operator.device)
        for view in range(len(scan)):
            measured, weights = rays.read(scan, [view], operator.device)
            residual[view], root[view] = measured[0], rays.statistical_weight(weights[0], self.options.starved).sqrt_()
        if volume.any():
            residual -= operator.forward(volume, out=scratch)
        residual *= root
        windows, length = rays.voxel_windows(operator), math.inf
        for _ in ctsdk.track(range(self.options.iterations), "Reconstructing"):
            weighted = rays.averaged(torch.mul(residual, root, out=scratch), windows)
            operator.spread(weighted, out=gradient.zero_(), falloff=True)
            if not (largest := float(torch.linalg.vector_norm(gradient, math.inf))):
                break
            fresh = operator.forward(gradient.div_(largest), out=scratch).mul_(root)
            kept = -_dot(fresh, shadow) / length
            torch.add(gradient, direction, alpha=kept, out=direction)
            torch.add(fresh, shadow, alpha=kept, out=shadow)
            if not (length := _dot(shadow, shadow)):
                break
            step = _dot(residual, shadow) / length
            volume.add_(direction, alpha=step)
            residual.sub_(shadow, alpha=step)
        return volume


def _dot(a: torch.Tensor, b: torch.Tensor) -> float:
    """View by view, which takes no memory and rounds less."""
    return float(torch.stack([(x * y).sum() for x, y in zip(a, b, strict=True)]).sum())
