"""The costly functions that no command stands for. `commands.py` runs this in each folder: python calls.py SCALE."""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import ctsdk
from ctsdk import chest


def industrial(scale: float) -> dict[str, Callable[[], object]]:
    part, scan = ctsdk.load("dent.zarr"), ctsdk.load("scan.zarr")
    volume, grid = part.attenuation(), ctsdk.Grid.around(scan.grid.bounds, 0.8)
    values = volume.resampled(grid).data

    def read(derived: ctsdk.Scan) -> None:
        for view in range(len(derived)):
            derived.read(view)

    return {
        "load": lambda: ctsdk.load("dent.zarr"),
        "save": lambda: ctsdk.save(volume, "saved.zarr", force=True),
        "make_task": lambda: ctsdk.make_task("gear.zarr", candidates=round(1000 * scale)).detectability,
        "projector": lambda: ctsdk.projector(grid, scan.views).forward(values),
        "correct_hardening": lambda: read(ctsdk.correct_hardening(scan)),
    }


def medical() -> dict[str, Callable[[], object]]:
    return {"to_cube": partial(chest.to_cube, ctsdk.load("series")), "frame": partial(chest.frame, "pa.png")}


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
