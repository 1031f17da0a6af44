"""How line integrals change when their views move.

A view's source s and its frame F = (v, u, detector - s) span all space. So any change of its 12 numbers is an affine
motion of space, w(x) = ds + L (x - s) with L = dF F⁻¹, and the integral p of a volume f along a unit ray e gains

    dp = A[div(w f)] + p (e · L e - trace L)

That needs only the projector A itself, so every backend has it: one projection for a derivative along a direction, and
one back projection for a gradient. The grid grows by `REACH` voxels, as a volume that fills it has edges there.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.slopes import REACH, slope


def gradient(operator: Any, volume: Tensor, weights: Tensor, projections: Tensor) -> np.ndarray:
    """(views, 12): that of Σ weights x projections, where `projections` are those of `volume`."""
    grid, wide, found = operator.grid, operator._padded(), np.empty((len(operator), 12))
    values = volume.to(operator.device, torch.float32).contiguous()
    back = torch.as_tensor(wide._spare_volumes()[0])
    for index, image in enumerate(weights):
        view = operator.views[index]
        wide[index].adjoint(image[None], out=back)
        # From sums over (z, y, x) indices to those of f ∇b, and of f ∇b (x - s)ᵀ, in mm.
        sums = operator._slope_moments(back, values)[::-1] / grid.spacing[:, None]
        shift = -sums[:, 3]
        strain = np.outer(shift, grid.origin - view.source[0]) - sums[:, 2::-1] * grid.spacing
        rays = _rays(view, image.device).flatten(1)
        stretch = ((rays * (image * projections[index]).flatten().float()) @ rays.T).cpu().numpy()
        v, u, ahead = np.linalg.solve(_frame(view.vectors[0]), (strain + stretch - np.trace(stretch) * np.eye(3)).T)
        found[index] = np.concatenate([shift - ahead, ahead, u, v])
    return found


def derivative(operator: Any, volume: Tensor, steps: np.ndarray) -> Tensor:
    """That of the projections of `volume`, as the views' vectors move along the (views, 12) `steps`."""
    wide, device = operator._padded(), operator.device
    values, found = pad(volume.to(device, torch.float32), [REACH] * 6), operator.forward(volume).to(device)
    for index, step in enumerate(steps):
        view = operator.views[index]
        strain = _frame(step) @ np.linalg.inv(_frame(view.vectors[0]))
        offsets = [
            values.new_tensor(axis - at) for axis, at in zip(wide.grid.coordinates(), view.source[0], strict=True)
        ]
        divergence = torch.zeros(wide.grid.shape, device=device)
        for axis, (shift, rates, size) in enumerate(zip(step[:3], strain, wide.grid.spacing, strict=True)):
            x, y, z = (float(rate / size) * offset for rate, offset in zip(rates, offsets, strict=True))
            divergence += slope(pad((x + y + float(shift / size) + z).mul_(values), [REACH] * 6), 2 - axis)
        rays = _rays(view, device)
        found[index] *= torch.einsum("irc,ij,jrc->rc", rays, rays.new_tensor(strain), rays) - float(np.trace(strain))
        found[index] += wide[index].forward(divergence)[0]
    return found.to(volume.device)


def _frame(vector: np.ndarray) -> np.ndarray:
    source, detector, u, v = vector.reshape(4, 3)
    return np.column_stack([v, u, detector - source])


def _rays(view: Trajectory, device: Any) -> Tensor:
    """(3, row, column) unit vectors."""
    down, along, first = torch.tensor(view.frames[0].T[..., None, None], dtype=torch.float32, device=device)
    rows, cols = (torch.arange(count, device=device) for count in view.detector_shape)
    rays = first + down * rows[:, None] + along * cols
    return rays * rays.square().sum(dim=0).rsqrt_()
