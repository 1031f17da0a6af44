"""The `ranking` selector: training from nothing, scoring a stored scan, and one step of the `paper` preset.

python benchmarks/ranking.py FOLDER [train] [score] [paper]
"""

import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import ctsdk

GEARS = ("heart-gear", "round-heart-gear", "dent-gear")


@contextmanager
def timed(name: str):
    wall, processor = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    seconds = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - processor:.1f} s of processor time"
    print(f"{name}: {seconds}, {peak:.1f} GB at most so far", flush=True)


def part(folder: Path, gear: str, variant: int) -> Path:
    path = folder / f"{gear}-{variant}.zarr"
    return path if path.exists() else ctsdk.save(ctsdk.phantom(gear, variant), path)


def train(folder: Path) -> None:
    parts = [part(folder, gear, variant) for gear in GEARS for variant in range(5)]
    with timed("Simulating, labelling and training on 15 gears"):
        ctsdk.train("selector", parts, folder / "model", k=100, scanner="paper")


def score(folder: Path) -> None:
    gear, scan = part(folder, GEARS[0], 5), folder / "all.scan.zarr"
    if not scan.exists():
        ctsdk.simulate(gear, ctsdk.select(gear, 1000, selector="uniform", scanner="paper"), output=scan)
    for name in "Scoring 1,000 stored projections, with importing torch and timm", "Scoring them again":
        with timed(name):
            ctsdk.select(scan, 100, model=folder / "model")


def paper(folder: Path) -> None:
    with timed("The paper preset: simulating a gear, one step and one validation"):
        options = {"ranking.steps": 1}
        ctsdk.train("selector", part(folder, GEARS[0], 0), folder / "paper", preset="paper", options=options)


if __name__ == "__main__":
    for stage in train, score, paper:
        if stage.__name__ in (sys.argv[2:] or [stage.__name__]):
            stage(Path(sys.argv[1]))
