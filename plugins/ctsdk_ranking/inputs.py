"""What the network sees of a task. Training and selection share this one path."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import avg_pool2d, grid_sample

import ctsdk

BATCH_PIXELS = 2**23
CONTEXT = 3  # a crop reaches this many of the region's radii from its centre


def batches(task: ctsdk.Task, seed: int, description: str) -> Iterator[tuple[slice, torch.Tensor]]:
    """The candidates' line integrals, a few views at a time, with NaN for a dead pixel."""
    count, rows, cols = task.candidates.shape
    step = max(1, BATCH_PIXELS // (rows * cols))
    for start in ctsdk.track(range(0, count, step), description):
        views, scan = slice(start, start + step), task.subject
        values = (
            scan.projections[task.reachable[views]] if isinstance(scan, ctsdk.Scan) else task.projections(views, seed)
        )
        yield views, torch.as_tensor(values, dtype=torch.float32)


def cropped(
    task: ctsdk.Task, views: slice, images: torch.Tensor, ball: ctsdk.Ball, size: int, padding: str = "zeros"
) -> torch.Tensor:
    """(views, channels, size, size): the square around a ball's shadow in (views, channels, rows, columns) images."""
    candidates = task.candidates[views]
    shape, half = np.array(candidates.detector_shape), ball.radius / candidates.pixel_size_at(ball.center)
    # Each of the crop's pixels is the mean of enough samples to meet every detector pixel.
    split = max(1, int(np.ceil(2 * ball.radius / np.median(task.candidates.pixel_size_at(ball.center)) / size)))
    steps = (torch.arange(size * split) + 0.5) / (size * split) * 2 - 1
    middle = torch.tensor((candidates.project(ball.center)[0][:, 0] + 0.5) / shape * 2 - 1, dtype=torch.float32)
    rows, cols = (middle[:, :, None] + torch.tensor(half / shape * 2).float()[:, :, None] * steps).unbind(1)
    places = torch.stack(torch.broadcast_tensors(cols[:, None, :], rows[:, :, None]), dim=-1)
    return avg_pool2d(grid_sample(images, places, padding_mode=padding, align_corners=False), split)


def pictures(task: ctsdk.Task, views: slice, projections: torch.Tensor, crop: int | None) -> torch.Tensor:
    """(views, regions, rows, columns) for the ResNet: a square around each region, or else the whole projection."""
    images = projections.nan_to_num(0, 0, 0)[:, None]
    if crop is None:
        return images
    reaches = [min(CONTEXT * ball.radius, max(task.enclosure.radius, ball.radius)) for ball in task.targets]
    balls = [ctsdk.Ball.at(ball.center, reach) for ball, reach in zip(task.targets, reaches, strict=True)]
    return torch.cat([cropped(task, views, images, ball, crop) for ball in balls], dim=1)


def positions(task: ctsdk.Task) -> np.ndarray:
    """(views, 7): the direction of each view, and the regions' mean centre and radius in radii of the part."""
    whole = task.enclosure
    region = (np.mean([list(ball) for ball in task.targets], axis=0) - (*whole.center, 0)) / whole.radius
    return np.hstack([task.directions, np.tile(region, (len(task.directions), 1))]).astype(np.float32)
