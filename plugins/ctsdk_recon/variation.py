"""Lowering a volume's total variation, a step at a time."""

import torch

import ctsdk


class Smoother:
    """Steps of Chambolle's projection method (2004) towards argmin |x - v|² / 2 + strength * TV(x - reference).

    The dual variable is kept between calls, so one step for each new v is enough when v changes slowly.
    `shares` scale the strength voxel by voxel.
    """

    def __init__(
        self,
        grid: ctsdk.Grid,
        device: str,
        strength: float,
        shares: torch.Tensor | None,
        reference: torch.Tensor | None,
    ) -> None:
        self._strength, self._shares, self._reference = strength, shares, reference
        self._slopes = [min(grid.voxel_size) / size for size in grid.voxel_size]
        self._step = 1 / (4 * max(sum(s**2 for s, n in zip(self._slopes, grid.shape, strict=True) if n > 1), 1))
        self._dual = torch.zeros(3, *grid.shape, device=device)  # (axis, z, y, x), at most 1 long
        self._change = torch.zeros(grid.shape, device=device)  # what the last call added

    def __call__(self, volume: torch.Tensor) -> None:
        """In place."""
        scratch = self._change.add_(volume)
        if self._reference is not None:
            scratch -= self._reference
        for axis, dual in enumerate(self._dual):
            (behind, ahead), gain = _pairs(scratch, axis), self._step * self._slopes[axis] / self._strength
            _pairs(dual, axis)[0].add_(ahead, alpha=gain).sub_(behind, alpha=gain)
        z, y, x = self._dual
        squares = torch.mul(z, z, out=scratch).addcmul_(y, y).addcmul_(x, x)
        if self._shares is not None:
            squares.div_(self._shares).div_(self._shares)
        self._dual *= squares.clamp_(min=1).rsqrt_()
        change = scratch.zero_()
        for axis, dual in enumerate(self._dual):
            gain = self._strength * self._slopes[axis]
            _pairs(change.add_(dual, alpha=gain), axis)[1].sub_(_pairs(dual, axis)[0], alpha=gain)
        volume += change


def _pairs(volume: torch.Tensor, axis: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Views of each voxel that has a next one along `axis`, and of that."""
    count = volume.shape[axis] - 1
    return volume.narrow(axis, 0, count), volume.narrow(axis, 1, count)
