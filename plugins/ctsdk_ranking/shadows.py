"""What the rater sees of a task: each region's shadow in each view, and a few numbers about it.

It all comes from the projections and their geometry, so a scan needs no model and no scanner file.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

import ctsdk
from ctsdk_ranking.inputs import batches, cropped

SIZE, KNOTS = 24, 6  # cells across a region, and samples of the haze across it
COARSE = 32  # cells across the detector, for the haze
HAZE_WIDTHS = (0.07, 0.15, 0.35)  # standard deviations, as shares of the detector
_steps = (np.arange(SIZE) + 0.5) / SIZE * 2 - 1
CHORDS = np.sqrt((1 - _steps**2 - _steps[:, None] ** 2).clip(0))  # through the region, over its diameter
DISC = CHORDS > 0


class Shadows(NamedTuple):
    """Each array starts with the axes (region, view).

    Scatter is proportional to the haze, which is -T ln T of the transmission T, blurred. Its width is unknown, so it
    comes in each of `HAZE_WIDTHS`, as a logarithm.
    """

    cells: np.ndarray  # the mean line integrals of the cells of `DISC`
    haze: np.ndarray  # (width, KNOTS, KNOTS) from edge to edge of the region
    haziest: np.ndarray  # the most haze over signal in the whole view. No signal is less than its scatter.
    sizes: np.ndarray  # the pore's diameter in pixels, and the region's as a share of the detector
    alive: np.ndarray  # the share of the shadow's pixels that are not dead


def shadows(task: ctsdk.Task, seed: int, description: str) -> Shadows:
    parts, shape = [], task.candidates.detector_shape
    for views, projections in batches(task, seed, description):
        alive, candidates = projections.isfinite(), task.candidates[views]
        projections = projections.nan_to_num(0, 0, 0)
        images = projections[:, None] if alive.all() else torch.stack([projections, alive], dim=1)
        depths = adaptive_avg_pool2d(projections, COARSE).clamp(min=0).numpy()
        everywhere = np.broadcast_to((np.arange(COARSE) + 0.5) / COARSE, (1, 2, COARSE))
        haziest, rows = (_haze(depths, everywhere) + depths[:, None]).max(axis=(2, 3)), []
        for region in task.targets:
            cells, share = _cells(cropped(task, views, images, region, SIZE, "border").numpy()[:, :, DISC])
            pixel = candidates.pixel_size_at(region.center)
            middle, half = candidates.project(region.center)[0][:, 0] + 0.5, region.radius / pixel
            knots = (middle[..., None] + half[..., None] * np.linspace(-1, 1, KNOTS)) / np.reshape(shape, (2, 1))
            sizes = np.sqrt(np.prod([task.defect_size / pixel, 2 * half / shape], axis=2)).T
            rows.append((cells, _haze(depths, knots), haziest, sizes, share))
        parts.append([np.stack(arrays) for arrays in zip(*rows, strict=True)])
    return Shadows(*(np.concatenate(arrays, axis=1, dtype=np.float32) for arrays in zip(*parts, strict=True)))


def _cells(crops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (view, channel, cell) means of line integrals and, if any pixel is dead, of ones for the live pixels."""
    if crops.shape[1] == 1:
        return crops[:, 0], np.ones(len(crops))
    sums, alive = crops[:, 0], crops[:, 1]
    # A cell without a live pixel takes the mean of the others. As 0 it would pass for a clear view.
    mean = sums.sum(axis=1, keepdims=True) / alive.sum(axis=1, keepdims=True).clip(1e-6)
    return (sums + 1e-3 * mean) / (alive + 1e-3), np.average(alive, axis=1, weights=CHORDS[DISC])


def _haze(depths: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(view, width, n, n) from coarse line integrals, at (view, 2, n) rows and columns as shares of the detector."""
    offsets = (np.arange(COARSE) + 0.5) / COARSE - places.clip(0, 1)[:, None, :, :, None]
    weights = np.exp(-0.5 * (offsets / np.reshape(HAZE_WIDTHS, (-1, 1, 1, 1))) ** 2)  # (view, width, axis, n, cell)
    weights /= weights.sum(axis=-1, keepdims=True)
    sources = (depths * np.exp(-depths))[:, None]
    return np.log(weights[:, :, 0] @ sources @ weights[:, :, 1].swapaxes(2, 3) + 1e-9)
