"""The peak memory and the time of `ctsdk reconstruct`, from a stored scan on a detector of 1,000² to a store.

python benchmarks/streaming.py VIEWS [METHOD ...] [--size 512] [--truncated]

Iterative methods run one iteration. With --truncated the part is wider than the detector.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from truth import Ellipsoids, circle


def write_scan(path: Path, count: int, radius: float) -> None:
    """Of a ball on the axis, whose views are all the same."""
    views = circle(np.arange(count) * 360 / count, 600, 0.2, (1000, 1000))
    image = 0.02 * Ellipsoids(radius, parts=[(1, (0, 0, 0), (1, 1, 1), (0, 0, 0))]).projections(views[0])
    ctsdk.save(ctsdk.Scan(np.broadcast_to(image, views.shape), views), path)


def measure(scan: Path, method: str, size: int) -> str:
    output, started = scan.with_name(f"{method}.zarr"), time.perf_counter()
    command = [Path(sys.executable).with_name("ctsdk"), "reconstruct", scan, "--method", method, "-o", output]
    command += ["--shape", f"{size},{size},{size}", *([] if method == "fdk" else ["--iterations", "1"])]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{method} failed")
    seconds, middle = time.perf_counter() - started, slice(size // 2 - 10, size // 2 + 10)
    value = ctsdk.load(output, lazy=True).data[middle, middle, middle].mean() / 0.02
    return f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB, {seconds:.0f} s, {value:.1%} of the true value"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", type=int)
    parser.add_argument("methods", nargs="*", default=["art", "sirt", "fdk"])
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--truncated", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # since a child's peak memory starts at its parent's
            scan = Path(folder) / "scan.zarr"
            pool.submit(write_scan, scan, given.views, 130 if given.truncated else 60).result()
        for method in given.methods:
            print(f"{method}, {given.views} views: {measure(scan, method, given.size)}", flush=True)
