"""How densely a view's rays pass a point. Points are measured from the grid's centre.

An affine function a x + b y + c z + d is held as its four numbers, one row for each view.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor

from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory

SIGNS = np.array(list(product((-1, 1), repeat=3)))
SAME_WEIGHT = 0.01  # at the corners, and less inside
UNWEIGHTED = 0.002  # a weight this close to 1 is not worth a pass over the projections

Scale = Callable[[Tensor, Trajectory, np.ndarray], Tensor]


def depth(views: Trajectory) -> np.ndarray:
    """0 in the plane of the source, and 1 in that of the detector."""
    slope = np.linalg.inv(views.frames)[:, 2]
    return np.column_stack([slope, -(slope * views.source).sum(axis=1)])


def adjoint_falloff(views: Trajectory, grid: Grid) -> np.ndarray:
    """The rays that meet the detector squarely run 1 / falloff² mm, in all, through a voxel."""
    area = np.linalg.norm(np.cross(views.u, views.v), axis=1, keepdims=True)
    return depth(views) * np.sqrt(area / math.prod(grid.voxel_size))


def at_corners(functions: np.ndarray, grid: Grid) -> np.ndarray:
    """(views, 8) values at the corners of the box that interpolation reaches."""
    return functions[:, :3] @ (SIGNS * (grid.extent + grid.spacing) / 2).T + functions[:, 3:]


def fill(out: Tensor, function: np.ndarray, grid: Grid) -> Tensor:
    """Write a function's values at the voxels into `out`, in one pass."""
    sides = zip(function[:3], grid.spacing, grid.shape[::-1], strict=True)
    x, y, z = (slope * step * (np.arange(count) - (count - 1) / 2) for slope, step, count in sides)
    terms = torch.tensor(np.concatenate([z + function[3], y, x]), dtype=torch.float32, device=out.device)
    slices, rows, columns = terms.split(list(grid.shape))
    return torch.add(slices[:, None, None], rows[:, None] + columns, out=out)


def gains(own: np.ndarray, wanted: np.ndarray, grid: Grid) -> np.ndarray:
    """Per view, the distance weight of `wanted` over that of `own`; NaN if it is not the same all over the grid."""
    with np.errstate(all="ignore"):
        ratios = (at_corners(own, grid) / at_corners(wanted, grid)) ** 2
        mean = ratios.mean(axis=1)
        return np.where(np.ptp(ratios, axis=1) <= 2 * SAME_WEIGHT * mean, mean, np.nan)


def scaled(images: Tensor, views: Trajectory, gains: np.ndarray) -> Tensor:
    return images * torch.tensor(gains[:, None, None], dtype=torch.float32, device=images.device)


def slanted(images: Tensor, views: Trajectory, gains: np.ndarray) -> Tensor:
    """`scaled`, and over the cosine at which each ray meets the detector, since slanted rays lie closer together."""
    scale = gains * np.linalg.norm(depth(views)[:, :3], axis=1)  # over the source's height above the detector
    halves = (np.array(views.detector_shape) - 1) / 2
    middle, down, across = (part * scale[:, None] for part in (views.detector - views.source, views.v, views.u))
    corners = middle[:, None] + (SIGNS[:4, 1:] * halves) @ np.stack([down, across], axis=1)
    if max(np.linalg.norm(corners, axis=2).max() - 1, 1 - gains.min()) < UNWEIGHTED:
        return images
    middle, down, across = torch.tensor(np.stack([middle, down, across]), dtype=torch.float32, device=images.device)
    r, c = (torch.arange(count, device=images.device) - (count - 1) / 2 for count in views.detector_shape)
    starts = middle[:, None] + r[:, None] * down[:, None]  # (view, row, xyz): the rays to the middle column
    # |start + c across|², as a polynomial in c
    squares = starts.square().sum(2, True) + across.square().sum(1)[:, None, None] * c.square()
    return squares.addcmul_((starts * across[:, None]).sum(2, True), c, value=2).sqrt_().mul_(images)
