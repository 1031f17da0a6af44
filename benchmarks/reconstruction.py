"""`art`, `sirt` and `fdk` beside RTK's, in one run: time, and error on exact projections.

pip install ".[benchmark]" && python benchmarks/reconstruction.py [VOXELS ...]

Our times are those of the whole `ctsdk.reconstruct`. Both sides do the same number of iterations, non-negative.
"""

import sys
import time
from pathlib import Path

import numpy as np

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rtk import Rtk
from truth import Ellipsoids, circle, error

SIDE, ATTENUATION = 102.4, 0.03  # mm, and 1/mm
SHAPE = Ellipsoids(SIDE / 2)
# By voxels along a side: each method's views and iterations. They are few, as RTK takes long.
CASES = {
    300: {"fdk": (180, None)},
    256: {"art": (32, 2), "sirt": (24, 3)},
    128: {"art": (60, 3), "sirt": (30, 10), "fdk": (240, None)},
}


def compare(size: int, method: str, count: int, iterations: int | None) -> list[str]:
    grid, pixels = ctsdk.Grid((size,) * 3, SIDE / size), round(375 * size / 256)
    # About y, as RTK's FDK needs; with an odd number of views, so that none are opposite.
    angles = np.arange(count) * 360 / (count if method == "fdk" else count + 1)
    views = circle(angles, 1000, 0.54 * 256 / size, (pixels, pixels), turn=(-np.pi / 2, 0, 0))
    images = np.concatenate([ATTENUATION * SHAPE.projections(views[view]) for view in range(count)])
    scan, rtk = ctsdk.Scan(images, views, grid=grid), Rtk(grid, views)
    peer = {
        "art": lambda: rtk.sart(images, iterations, 1.0),
        "sirt": lambda: rtk.sart(images, iterations, 1.0, count),
        "fdk": lambda: rtk.fdk(images),
    }
    truth, seconds, errors = ATTENUATION * SHAPE.volume(grid), [], []
    for run in lambda: ctsdk.reconstruct(scan, method, iterations=iterations, projector="cpu").data, peer[method]:
        started = time.perf_counter()
        volume = run()
        seconds.append(time.perf_counter() - started)
        errors.append(error(volume, truth))
    job = f"{count} views" + (f", {iterations} iterations" if iterations else "")
    times = [f"{seconds[0]:.2f}", f"{seconds[1]:.2f}", f"{seconds[1] / seconds[0]:.1f}x"]
    return [f"`{method}`", f"{size}³, {pixels}², {job}", *times, f"{errors[0]:.2%} / {errors[1]:.2%}"]


if __name__ == "__main__":
    for method in "art", "sirt", "fdk":  # loads both sides' code
        compare(16, method, 8, None if method == "fdk" else 1)
    print("| Method | Job | ctsdk, s | RTK, s | Speed | Error: ctsdk / RTK |\n|---|---|---|---|---|---|")
    for size in [int(argument) for argument in sys.argv[1:]] or CASES:
        for method, job in CASES[size].items():
            print("|", " | ".join(compare(size, method, *job)), "|", flush=True)
