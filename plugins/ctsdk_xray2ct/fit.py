"""The final fit: the smallest likely change that makes a volume's own radiographs match the inputs."""

import torch
from torch import Tensor

from ctsdk_xray2ct.density import DENSEST, RAY_AXES, total

_ROUNDS = 6
# A volume's radiograph differs from a plain ray sum that it was made from by less than this share of the mean.
_LINEAR, _NOT_LINEAR = 0.04, 0.07
_DETAIL_PIXELS = 7


def _blurred(x: Tensor, axes: tuple[int, ...], size: int = 3) -> Tensor:
    for axis in axes:
        length = x.shape[axis]
        taps = [
            x.index_select(axis, (torch.arange(length, device=x.device) + i - size // 2).clamp(0, length - 1))
            for i in range(size)
        ]
        x = sum(taps[1:], taps[0]) / size
    return x


def _freedom(volume: Tensor) -> Tensor:
    """How far each voxel may be wrong: most at surfaces and in bone, little in air and in plain tissue."""
    axes = (-3, -2, -1)
    mean = _blurred(volume, axes)
    edges = _blurred((volume - mean).abs(), axes)
    return 4 * edges + 0.6 * (mean - 1.03).clamp(0, 0.4) + 0.02 * mean.clamp(0, 0.3) / 0.3


def _misfit(volume: Tensor, view: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """What the volume's mean along each ray lacks, and that mean."""
    projected = volume.mean(axis)
    return view * (total(projected) / total(view)) - projected, projected


def _target(volume: Tensor, view: Tensor, axis: int) -> Tensor:
    """The ray sums to fit.

    A real radiograph is no ray sum: its tone curve and scatter would be fitted as anatomy. The further the view
    is from the volume's own, the more only its fine detail counts, such as the ribs.
    """
    misfit, projected = _misfit(volume, view, axis)
    coarse = _blurred(misfit, (-2, -1), _DETAIL_PIXELS)
    size = coarse.square().mean().sqrt() / total(projected)
    trust = ((_NOT_LINEAR - size) / (_NOT_LINEAR - _LINEAR)).clamp(0, 1)
    # No rib adds more than this; markers and a film's edge do.
    limit = 0.02 * total(projected)
    detail = 0.5 * (misfit - coarse).clamp(-limit, limit)
    return projected + detail.lerp(misfit, trust)


def fit(volume: Tensor, views: list[Tensor]) -> Tensor:
    """Fit one volume to its views, by spreading each ray's misfit over the voxels that are free to take it."""
    volume = volume.clamp(0, DENSEST)
    freedom = _freedom(volume)
    targets = [_target(volume, view, axis) for view, axis in zip(views, RAY_AXES, strict=False)]
    for _ in range(_ROUNDS):
        for target, axis in zip(targets, RAY_AXES, strict=False):
            step = _misfit(volume, target, axis)[0] / (freedom.mean(axis) + 0.003)
            volume = torch.addcmul(volume, freedom, step.unsqueeze(axis)).clamp_(0, DENSEST)
    return volume
