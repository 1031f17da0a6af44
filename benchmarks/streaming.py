"""The peak memory and the time of `ctsdk reconstruct` at 512³, from a stored scan on a 1,000² detector.

python benchmarks/streaming.py VIEWS [METHOD ...] [--overflow]

Iterative methods run one iteration. With --overflow the part is wider than the detector.
"""

import os
import subprocess
import sys
import tempfile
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


def measure(scan: Path, method: str) -> str:
    output = scan.with_name(f"{method}.zarr")
    command = [Path(sys.executable).with_name("ctsdk"), "reconstruct", scan, "--method", method, "-o", output]
    command += ["--shape", "512,512,512", *([] if method == "fdk" else ["--iterations", "1"])]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{method} failed")
    middle = ctsdk.load(output).data[246:266, 246:266, 246:266].mean() / 0.02
    seconds = usage.ru_utime + usage.ru_stime
    return f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB, {seconds:.0f} s of processor time, {middle:.1%} of the true value"


if __name__ == "__main__":
    count, *methods = (argument for argument in sys.argv[1:] if argument != "--overflow")
    with tempfile.TemporaryDirectory() as folder:
        write_scan(Path(folder) / "scan.zarr", int(count), 130 if "--overflow" in sys.argv else 60)
        for method in methods or ("art", "sirt", "fdk"):
            print(f"{method}, {count} views: {measure(Path(folder) / 'scan.zarr', method)}", flush=True)
