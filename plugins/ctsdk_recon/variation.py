"""The volume's side of tv's steps: down the gradient of the data term, then towards less total variation.

The second is one step of Chambolle's projection method (2004) towards argmin |x - v|² / 2 + strength TV(x - reference).
Its dual variable, the flows, is kept between steps, so one is enough while v changes slowly. All of it is done in one
pass over memory, which is what takes the time. Volumes on a GPU come to the CPU for it.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import float32

import ctsdk

NONE = np.empty((0, 0, 0), float32)
SHARE = 2**18  # voxels, for a thread

_kernel: Any = ctsdk.jit(nogil=True, error_model="numpy", fastmath={"contract", "nsz", "nnan"}, _nrt=False)


class Penalty(NamedTuple):
    """The volumes may be NONE."""

    strength: float
    floor: float  # for the values
    reference: np.ndarray
    shares: np.ndarray  # of the strength
    anchor: np.ndarray
    hold: np.ndarray  # the share of the way to `anchor` that a voxel goes in each step


class Descent:
    def __init__(self, grid: ctsdk.Grid, step: float, penalty: Penalty) -> None:
        self.penalty, self._step = penalty, step
        self._slopes = min(grid.voxel_size) / np.array(grid.voxel_size) * np.greater(grid.shape, 1)
        self._gradient, self._flows = np.zeros(grid.shape, float32), np.zeros((3, *grid.shape), float32)
        shares = min(max(grid.size // SHARE, 1), 8, grid.shape[0])
        self._spans = list(pairwise(np.linspace(0, grid.shape[0], shares + 1).astype(int).tolist()))

    def __call__(self, volume: torch.Tensor, change: torch.Tensor, ahead: float) -> None:
        """Add `change` to the gradient, and step `volume` down that plus `ahead` times `change`. `change` is zeroed."""
        values, changes = volume.cpu().numpy(), change.cpu().numpy()
        gains = self._slopes * self.penalty.strength
        rates = self._slopes / (4 * max(np.square(self._slopes).sum(), 1) * self.penalty.strength)
        steps = np.array([gains, rates, [self._step, self._step * ahead, self.penalty.floor]], float32)

        def sweep(span: tuple[int, int], stage: int = 1) -> None:
            _sweep(values, changes, self._gradient, self._flows, steps, *self.penalty[2:], *span, stage)

        # A share's first slice borders on another's, so it is begun before all others and finished after them.
        for span in self._spans:
            sweep(span, 0)
        list((ctsdk.in_threads if len(self._spans) > 1 else map)(sweep, self._spans))
        for span in self._spans:
            sweep(span, 2)
        if volume.device.type != "cpu":
            volume.copy_(torch.from_numpy(values))
            change.zero_()


@_kernel
def _sweep(
    values: np.ndarray, changes: np.ndarray, gradient: np.ndarray, flows: np.ndarray, steps: np.ndarray,
    reference: np.ndarray, shares: np.ndarray, anchor: np.ndarray, hold: np.ndarray, first: int, last: int, stage: int,
) -> None:  # fmt: skip
    """Each slice is descended one slice before its flows are stepped. In between, `changes` holds what they smooth."""
    _, ny, nx = values.shape
    step, further, floor = steps[2, 0], steps[2, 1], steps[2, 2]
    for z in range(first, last if stage == 1 else first + 1):
        if z + stage < last and stage < 2:
            n = z + stage
            for y in range(ny):
                line, change, slope = values[n, y], changes[n, y], gradient[n, y]
                for x in range(nx):
                    slope[x] += change[x]
                    line[x] -= step * slope[x] + further * change[x]
                for x in range(nx if len(hold) else 0):
                    line[x] += hold[n, y, x] * (anchor[n, y, x] - line[x])
                for x in range(nx):
                    change[x] = line[x]
                for x in range(nx if len(reference) else 0):
                    change[x] -= reference[n, y, x]
                _add_divergence(flows, steps, n, y, change)
        for y in range(ny if stage == 1 else 0):
            _step_flows(changes, flows, steps, shares, z, y)
        for y in range(ny if stage == 2 or z > first else 0):
            line, change = values[z, y], changes[z, y]
            _add_divergence(flows, steps, z, y, line)
            for x in range(nx):
                line[x], change[x] = max(line[x], floor), 0


@_kernel
def _add_divergence(flows: np.ndarray, steps: np.ndarray, z: int, y: int, line: np.ndarray) -> None:
    up, back, right = flows[0, z, y], flows[1, z, y], flows[2, z, y]
    below, before = flows[0, max(z - 1, 0), y], flows[1, z, max(y - 1, 0)]
    along_z, along_y, along_x = steps[0, 0], steps[0, 1], steps[0, 2]
    from_z, from_y = along_z * float32(z > 0), along_y * float32(y > 0)
    for x in range(len(line)):
        line[x] += along_z * up[x] - from_z * below[x] + along_y * back[x] - from_y * before[x] + along_x * right[x]
    for x in range(len(line) - 1):
        line[x + 1] -= along_x * right[x]


@_kernel
def _step_flows(smooth: np.ndarray, flows: np.ndarray, steps: np.ndarray, shares: np.ndarray, z: int, y: int) -> None:
    nz, ny, nx = smooth.shape
    here, above, behind = smooth[z, y], smooth[min(z + 1, nz - 1), y], smooth[z, min(y + 1, ny - 1)]
    up, back, right = flows[0, z, y], flows[1, z, y], flows[2, z, y]
    along_z, along_y, along_x = steps[1, 0], steps[1, 1], steps[1, 2]
    for x in range(nx - 1):
        right[x] += along_x * (here[x + 1] - here[x])
    for x in range(nx):
        up[x] += along_z * (above[x] - here[x])
    for x in range(nx):
        back[x] += along_y * (behind[x] - here[x])
    limits, limited = (shares[z, y], True) if len(shares) else (here, False)
    for x in range(nx):
        limit = limits[x] if limited else float32(1)
        scale = limit / max(np.sqrt(up[x] * up[x] + back[x] * back[x] + right[x] * right[x]), limit)
        up[x], back[x], right[x] = up[x] * scale, back[x] * scale, right[x] * scale
