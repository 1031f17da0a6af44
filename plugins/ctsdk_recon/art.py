"""The algebraic reconstruction technique, one view at a time."""

import math
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.iterative import Iterations, Iterative, IterativeOptions, Nonnegative, Starved
from ctsdk_recon.order import spread_order


class ArtOptions(IterativeOptions):
    iterations: Iterations = 3
    relaxation: float | None = Field(
        None,
        gt=0,
        lt=2,
        description="The share of a view's correction that is applied. Default: min(1.25, 10 / sqrt(views)), tapered.",
    )
    starved: Starved = 100
    nonnegative: Nonnegative = True


class Art(Iterative):
    """For each view, x += relaxation * spread(weight * (p - A x) / ray length)."""

    name = "art"
    variants: ClassVar = {
        "inconsistent": {"relaxation": 0.08, "iterations": 2},  # only small steps average the views
        "linear": {"nonnegative": False, "soften": False, "starved": 0},
    }
    options: ArtOptions

    def steps(self, views: int) -> float:
        return self.options.iterations * views * self._relaxation(views)

    def _relaxation(self, views: int) -> float:
        """Few views need long steps. Many converge anyway, and shorter steps average their noise."""
        return self.options.relaxation or min(1.25, 10 / math.sqrt(views))

    def iterate(self, scan: ctsdk.Scan, operator: ctsdk.Operator, volume: torch.Tensor) -> torch.Tensor:
        grid, views, device = operator.grid, operator.views, operator.device
        windows = rays.voxel_windows(operator)
        estimate = torch.empty((1, *views.detector_shape), device=device)
        relaxation, minimum = self._relaxation(len(views)), 0 if self.options.nonnegative else -np.inf
        order = np.tile(spread_order(views.directions(grid.center)), self.options.iterations)

        # Where rays disagree, as behind a second material, full steps would leave the last views' imprint.
        progress = (np.arange(len(order)) + 0.5) / len(order)
        shares = np.ones(len(order)) if self.options.relaxation else np.interp(progress, (0.6, 1), (1.15, 0.3))

        def prepared(view: int) -> tuple[ctsdk.Operator, torch.Tensor, torch.Tensor]:
            single, (measured, weights) = operator[view], rays.read(scan, [view], device)
            return (
                single,
                measured,
                relaxation * rays.statistical_weight(weights, self.options.starved) / rays.ray_lengths(single),
            )

        read = rays.kept(prepared, scan)
        with ctsdk.torch_threads(1):
            for view, share in zip(ctsdk.track(order.tolist(), "Reconstructing"), shares.tolist(), strict=True):
                single, measured, gain = read(view)
                update = (measured - single.forward(volume, out=estimate)).mul_(gain).mul_(share)
                single.spread(rays.averaged(update, windows[view, None]), out=volume, minimum=minimum)
        return volume
