"""The final fit: the smallest likely change that makes a volume's own radiographs match the inputs."""

import torch
from torch import Tensor

import ctsdk
from ctsdk_xray2ct.density import DENSEST, RAY_AXES, total

_ROUNDS = 3
_DETAIL = [[1 / 7] * 7] * 2  # what this box filter removes


def _freedom(volume: Tensor) -> Tensor:
    """How far each voxel may be wrong: most at surfaces and in bone, little in air and in plain tissue."""
    box = [[1 / 3] * 3] * 3
    mean = ctsdk.convolved(volume, box)
    edges = ctsdk.convolved((volume - mean).abs(), box)
    return 4 * edges + 1.2 * (mean - 1.03).clamp(0, 0.4) + 0.02 * mean.clamp(0, 0.3) / 0.3


def _misfit(volume: Tensor, view: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """What the volume's mean along each ray lacks, and that mean."""
    projected = volume.mean(axis)
    return view * (total(projected) / total(view)) - projected, projected


def _detail_only(volume: Tensor, view: Tensor, axis: int) -> Tensor:
    """The volume's own ray sums, with the view's fine detail, such as its ribs."""
    misfit, projected = _misfit(volume, view, axis)
    limit = 0.02 * total(projected)  # no rib adds more; markers and a film's edge do
    return projected + 0.5 * (misfit - ctsdk.convolved(misfit, _DETAIL)).clamp(-limit, limit)


def fit(volume: Tensor, views: list[Tensor], linear: bool) -> Tensor:
    """Fit one volume to its views, by back projecting each ray's misfit onto the voxels that are free to take it.

    Views that are not `linear` ray sums give only their detail: their tone curve and scatter are no anatomy.
    """
    volume = volume.clamp(0, DENSEST)
    freedom = _freedom(volume)
    targets = views if linear else [_detail_only(volume, *pair) for pair in zip(views, RAY_AXES, strict=False)]
    for _ in range(_ROUNDS):
        for target, axis in zip(targets, RAY_AXES, strict=False):
            step = _misfit(volume, target, axis)[0] / (freedom.mean(axis) + 0.003)
            volume = torch.addcmul(volume, freedom, step.unsqueeze(axis)).clamp_(0, DENSEST)
    return volume
