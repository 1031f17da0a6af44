"""A 3D U-Net that makes one better volume of three estimates.

Tensors are (z, y, x, channel), and z is the axis that the views surround.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ctsdk

CELL = (4, 8, 8)  # voxels in a cell of the coarsest level
INPUTS, FACTS = 26, 6
FINE, MIDDLE, COARSE = 32, 64, 96  # channels
CUBE, SQUARE = (2, 2, 2), (1, 2, 2)  # streaks lie across z, so the coarsest level looks only along slices


def _folded(x: Tensor, cell: tuple[int, int, int]) -> Tensor:
    """Each cell's voxels as channels."""
    sizes = [part for size, step in zip(x.shape, cell, strict=False) for part in (size // step, step)]
    return x.reshape(*sizes, -1).permute(0, 2, 4, 1, 3, 5, 6).flatten(3)


def _unfolded(x: Tensor, cell: tuple[int, int, int]) -> Tensor:
    sizes = [size * step for size, step in zip(x.shape, cell, strict=False)]
    return x.reshape(*x.shape[:3], *cell, -1).permute(0, 3, 1, 4, 2, 5, 6).reshape(*sizes, -1)


class _Conv(nn.Conv3d):
    """The facts about the scan scale each output channel, through the weights, which costs no pass over the volume."""

    def __init__(self, inputs: int, outputs: int, depth: int = 3, start: float = 1) -> None:
        super().__init__(inputs, outputs, (depth, 3, 3), bias=False)
        nn.init.normal_(self.weight, std=start * math.sqrt(2 / self.weight[0].numel()))
        self.gains = nn.Parameter(torch.zeros(outputs, FACTS))

    def forward(self, x: Tensor, facts: Tensor) -> Tensor:  # type: ignore[override]
        weight = self.weight * (self.gains * facts).sum(1).exp()[:, None, None, None, None]
        if self.kernel_size[0] == 1:
            return F.conv2d(x.movedim(-1, 1), weight[:, :, 0], padding=1).movedim(1, -1)
        return ctsdk.training.conv3d(x[None].movedim(-1, 1), weight).movedim(1, -1).squeeze(0)


class _Block(nn.Module):
    def __init__(self, channels: int, depth: int = 3) -> None:
        super().__init__()
        self.first, self.second = _Conv(channels, channels, depth), _Conv(channels, channels, depth, start=0.2)

    def forward(self, x: Tensor, facts: Tensor) -> Tensor:
        return self.second(_rectified(self.first(x, facts)), facts) + x


def _rectified(x: Tensor) -> Tensor:
    return F.relu(x, inplace=not x.requires_grad)


class Restorer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # The first and the last layer keep a voxel's own values apart, or it would take long to learn to remove noise.
        self.own, self.stem = nn.Linear(INPUTS, FINE, bias=False), _Conv(INPUTS, FINE, start=0.3)
        self.fine = _Block(FINE)
        self.down, self.middle = nn.Linear(8 * FINE, MIDDLE, bias=False), _Block(MIDDLE)
        self.further = nn.Linear(4 * MIDDLE, COARSE, bias=False)
        self.coarse = nn.ModuleList(_Block(COARSE, depth=1) for _ in range(2))
        self.back, self.merged = nn.Linear(COARSE, 4 * MIDDLE, bias=False), _Block(MIDDLE)
        self.up = nn.Linear(MIDDLE, 8 * FINE, bias=False)
        self.last, self.head = _Conv(FINE, FINE), nn.Linear(FINE, 8, bias=False)
        # How far to go from the first estimate to each other one: in each voxel, and in the whole scan.
        self.gates = nn.Linear(FINE, 16, bias=False)
        self.overall = nn.Sequential(nn.Linear(FACTS, 16), nn.Tanh(), last := nn.Linear(16, 2))
        nn.init.orthogonal_(self.own.weight)
        for weight in self.head.weight, self.gates.weight, last.weight, last.bias:
            nn.init.zeros_(weight)

    def forward(self, volumes: Tensor, facts: Tensor) -> Tensor:
        """`volumes` are those of `Estimates`, over their level. Their sides are whole CELLs."""
        values, sharp, plain = (_folded(volume[..., None], CUBE) for volume in volumes)
        means = values.mean(-1, keepdim=True)
        around = F.avg_pool3d(F.pad(means.movedim(-1, 0), [1] * 6, "replicate"), 3, 1).movedim(0, -1)
        # Detail is much fainter than the level.
        inputs = torch.cat([means / 12, means - around, values - means, sharp - values, plain - values], -1).mul_(6)
        fine = self.fine(self.stem(inputs, facts) + self.own(inputs), facts)
        middle = self.middle(self.down(_folded(fine, CUBE)), facts)
        coarse = self.further(_folded(middle, SQUARE))
        for block in self.coarse:
            coarse = block(coarse, facts)
        middle = self.merged(middle + _unfolded(self.back(coarse), SQUARE), facts)
        fine = fine + _unfolded(self.up(middle), CUBE)
        fine = _rectified(self.last(fine, facts)) + fine
        gates = (self.gates(fine) + self.overall(facts).repeat_interleave(8)).tanh() * inputs[..., 10:]
        return volumes[0] + _unfolded(0.2 * self.head(fine) + (gates[..., :8] + gates[..., 8:]) / 5, CUBE).squeeze(-1)
