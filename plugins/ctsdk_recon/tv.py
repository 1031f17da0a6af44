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
from ctsdk_recon.variation import NONE, Descent, Penalty

PENALTY = 0.35  # of the noise's pull on a voxel; at half of it noise comes through, at twice small pores fade
SLICE_PENALTY = 1.1  # in a single slice a speck of noise has less surface, and no neighbours above and below
BALANCE = 3.5  # between the steps of rays and voxels; it sets the speed of convergence, not its end
HOLD = 200  # how firmly a guess is held where views are missing, as a multiple of the penalty's pull
SUBSETS = 8


class TvOptions(IterativeOptions):
    iterations: Iterations = 15
    strength: float = Field(
        default=1,
        ge=1e-6,
        le=1e6,
        description="Of the penalty, as a multiple of what the noise and the views call for.",
    )
    outside: float = Field(
        default=1, ge=1e-6, le=1, description="The share of the penalty in voxels that some views miss."
    )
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

    def _solve(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, start: torch.Tensor | None, reference: torch.Tensor | None
    ) -> torch.Tensor:
        rays.require_memory(self, operator, 1)
        return Solver(scan, operator, self.options, start, reference).run(self.options.iterations)


class Solver:
    """The state of a solution, which can be taken further. Variation is that of the difference from `reference`."""

    @torch.no_grad()
    def __init__(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, options: TvOptions, start: torch.Tensor | None = None,
        reference: torch.Tensor | None = None,
    ) -> None:  # fmt: skip
        grid, views, device = operator.grid, operator.views, operator.device
        # Noise is measured before it is blurred. A prior's projections suit the grid already.
        raw, scan = scan, resolution_matched(scan, grid) if options.soften and reference is None else scan
        self.volume = Art(iterations=1, nonnegative=options.nonnegative).reconstruct(scan, operator, start)
        self.pull = 0.0  # of one view's noise on a voxel; 0 if there is nothing to solve
        if not (attenuation := rays.magnitude(self.volume)):
            return
        noise = Noise.for_volume(raw, operator, attenuation)
        self.pull = pull = math.sqrt(noise.typical) * rays.pixel_in_voxels(operator)
        share = PENALTY if min(grid.shape) > 1 else SLICE_PENALTY
        balance = BALANCE * pull * math.sqrt(options.strength) / attenuation
        step = 1 / (balance * len(views))
        strength = step * options.strength * share * pull * math.sqrt(len(views))
        penalty = Penalty(strength, 0 if options.nonnegative else -np.inf, _host(reference), NONE, NONE, NONE)
        if options.outside < 1:
            penalty = penalty._replace(shares=_host(torch.where(_missed(operator) < 0.1, 1.0, options.outside)))
        if start is not None and reference is None:
            # What the views leave open the penalty would slowly flatten, and the values inside would sink with it.
            firmness = min(HOLD * options.outside * strength / attenuation / max(grid.shape), 1)
            penalty = penalty._replace(anchor=_host(start), hold=_host(_missed(operator).mul_(firmness)))

        def prepared(batch: tuple[int, ...]) -> tuple[ctsdk.Operator, torch.Tensor, torch.Tensor, torch.Tensor]:
            some, (measured, weights) = operator[list(batch)], rays.read(scan, batch, device)
            weights, steps = noise.weights(measured, weights), balance / rays.ray_lengths(some)
            return some, measured, steps, weights / (weights + steps)

        self._read, self._random = rays.kept(prepared, scan), np.random.default_rng(0)
        self._subsets, self._windows = _subsets(views.directions(grid.center)), rays.voxel_windows(operator)
        self._duals, self._change = torch.zeros(views.shape, device=device), rays.first_volume(operator, None)
        self._descend, self._scan = Descent(grid, step, penalty), raw

    @torch.no_grad()
    def run(self, iterations: int) -> torch.Tensor:
        if not self.pull:
            return self.volume
        volume, duals, change = self.volume, self._duals, self._change
        visits = np.concatenate([self._random.permutation(len(self._subsets)) for _ in range(iterations)])
        with ctsdk.torch_threads(1):
            for subset in ctsdk.track([self._subsets[index] for index in visits], "Reconstructing"):
                for batch in rays.batches(subset, self._scan.views.detector_shape):
                    (some, measured, steps, damping), old = self._read(batch), duals[list(batch)]
                    new = some.forward(volume).sub_(measured).mul_(steps).add_(old).mul_(damping)
                    duals[list(batch)] = new
                    some.spread(rays.averaged(new.sub_(old), self._windows[list(batch)]), out=change)
                self._descend(volume, change, len(duals) / len(subset))
        return volume

    def misfit(self, volume: torch.Tensor) -> float:
        """The weighted squares by which a volume's projections miss the scan, up to a factor.

        The scan has half the blur of resolution matching: all of it would favour soft volumes, and none ringing ones.
        """
        total = 0.0
        for subset in self._subsets if self.pull else []:
            for batch in rays.batches(subset, self._scan.views.detector_shape):
                some, matched, _, weights = self._read(batch)
                measured = rays.read(self._scan, batch, some.device)[0].lerp_(matched, 0.5)
                total += float(some.forward(volume).sub_(measured).mul_(weights).square_().sum())
        return total

    def penalise(self, shares: torch.Tensor, reference: torch.Tensor | None = None) -> None:
        """From now on, scale the penalty voxel by voxel. With a `reference`, go on from that volume."""
        if self.pull:
            self._descend.penalty = self._descend.penalty._replace(shares=_host(shares), reference=_host(reference))
            if reference is not None:
                self.volume.copy_(reference)


def _host(volume: torch.Tensor | None) -> np.ndarray:
    return NONE if volume is None else np.ascontiguousarray(volume.detach().cpu().numpy(), np.float32)


def _subsets(directions: np.ndarray) -> list[list[int]]:
    """Each spread over all directions."""
    count = min(SUBSETS, len(directions))
    return [sorted(subset.tolist()) for subset in np.array_split(spread_order(directions), count)]


def _missed(operator: ctsdk.Operator) -> torch.Tensor:
    """The share of the views that miss each voxel, beyond those that miss the one that is seen best."""
    some = operator[spread_order(operator.views.directions(operator.grid.center))[:40]]
    seen = some.spread(torch.ones(some.views.shape, device=some.device))
    return seen.div_(-seen.max().clamp(min=1)).add_(1)
