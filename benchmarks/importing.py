"""Time and peak memory of `ctsdk import` on a large generated scan, beside a plain loop that does only the arithmetic.

python benchmarks/importing.py FOLDER [VIEWS] [PIXELS]; it needs 6 bytes a pixel of disk there, and frees them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

PLAIN = """
import pathlib, numpy as np, tifffile
flat, dark = (tifffile.imread(name).astype("f4") for name in ("flat.tif", "dark.tif"))
with open("plain.raw", "wb") as out:
    for file in sorted(pathlib.Path("images").iterdir()):
        (-np.log((tifffile.imread(file) - dark) / (flat - dark))).tofile(out)
"""
CIRCLE = "--geometry circle --source-to-isocenter 400 --source-to-detector 1000 --pixel-size 0.2"


def write_scan(folder: Path, views: int, pixels: int) -> None:
    """A noisy ball on an axis three pixels off the middle, with uneven gain and flux."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[-1 : 1 : pixels * 1j, -1 : 1 : pixels * 1j]
    counts = 100 + 40_000 * np.exp(-3 * np.sqrt((0.6 - (x - 6 / (pixels - 1)) ** 2 - y**2).clip(0)))
    counts *= random.normal(1, 0.01, counts.shape)
    noisy = [random.normal(counts * flux, np.sqrt(counts)).astype(np.uint16) for flux in random.normal(1, 0.01, 13)]
    (folder / "images").mkdir()
    for view in range(views):
        tifffile.imwrite(folder / f"images/{view:05}.tif", noisy[view % len(noisy)])
    for name, level in ("flat", 40_100), ("dark", 100):
        tifffile.imwrite(folder / f"{name}.tif", np.full(counts.shape, level, np.uint16))


def measure(name: str, command: list[str], folder: Path) -> None:
    os.sync()  # or the previous run's writing would count here
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, busy = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(
        f"{name:32} {seconds:6.1f} s {busy:6.1f} CPU {usage.ru_utime:5.1f} user {usage.ru_maxrss / 1024:6.0f} MB",
        flush=True,
    )
    shutil.rmtree(folder / "scan.zarr", ignore_errors=True)
    (folder / "plain.raw").unlink(missing_ok=True)


def main(place: str, views: str = "2000", pixels: str = "1000") -> None:
    with tempfile.TemporaryDirectory(dir=place) as name:
        write_scan(folder := Path(name), int(views), int(pixels))
        flags = f"import images {CIRCLE} --angle-step {360 / int(views)} --flat flat.tif --dark dark.tif -o scan.zarr"
        for extra in "--as-given", "", "--bin 2":
            measure(
                extra or "import", [str(Path(sys.executable).with_name("ctsdk")), *f"{flags} {extra}".split()], folder
            )
        measure("tifffile and NumPy to a raw file", [sys.executable, "-c", PLAIN], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
