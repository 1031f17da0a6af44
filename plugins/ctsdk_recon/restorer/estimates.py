"""The three regularised solutions that `mbir` merges. Each minimises

    Σ (p - A x)² / variance + λ Σ w |∇(x - r)|

`plain` is tv's, with w = 1 and r = 0. Its edges are too faint, as the penalty grows with their height. `sharp` has
w = 1 / (ε + |∇x|) from the solution before, which approaches a penalty on log(ε + |∇x|) (Candès, Wakin and Boyd, 2008).
Its edges are steps, even where the true ones are soft. So `fitted` takes a blurred `sharp` as r, and adds what the scan
still asks for.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.resolution import MODEL_BLUR, edge_blur
from ctsdk_recon.tv import Solver, TvOptions

REWEIGHTINGS = 4
PLAIN = 2.5  # times the iterations of each later stage
LONGEST_STAGE = 6  # iterations; more would fit the noise at edges, whose penalty is low, so they go to `plain`
CHECK, TOLERANCE = 5, 0.1  # iterations, and the share by which they must lower the squared misfit
FLAT, WEIGHT = 0.25, 0.45  # ε and the numerator of w, in slopes of a typical edge
EDGE_BLUR, SLOPE_BLUR = 0.7, 1.5  # voxels


@dataclass(frozen=True)
class Estimates:
    """`facts` about the scan are near 0 in a typical one. The views surround the axis `upright`."""

    volumes: tuple[Tensor, ...]  # fitted, sharp and plain
    level: float
    facts: tuple[float, ...]
    upright: int


def estimates(scan: ctsdk.Scan, operator: ctsdk.Operator, iterations: int, guess: Tensor | None = None) -> Estimates:
    solver = Solver(scan, operator, TvOptions(), guess)
    grid, stage = operator.grid, min(max(round(iterations / (PLAIN + REWEIGHTINGS + 1)), 1), LONGEST_STAGE)
    plain = _settled(solver, max(iterations - (REWEIGHTINGS + 1) * stage, 1)).clone()
    for _ in range(REWEIGHTINGS):
        solver.penalise(_weights(solver.volume, grid))
        solver.run(stage)
    sharp, soft = solver.volume.clone(), _blurred(solver.volume, EDGE_BLUR, grid)
    solver.penalise(_weights(soft, grid), soft)
    fitted, level = solver.run(stage), rays.magnitude(plain) or 1.0

    upright = int(np.square(operator.views.directions(grid.center)).sum(axis=0)[::-1].argmin())
    count, width = len(scan), math.sqrt(grid.size / grid.shape[upright])
    noise = solver.pull / (level * min(grid.voxel_size))  # in voxels of material
    # No further out than the training went.
    facts = np.log([count / 25, 6 * count / width, noise / 0.7 + 1e-9]).clip([-1.2, -1.2, -1.5], [1.8, 2, 2.2])
    softness = min(edge_blur(scan, grid, less_noise=True) / MODEL_BLUR, 2) - 1
    # How well the scan bears blurred and sharpened edges tells which kind the object has.
    fits = np.log([solver.misfit(volume) + 1e-30 for volume in (plain, soft, sharp)])
    borne = np.arcsinh(5 * (fits[1:] - fits[0])).clip(-2, 3)
    return Estimates((fitted, sharp, plain), level, (*facts.tolist(), softness, *borne.tolist()), upright)


def _settled(solver: Solver, most: int) -> Tensor:
    """Beyond tv's own iterations it goes on only while the misfit falls. After that it would fit the model's errors."""
    usual = TvOptions().iterations
    if most <= usual:
        return solver.run(most)
    before = solver.misfit(solver.run(usual - CHECK))
    for done in range(usual - CHECK, most, CHECK):
        if (now := solver.misfit(solver.run(min(CHECK, most - done)))) >= (1 - TOLERANCE) * before:
            break
        before = now
    return solver.volume


def _weights(volume: Tensor, grid: ctsdk.Grid) -> Tensor:
    squares = torch.zeros_like(volume)
    for axis, size in enumerate(grid.voxel_size):
        if (inner := volume.shape[axis] - 2) > 0:
            steps = volume.narrow(axis, 2, inner) - volume.narrow(axis, 0, inner)
            squares.narrow(axis, 1, inner).addcmul_(steps, steps, value=size**-2)
    slopes = _blurred(squares.sqrt_(), SLOPE_BLUR, grid)
    return slopes.div_(rays.magnitude(slopes) or 1).add_(FLAT).reciprocal_().mul_(WEIGHT)


def _blurred(volume: Tensor, voxels: float, grid: ctsdk.Grid) -> Tensor:
    reach = math.ceil(3 * voxels)
    offsets = np.outer(grid.voxel_size, np.arange(-reach, reach + 1)) / min(grid.voxel_size)
    taps = np.exp(-0.5 * (offsets / voxels) ** 2)
    return ctsdk.convolved(volume, list(taps / taps.sum(axis=1, keepdims=True)))
