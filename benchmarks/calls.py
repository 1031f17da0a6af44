"""The public functions that no command stands for. `commands.py` runs this in each folder: python calls.py SCALE."""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import ctsdk
from ctsdk import chest, training

# These take microseconds, whatever the job, or only wait for other processes.
UNTIMED = {
    "address", "available_memory", "default_output", "import_kind", "require_memory", "show_progress", "torch_threads",
    "track", "warn", "example_radiographs", "spread_path", "follow_first", "pick_device", "summed", "wait_for_all",
}  # fmt: skip


def industrial(scale: float) -> dict[str, Callable[[], object]]:
    part, scan, points = ctsdk.load("dent.zarr"), ctsdk.load("scan.zarr"), ctsdk.fibonacci_sphere(round(1e5 * scale))
    volume, grid = part.attenuation(), ctsdk.Grid.around(scan.grid.bounds, 0.8)
    values, few = volume.resampled(grid).data, points[:: round(1000 * scale**0.5) // 10]

    def read(derived: ctsdk.Scan) -> None:
        for view in range(len(derived)):
            derived.read(view)

    def mapped() -> None:
        with ctsdk.mapped(abs, range(len(points))) as results:
            sum(results)

    return {
        "load": lambda: ctsdk.load("dent.zarr"),
        "save": lambda: ctsdk.save(volume, "saved.zarr", force=True),
        "kept_example": lambda: ctsdk.kept_example(Path(f"{time.time_ns()}.zarr"), lambda: {"data": volume.data}),
        "make_task": lambda: ctsdk.make_task("gear.zarr", candidates=round(1000 * scale)).detectability,
        "projector": lambda: ctsdk.projector(grid, scan.views).forward(values),
        "correct_hardening": lambda: read(ctsdk.correct_hardening(scan)),
        "derived_scan": lambda: read(ctsdk.derived_scan(scan, scan.read)),
        "overflowing_rays": lambda: ctsdk.overflowing_rays(scan),
        "create_plugin": lambda: ctsdk.create_plugin("reconstructor", "art"),
        "mapped": mapped,
        "fibonacci_sphere": lambda: ctsdk.fibonacci_sphere(len(points)),
        "perpendiculars": lambda: ctsdk.perpendiculars(points),
        "separation": lambda: ctsdk.separation(few, few),
        "ball_transform": lambda: ctsdk.ball_transform(points[:, 0], 2),
    }


def medical() -> dict[str, Callable[[], object]]:
    """Cubes and models have one size, so only `to_cube` and `frame` get larger inputs."""
    ct = ctsdk.load("series")
    cube = chest.to_cube(ct)
    other, lungs = np.roll(cube, 2, 1), chest.lung_mask(cube)
    return {
        "to_cube": partial(chest.to_cube, ct),
        "frame": partial(chest.frame, "pa.png"),
        **{call.__name__: partial(call, cube) for call in (chest.body_mask, chest.lung_mask, chest.measure)},
        **{call.__name__: partial(call, cube, "pa") for call in (chest.radiograph, chest.ray_sums)},
        **{call.__name__: partial(call, cube, other) for call in (chest.psnr, chest.score)},
        "dice": partial(chest.dice, lungs, lungs),
        **{call.__name__: partial(call, "unet") for call in (training.describe, training.fingerprint)},
        "load_weights": partial(training.load_weights, "unet", torch.nn.Module(), "none."),
    }


def measure(call: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and GB of arrays at the peak. The traced call goes first, so that the timed one imports nothing."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started, peak / 1e9


if __name__ == "__main__":
    print(json.dumps({name: measure(call) for name, call in (industrial(float(sys.argv[1])) | medical()).items()}))
