"""Count-weighted least squares with a penalty on the total variation.

The solver is the stochastic primal-dual hybrid gradient method (Chambolle, Ehrhardt, Richtárik and Schönlieb, 2018).
Weights only enter its dual step, so their wide range does not slow it down.
"""

import math
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.art import Art
from ctsdk_recon.iterative import Iterations, IterativeOptions, Nonnegative
from ctsdk_recon.noise import Noise
from ctsdk_recon.order import spread_order
from ctsdk_recon.resolution import resolution_matched
from ctsdk_recon.variation import Smoother

MODEL_ERROR = 0.1  # voxels of material by which the projections of a perfect volume are off
PENALTY = 0.35  # of the noise's pull on a voxel; at half of it noise comes through, at twice small pores fade
SLICE_PENALTY = 1.1  # in a single slice a speck of noise has less surface, and no neighbours above and below
BALANCE = 3.5  # between the steps of rays and voxels; it sets the speed of convergence, not its end
HOLD = 200  # how firmly a guess is held where views are missing, as a multiple of the penalty's pull
SUBSETS = 8


class TvOptions(IterativeOptions):
    iterations: Iterations = 15
    strength: float = Field(
        1, ge=1e-6, le=1e6, description="Of the penalty, as a multiple of what the noise and the views call for."
    )
    outside: float = Field(1, ge=1e-6, le=1, description="The share of the penalty in voxels that some views miss.")
    nonnegative: Nonnegative = True


class Tv(ctsdk.Reconstructor):
    """Minimises the sum of (p - A x)² / variance, plus a multiple of the total variation."""

    name = "tv"
    volumes = 8
    variants: ClassVar = {"truncated": {"iterations": 10, "strength": 30, "outside": 0.01, "soften": False}}
    options: TvOptions

    def reconstruct(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, start: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self._solve(scan, operator, start, start)

    def refine(self, scan: ctsdk.Scan, operator: ctsdk.Operator, guess: torch.Tensor) -> torch.Tensor:
        return self._solve(scan, operator, guess, None)

    @torch.no_grad()
    def _solve(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, start: torch.Tensor | None, reference: torch.Tensor | None
    ) -> torch.Tensor:
        grid, views, device = operator.grid, operator.views, operator.device
        rays.require_memory(self, operator, 1)
        # Noise is measured before it is blurred. A prior's projections suit the grid already.
        raw, scan = scan, resolution_matched(scan, grid) if self.options.soften and reference is None else scan
        volume = Art(iterations=1, nonnegative=self.options.nonnegative).reconstruct(scan, operator, start)
        if not (attenuation := rays.magnitude(volume)):
            return volume
        voxel = min(grid.voxel_size)
        pixel = rays.pixel_in_voxels(operator)
        noise = Noise.of(raw, (MODEL_ERROR * attenuation * voxel / min(pixel, 1)) ** 2)
        pull = math.sqrt(noise.typical) * pixel  # of one view's noise on a voxel
        share = PENALTY if min(grid.shape) > 1 else SLICE_PENALTY
        penalty = self.options.strength * share * pull * math.sqrt(len(views))
        balance = BALANCE * pull * math.sqrt(self.options.strength) / attenuation
        step = 1 / (balance * len(views))

        subsets = _subsets(views.directions(grid.center))
        shares = None if (outside := self.options.outside) == 1 else torch.where(_missed(operator) < 0.1, 1.0, outside)
        # What the views leave open the penalty would slowly flatten, and the values inside would sink with it.
        firmness = min(HOLD * outside * step * penalty / attenuation / max(grid.shape), 1)
        hold = _missed(operator).mul_(firmness) if start is not None and reference is None else None
        windows, smooth = rays.voxel_windows(operator), Smoother(grid, device, step * penalty, shares, reference)
        duals = torch.zeros(views.shape, device=device)
        gradient, change = torch.zeros_like(volume), torch.empty_like(volume)

        def prepared(batch: tuple[int, ...]) -> tuple[ctsdk.Operator, torch.Tensor, torch.Tensor, torch.Tensor]:
            some, (measured, weights) = operator[list(batch)], rays.read(scan, batch, device)
            weights, steps = noise.weights(measured, weights), balance / rays.ray_lengths(some)
            return some, measured, steps, weights / (weights + steps)

        read, random = rays.kept(prepared, scan), np.random.default_rng(0)
        visits = np.concatenate([random.permutation(len(subsets)) for _ in range(self.options.iterations)])
        for subset in ctsdk.track([subsets[index] for index in visits], "Reconstructing"):
            change.zero_()
            with ctsdk.torch_threads(1):
                for batch in rays.batches(subset, views.detector_shape):
                    (some, measured, steps, damping), old = read(batch), duals[list(batch)]
                    duals[list(batch)] = new = some.forward(volume).sub_(measured).mul_(steps).add_(old).mul_(damping)
                    some.spread(rays.averaged(new.sub_(old), windows[list(batch)]), out=change)
            volume.sub_(gradient.add_(change), alpha=step).sub_(change, alpha=step * len(views) / len(subset))
            if hold is not None and start is not None:
                volume.lerp_(start, hold)
            smooth(volume)
            if self.options.nonnegative:
                volume.clamp_(min=0)
        return volume


def _subsets(directions: np.ndarray) -> list[list[int]]:
    """Each spread over all directions."""
    count = min(SUBSETS, len(directions))
    return [sorted(subset.tolist()) for subset in np.array_split(spread_order(directions), count)]


def _missed(operator: ctsdk.Operator) -> torch.Tensor:
    """The share of the views that miss each voxel, beyond those that miss the one that is seen best."""
    some = operator[spread_order(operator.views.directions(operator.grid.center))[:40]]
    seen = some.spread(torch.ones(some.views.shape, device=some.device))
    return seen.div_(-seen.max().clamp(min=1)).add_(1)
