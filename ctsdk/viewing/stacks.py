"""A volume or a scan, made small enough for a page."""

import math
from typing import Any

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.progress import track
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.io.page import packed
from ctsdk.surfaces.blocks import slab_depth

MOST_VALUES = 2**24  # which make a page of up to 45 MB
MOST_PIXELS = 512**2  # of a projection


def volume_page(volume: Volume) -> dict[str, Any]:
    """The values of view.html."""
    grid, factors = volume.grid, np.ones(3, int)
    while (np.array(grid.shape) // factors).prod(dtype=float) > MOST_VALUES:
        factors[np.where(grid.shape // factors > 1, factors * grid.voxel_size, np.inf).argmin()] += 1
    depth = max(slab_depth(volume.data) // factors[0], 1) * factors[0]
    starts = track(range(0, grid.shape[0] - factors[0] + 1, depth), "Reading")
    values = np.concatenate([_binned(volume.data[start : start + depth], factors) for start in starts])
    unit = "mm" if volume.placed else "voxels"
    sizes = f" of {' x '.join(f'{size:.4g}' for size in grid.spacing)} mm" * volume.placed
    shown = f", shown as means over {' x '.join(map(str, factors[::-1]))}" * bool(factors.max() > 1)
    description = f"{' x '.join(map(str, grid.shape[::-1]))} voxels{sizes} along x, y and z{shown}."
    return {
        **_stack(values, factors * grid.voxel_size, grid.point((factors - 1) / 2)[::-1], [0, 1, 2], unit),
        "description": description + f" Values are in {volume.unit}." * bool(volume.unit),
        "notice": volume.notice,
    }


def scan_page(scan: Scan) -> dict[str, Any]:
    count, rows, columns = scan.views.shape
    factor = math.ceil(math.sqrt(rows * columns / MOST_PIXELS))
    factors = np.minimum(factor, (rows, columns))
    step = math.ceil(count * (rows // factors[0]) * (columns // factors[1]) / MOST_VALUES)
    values = np.stack([_binned(scan.projections[view], factors) for view in track(range(0, count, step), "Reading")])
    shown = f", shown as means over {factor} x {factor}" * (factor > 1) + f". One view in {step} is shown" * (step > 1)
    return {
        **_stack(values, [step, *factors], [0, *(factors - 1) / 2], [0], ""),
        "description": f"{count} views of {rows} rows and {columns} columns{shown}. Values are line integrals.",
    }


def _binned(values: Any, factors: np.ndarray) -> np.ndarray:
    return summed(np.asarray(values, np.float32), factors.tolist()) / np.float32(factors.prod())


def _stack(values: np.ndarray, sizes: Any, origin: Any, planes: list[int], unit: str) -> dict[str, Any]:
    """What is not finite, such as a dead pixel, is shown as the lowest value."""
    known = values[finite] if (finite := np.isfinite(values)).any() else np.zeros(1)
    low, step = float(known.min()), float(np.ptp(known)) / 65535 or 1.0
    codes = np.rint((np.where(finite, values, low) - low) / step).astype("<u2")
    window = np.quantile(known[:: 1 + len(known) // 10**6], (0.001, 0.999)).tolist()
    stack = {
        "shape": values.shape, "sizes": np.asarray(sizes).tolist(), "origin": np.asarray(origin).tolist(), "low": low,
        "step": step, "window": window if window[0] < window[1] else [low, low + 65535 * step], "planes": planes,
        "unit": unit,
    }  # fmt: skip
    return {"stack": stack, "codes": packed(codes.tobytes())}
