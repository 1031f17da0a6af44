"""The algebraic reconstruction technique, one view at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from pydantic import Field
from torch.nn.functional import avg_pool2d

import ctsdk
from ctsdk_recon.order import spread_order

KEPT_PIXELS = 2**25  # a scan up to this size is read once, and a larger one in every pass


class ArtOptions(ctsdk.Options):
    iterations: int = Field(3, ge=1, le=10_000, description="Passes over all views.")
    relaxation: float | None = Field(
        None,
        gt=0,
        lt=2,
        description="The share of a view's correction that is applied. Default: min(1, 10 / sqrt(views)).",
    )
    starved: float = Field(100, ge=0, description="A ray with this many photons counts half; 0 trusts all alike.")
    nonnegative: bool = Field(True, description="Raise negative voxels to 0 after each view.")


class Art(ctsdk.Reconstructor):
    """For each view, x += relaxation * spread(trust * (p - A x) / ray length)."""

    name = "art"
    options: ArtOptions

    @torch.no_grad()
    def reconstruct(
        self, scan: "ctsdk.Scan", operator: "ctsdk.Operator", start: torch.Tensor | None = None
    ) -> torch.Tensor:
        grid, views, device = operator.grid, operator.views, operator.device
        volume = torch.zeros(grid.shape, device=device)
        if start is not None:
            volume.copy_(start)
        estimate = torch.empty((1, *views.detector_shape), device=device)
        # Many views converge anyway, and smaller steps average their noise.
        relaxation = self.options.relaxation or min(1, 10 / math.sqrt(len(views)))
        minimum = 0 if self.options.nonnegative else -np.inf
        # A voxel takes the mean over the pixels that it covers, or most of their photons would go unused.
        windows = (min(grid.voxel_size) / views.pixel_size_at(grid.center) // 2 * 2 + 1).clip(1, 31).astype(int)
        order = np.tile(spread_order(views.directions(grid.center)), self.options.iterations)

        def prepared(view: int) -> tuple[torch.Tensor, torch.Tensor]:
            measured, weights = (torch.as_tensor(image, device=device) for image in scan.read(view))
            trust = weights / (weights + self.options.starved + 1e-20)
            return measured, relaxation * trust / ray_lengths(operator[view])

        read = cache(prepared) if math.prod(views.shape) <= KEPT_PIXELS else prepared
        with _one_torch_thread():
            for view in ctsdk.track(order.tolist(), "Reconstructing"):
                (measured, gain), single = read(view), operator[view]
                update = (measured - single.forward(volume, out=estimate)) * gain
                if (window := windows[view]).max() > 1:
                    update = avg_pool2d(update, window.tolist(), 1, (window // 2).tolist(), count_include_pad=False)
                single.spread(update, out=volume, minimum=minimum)
        return volume


def ray_lengths(operator: "ctsdk.Operator") -> torch.Tensor:
    """The mm that each ray of one view runs inside the grid: A applied to ones, without a pass over the volume."""
    grid, views, device = operator.grid, operator.views, operator.device
    frame = torch.tensor(views.frames[0, :, :, None, None], dtype=torch.float32, device=device)
    rows, cols = (torch.arange(count, device=device) for count in views.detector_shape)
    rays = (frame[:, 0] * rows[:, None] + frame[:, 2]) + frame[:, 1] * cols
    # Interpolation reaches beyond the box, and a length that is too short would overshoot.
    box = grid.bounds + np.outer([-1.5, 1.5], grid.spacing) - views.source
    low, high = torch.tensor(box[:, :, None, None], dtype=torch.float32, device=device) / rays
    inside = torch.maximum(low, high).amin(dim=0) - torch.minimum(low, high).amax(dim=0).clamp(min=0)
    lengths = inside.nan_to_num_() * rays.square_().sum(dim=0).sqrt_()
    # A ray that only clips a corner would put all its noise there.
    return lengths.clamp_(min=float(np.median(grid.extent)) / 8)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """After each small operation torch's idle threads spin, on the cores that the projector needs next."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
