"""What the methods share: reading a scan a few views at a time, and weighing its rays."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch

import ctsdk

KEPT_PIXELS = 2**25  # a scan up to this size is read once, and a larger one in every pass
BATCH_PIXELS, BATCH_VIEWS = 2**23, 48


def first_volume(operator: ctsdk.Operator, start: torch.Tensor | None) -> torch.Tensor:
    """Zeros, or a copy of `start`."""
    # NumPy asks for large pages, which are several times quicker to touch for the first time.
    shape, device = operator.grid.shape, operator.device
    volume = torch.from_numpy(np.zeros(shape, np.float32)) if device == "cpu" else torch.zeros(shape, device=device)
    return volume if start is None else volume.copy_(start.detach())


def require_memory(method: ctsdk.Reconstructor, operator: ctsdk.Operator, scans: int) -> None:
    """Refuse a method that holds `scans` arrays of the scan's size, if they would not fit beside its volumes."""
    rays, voxels = 4 * scans * math.prod(operator.views.shape), 4 * method.volumes * operator.grid.size
    factor = max(math.ceil(math.sqrt(rays / max(ctsdk.available_memory() - voxels, 2**28))), 2)
    fix = f"Import the scan with `bin={factor}`, or use art, sirt or fdk, which stream it."
    ctsdk.require_memory(rays + voxels, f"{method.name}, which keeps the whole scan,", fix)


def batches(views: Sequence[int], detector_shape: tuple[int, int]) -> list[tuple[int, ...]]:
    """`views` in runs long enough to share passes over the volume, and short enough to take little memory."""
    size = min(max(BATCH_PIXELS // math.prod(detector_shape), 1), BATCH_VIEWS)
    return [tuple(views[first : first + size]) for first in range(0, len(views), size)]


def read(scan: ctsdk.Scan, views: Sequence[int], device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The line integrals and the weights of some views, as tensors that the caller may change."""
    values, weights = (np.stack(images) for images in zip(*map(scan.read, views), strict=True))
    return torch.as_tensor(values, device=device), torch.as_tensor(weights, device=device)


def kept[Reader: Callable](reader: Reader, scan: ctsdk.Scan) -> Reader:
    """`reader`, remembering its results if the scan is small."""
    return cache(reader) if math.prod(scan.views.shape) <= KEPT_PIXELS else reader  # type: ignore[return-value]


def statistical_weight(weights: torch.Tensor, starved: float) -> torch.Tensor:
    """From 0 for a dead pixel to 1 for one with many photons."""
    return weights / (weights + starved + 1e-20)


def ray_lengths(operator: ctsdk.Operator) -> torch.Tensor:
    """The mm that each ray runs inside the grid: A applied to ones, without a pass over the volume."""
    grid, views, device = operator.grid, operator.views, operator.device
    rows, cols = (torch.arange(count, device=device) for count in views.detector_shape)
    # Interpolation reaches beyond the box, and a length that is too short would overshoot.
    boxes = grid.bounds + np.outer([-1.5, 1.5], grid.spacing) - views.source[:, None]
    frames, boxes = (
        torch.tensor(a[..., None, None], dtype=torch.float32, device=device) for a in (views.frames, boxes)
    )
    lengths = torch.empty(views.shape, device=device)
    for frame, box, out in zip(frames, boxes, lengths, strict=True):
        # Axis by axis and in place, so that the images stay in the cache.
        enters, leaves, squares = torch.zeros_like(out), out.fill_(math.inf), torch.zeros_like(out)
        for (down, across, first), (low, high) in zip(frame, box.transpose(0, 1), strict=True):
            steps = (down * rows[:, None] + first) + across * cols
            squares.addcmul_(steps, steps)
            near, far = torch.div(low, steps), torch.div(high, steps, out=steps)
            enters.clamp_(min=near.clamp(max=far))
            leaves.clamp_(max=near.clamp_(min=far))
        leaves.sub_(enters).nan_to_num_().mul_(squares.sqrt_())
    # A ray that only clips a corner would put all its noise there.
    return lengths.clamp_(min=float(np.median(grid.extent)) / 8)


def magnitude(volume: torch.Tensor) -> float:
    """The typical size of the values that are not zero."""
    total = float(torch.linalg.vector_norm(volume, 1, dim=(1, 2)).sum())
    return total and float(torch.linalg.vector_norm(volume, 2, dim=(1, 2)).square().sum()) / total


def pixel_in_voxels(operator: ctsdk.Operator) -> float:
    """At the grid's centre."""
    return float(np.median(operator.views.pixel_size_at(operator.grid.center))) / min(operator.grid.voxel_size)


def voxel_windows(operator: ctsdk.Operator) -> np.ndarray:
    """(views, 2): the odd numbers of rows and columns that a voxel covers."""
    pixels = min(operator.grid.voxel_size) / operator.views.pixel_size_at(operator.grid.center)
    return (pixels // 2 * 2 + 1).clip(1, 31).astype(int)


def averaged(images: torch.Tensor, windows: np.ndarray) -> torch.Tensor:
    """`images`, each averaged in place over its window, or most photons of small pixels would go unused."""
    for view in np.flatnonzero(windows.max(axis=1) > 1):
        images[view] = ctsdk.convolved(images[view], [[1 / size] * size for size in windows[view].tolist()])
    return images
