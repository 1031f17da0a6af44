"""How close a volume is to a reference."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid

SSIM_WINDOW = 7
BLOCK = 50  # voxels along an edge


@dataclass(frozen=True)
class Comparison:
    """How close a volume is to a reference, as `compare` gives it.

    Attributes:
        rmse: The root of the mean squared error, in the volumes' unit.
        ssim: The mean structural similarity, in windows of 7³ voxels.
        psnr: 20 log10(data_range / rmse), in dB.
        data_range: The highest less the lowest value of the whole reference.
        voxels: How many voxels were compared.

    >>> volume = ctsdk.Volume(np.ones((8, 8, 8)), ctsdk.Grid((8, 8, 8)))
    >>> ctsdk.compare(volume, volume)
    Comparison(rmse=0.0, ssim=1.0, psnr=inf, data_range=1.0, voxels=512)
    """

    rmse: float
    ssim: float
    psnr: float
    data_range: float
    voxels: int

    def summary(self) -> dict[str, Any]:
        """The fields as JSON."""
        return asdict(self)


def measure(values: np.ndarray, reference: np.ndarray, grid: Grid, regions: Sequence[Ball] = ()) -> Comparison:
    """Over the voxels whose centres lie in any of `regions`, or else over all."""
    mask = np.full(grid.shape, not regions)
    for region in regions:
        window = grid.window(region.bounds)
        inside = region.distances(grid[window]) <= 0 if mask[window].size else mask[window]
        if not inside.any():
            raise CtsdkError(f"`roi={region}` holds no voxel. The volume spans {grid.bounds.round(2).tolist()} mm.")
        mask[window] |= inside
    data_range = float(reference.max()) - float(reference.min()) or abs(float(reference.max())) or 1.0

    def sums(corner: tuple[int, ...]) -> tuple[float, float]:
        """Of one block, with the surroundings that SSIM looks at. Its temporary arrays are many."""
        block, halo = tuple(slice(start, start + BLOCK) for start in corner), SSIM_WINDOW // 2
        if not (inside := mask[block]).any():
            return 0, 0
        box = tuple(slice(max(start - halo, 0), start + BLOCK + halo) for start in corner)
        own = tuple(slice(min(start, halo), min(start, halo) + BLOCK) for start in corner)
        a, b = values[box].astype(float), reference[box].astype(float)
        return np.square(a - b)[own][inside].sum(), _ssim_map(a, b, data_range)[own][inside].sum()

    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8)) as pool:
        corners = product(*(range(0, size, BLOCK) for size in mask.shape))
        squares, similarity = np.sum(list(pool.map(sums, corners)), axis=0).tolist()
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
