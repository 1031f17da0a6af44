"""Getting projections ready for a filter along their rows: no dead pixels, and rows parallel to the circle."""

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

import ctsdk
from ctsdk_recon.circle import Circle

LEVEL = 0.003  # radians of roll that are not worth an interpolation


def upright_views(views: ctsdk.Trajectory, circle: Circle) -> ctsdk.Trajectory:
    """Detectors in the same planes that cover these, with level rows; `views` itself if its rows are level."""
    if (np.abs(views.u @ circle.axis) <= LEVEL * np.linalg.norm(views.u, axis=1)).all():
        return views
    across = circle.across(views)
    upward = np.cross(np.cross(views.u, views.v), across)
    steps = np.stack([upward, across], axis=2)
    # In old rows and columns, each new step is one long.
    in_pixels = np.linalg.solve(views.frames, steps)[:, :2]
    lengths = np.linalg.norm(in_pixels, axis=1, keepdims=True)
    spans = np.abs(np.linalg.inv(in_pixels / lengths)) @ (np.array(views.detector_shape) - 1)
    rows, cols = np.round(spans.max(axis=0)).astype(int) + 1
    v, u = (steps / lengths).transpose(2, 0, 1)
    return ctsdk.Trajectory.from_vectors(np.hstack([views.source, views.detector, u, v]), (rows, cols))


def turned(images: torch.Tensor, views: ctsdk.Trajectory, upright: ctsdk.Trajectory) -> torch.Tensor:
    """`images` on the `upright` detectors. Beyond an edge, its values go on."""
    in_pixels = np.linalg.solve(views.frames, upright.frames[:, :, :2])[:, :2]
    scaled = in_pixels * upright.detector_shape / np.array(views.detector_shape)[:, None]
    matrices = images.new_tensor(np.pad(scaled[:, ::-1, ::-1], ((0, 0), (0, 0), (0, 1))))
    places = affine_grid(matrices, [len(images), 1, *upright.detector_shape], align_corners=False)
    return grid_sample(images[:, None], places, "bicubic", "border", align_corners=False)[:, 0]


def fill_dead(image: torch.Tensor, dead: torch.Tensor) -> None:
    """Interpolate `dead` pixels along their row and their column, above all along the shorter gap."""
    row, col = dead.nonzero().T
    total, weight = (image.new_zeros(len(row)) for _ in range(2))
    for lines, gaps, line, place in (image, dead, row, col), (image.T, dead.T, col, row):
        # Both searches land on a live pixel, which may lie in another line.
        width = lines.shape[1]
        live, at = (~gaps).flatten().nonzero()[:, 0], line * width + place
        after = torch.searchsorted(live, at)
        ends = live[torch.stack([after - 1, after]).clamp(0, len(live) - 1)]
        nearness = (ends // width == line) / (ends - at).abs()
        closeness = nearness.prod(dim=0) + 1e-6 * nearness.sum(dim=0)
        total += closeness * (nearness * lines[ends // width, ends % width]).sum(dim=0) / (nearness.sum(dim=0) + 1e-30)
        weight += closeness
    image[row, col] = total / (weight + 1e-30)
