"""What the network sees of a task. Training and selection share this one path."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import avg_pool2d, grid_sample

import ctsdk

BATCH_PIXELS = 2**23
CONTEXT = 3  # a crop reaches this many of the region's radii from its centre


def batches(task: "ctsdk.Task", seed: int, description: str) -> Iterator[tuple[slice, torch.Tensor]]:
    """The candidates' line integrals, a few views at a time."""
    count, rows, cols = task.candidates.shape
    step = max(1, BATCH_PIXELS // (rows * cols))
    for start in ctsdk.track(range(0, count, step), description):
        views = slice(start, start + step)
        yield views, torch.as_tensor(task.projections(views, seed), dtype=torch.float32)


def pictures(task: "ctsdk.Task", views: slice, projections: torch.Tensor, crop: int | None) -> torch.Tensor:
    """(views, regions, rows, columns): a square around each region's shadow, or else the whole projection."""
    if crop is None:
        return projections[:, None]
    candidates, crops = task.candidates[views], []
    shape = np.array(candidates.detector_shape)
    for region in task.targets:
        reach = min(CONTEXT * region.radius, max(task.enclosure.radius, region.radius))
        half = reach / candidates.pixel_size_at(region.center)
        # Each of the crop's pixels is the mean of enough samples to meet every detector pixel.
        split = max(1, int(np.ceil(2 * reach / np.median(task.candidates.pixel_size_at(region.center)) / crop)))
        steps = (torch.arange(crop * split) + 0.5) / (crop * split) * 2 - 1
        middle = torch.tensor((candidates.project(region.center)[0][:, 0] + 0.5) / shape * 2 - 1, dtype=torch.float32)
        rows, cols = (middle[:, :, None] + torch.tensor(half / shape * 2).float()[:, :, None] * steps).unbind(1)
        places = torch.stack(torch.broadcast_tensors(cols[:, None, :], rows[:, :, None]), dim=-1)
        crops.append(avg_pool2d(grid_sample(projections[:, None], places, align_corners=False), split))
    return torch.cat(crops, dim=1)


def positions(task: "ctsdk.Task") -> np.ndarray:
    """(views, 7): the direction of each view, and the regions' mean centre and radius in radii of the part."""
    whole = task.enclosure
    region = (np.mean([list(ball) for ball in task.targets], axis=0) - (*whole.center, 0)) / whole.radius
    return np.hstack([task.directions, np.tile(region, (len(task.directions), 1))]).astype(np.float32)
