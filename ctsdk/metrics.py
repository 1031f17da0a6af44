"""How close a volume is to a reference."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ctsdk.errors import CtsdkError
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid

SSIM_WINDOW = 7
SLAB_VOXELS = 2**22


@dataclass(frozen=True)
class Comparison:
    """`rmse` is in the volumes' unit. SSIM and PSNR (dB) use `data_range`, that of the whole reference."""

    rmse: float
    ssim: float
    psnr: float
    data_range: float
    voxels: int

    def summary(self) -> dict[str, Any]:
        return asdict(self)


def measure(values: np.ndarray, reference: np.ndarray, grid: Grid, regions: Sequence[Ball] = ()) -> Comparison:
    """Over the voxels whose centres lie in any of `regions`, or else over all."""
    mask = np.full(grid.shape, not regions)
    for region in regions:
        window = grid.window(region.bounds)
        inside = region.distances(grid[window]) <= 0 if mask[window].size else mask[window]
        if not inside.any():
            raise CtsdkError(f"--roi {region} holds no voxel. The volume spans {grid.bounds.round(2).tolist()} mm.")
        mask[window] |= inside
    data_range = float(reference.max()) - float(reference.min()) or abs(float(reference.max())) or 1.0
    squares = similarity = 0.0
    step = max(2 * SSIM_WINDOW, SLAB_VOXELS // mask[0].size)
    # In slabs with their surroundings, which SSIM looks at, as its temporary arrays are many.
    for start in range(0, len(mask), step):
        slab = np.zeros_like(mask[max(start - SSIM_WINDOW, 0) : start + step + SSIM_WINDOW])
        offset = max(start - SSIM_WINDOW, 0)
        slab[start - offset : start - offset + step] = mask[start : start + step]
        if not slab.any():
            continue
        used = [np.flatnonzero(slab.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        box = tuple(slice(max(axis[0] - SSIM_WINDOW, 0), axis[-1] + SSIM_WINDOW + 1) for axis in used)
        a, b = (volume[offset : offset + len(slab)][box].astype(float) for volume in (values, reference))
        squares += float(np.square(a - b)[slab[box]].sum())
        similarity += float(_ssim_map(a, b, data_range)[slab[box]].sum())
    count = int(mask.sum())
    rmse = math.sqrt(squares / count)
    psnr = 20 * math.log10(data_range / rmse) if rmse else math.inf
    return Comparison(rmse, similarity / count, psnr, data_range, count)


def _ssim_map(a: np.ndarray, b: np.ndarray, data_range: float) -> np.ndarray:
    from skimage.metrics import structural_similarity

    # A thin volume is mirrored out to the window's size, as the filter does at every border anyway.
    pad = [(SSIM_WINDOW, SSIM_WINDOW) if size < SSIM_WINDOW else (0, 0) for size in a.shape]
    padded = (np.pad(volume, pad, "symmetric") for volume in (a, b))
    full = structural_similarity(*padded, win_size=SSIM_WINDOW, data_range=data_range, full=True)[1]
    return full[tuple(slice(before, before + size) for (before, _), size in zip(pad, a.shape, strict=True))]
