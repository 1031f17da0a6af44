"""The simultaneous iterative reconstruction technique: all views at once."""

import math

import torch
from pydantic import Field

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.iterative import Iterations, Iterative, IterativeOptions, Nonnegative, Starved

RELAXATION = 1.2  # with momentum, 4/3 would diverge
DAMPING = 8  # of the momentum; at the usual 2, edges ring


class SirtOptions(IterativeOptions):
    iterations: Iterations = 50
    momentum: bool = Field(True, description="Nesterov's: n iterations do the work of about n²/20 plain ones.")
    starved: Starved = 100
    nonnegative: Nonnegative = True


class Sirt(Iterative):
    """x += 1.2 * spread(weight * (p - A x) / ray length) / spread(weight), with momentum."""

    name = "sirt"
    volumes = 4
    options: SirtOptions

    def steps(self, views: int) -> float:
        count = self.options.iterations
        return RELAXATION * count * (1 + self.options.momentum * count / (2 * DAMPING + 4))

    def iterate(self, scan: ctsdk.Scan, operator: ctsdk.Operator, volume: torch.Tensor) -> torch.Tensor:
        ahead, update, seen = volume, torch.zeros_like(volume), torch.zeros_like(volume)
        windows = rays.voxel_windows(operator)
        batches = rays.batches(range(len(scan)), scan.views.detector_shape)

        def prepared(views: tuple[int, ...]) -> tuple[ctsdk.Operator, torch.Tensor, torch.Tensor]:
            some, (measured, weights) = operator[list(views)], rays.read(scan, views, operator.device)
            statistical = rays.statistical_weight(weights, self.options.starved)
            if ahead is volume:  # in the first iteration
                some.spread(rays.averaged(statistical.clone(), windows[list(views)]), out=seen)
            return some, measured, statistical.div_(rays.ray_lengths(some))

        read, misfit, last_misfit, run = rays.kept(prepared, scan), 0.0, math.inf, 0
        for views in ctsdk.track(batches * self.options.iterations, "Reconstructing"):
            with ctsdk.torch_threads(1):
                some, measured, gain = read(views)
                residual = measured - some.forward(ahead)
                weighted = residual * gain
                misfit += float(residual.mul_(weighted).sum())
                some.spread(rays.averaged(weighted, windows[list(views)]), out=update)
            if views is batches[-1]:
                if ahead is volume:
                    seen = seen.clamp_(min=0.1).bfloat16()  # half the memory; it only scales the steps
                    ahead = volume.clone()
                for slab, change, count in zip(*(data.split(16) for data in (ahead, update, seen)), strict=True):
                    slab.addcdiv_(change, count.float(), value=RELAXATION)
                if self.options.nonnegative:
                    ahead.clamp_(min=0)
                # Momentum starts again when it has overshot, as it would without end on an inexact adjoint.
                run = run + 1 if misfit < last_misfit and self.options.momentum else 1
                volume, ahead = ahead, volume.lerp_(ahead, 1 + (run - 1) / (run + DAMPING))
                update.zero_()
                misfit, last_misfit = 0.0, misfit
        return volume
