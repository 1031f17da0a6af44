"""The `cpu` projector beside RTK, in one run: time per view, and error against exact line integrals.

pip install ".[benchmark]" && python benchmarks/projector.py [ROWS]

To time the AVX2 path on a processor with AVX-512, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx2,+fma.
"""

import sys
import time
from pathlib import Path

import numpy as np

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rtk import Rtk
from truth import Blob, Ellipsoids, error, free_poses

SIDE = 102.4  # mm
CASES = [(256, 3000, 32), (128, 3000, 32), (512, 3000, 16), (256, 300, 32)]  # voxels, source distance, views


def milliseconds(calls, views, rounds=2):
    """The best round of each call; the calls take turns, so that they meet the same load."""
    best = np.full(len(calls), np.inf)
    for _ in range(rounds):
        for index, (function, data) in enumerate(calls):
            started = time.perf_counter()
            function(data)
            best[index] = min(best[index], time.perf_counter() - started)
    return best * 1000 / views


def row(size: int, distance: float, count: int) -> list[str]:
    grid, views = ctsdk.Grid((size,) * 3, SIDE / size), free_poses(count, seed=1, distance=distance)
    ours, errors = ctsdk.projector(grid, views, "cpu"), []
    for shape in Ellipsoids(SIDE / 2), Blob(SIDE / 16, (5, -3, 8)):
        volume, truth = shape.volume(grid), shape.projections(views[:6])
        mine, theirs = (error(operator.forward(volume), truth) for operator in (ours[:6], Rtk(grid, views[:6])))
        errors.append(f"{mine:.3%} / {theirs:.3%} ({mine / theirs:.2f})")
    identity = ours[:6].adjoint_error()
    Rtk(grid, views[:1]).back(np.zeros(views[:1].shape, np.float32))  # loads its code

    # Timed on a volume without empty space, which ours would skip.
    volume, peer = np.random.default_rng(0).random(grid.shape, np.float32), Rtk(grid, views)
    images = ours.forward(volume)
    calls = [(ours.forward, volume), (ours.adjoint, images), (peer.forward, volume), (peer.back, images)]
    times = milliseconds(calls, count)
    speed = [
        f"{times[0]:.1f} + {times[1]:.1f}",
        f"{times[2]:.0f} + {times[3]:.0f}",
        f"{times[2:].sum() / times[:2].sum():.1f}x",
    ]
    return [f"{size}³", f"{distance} mm", *speed, *errors, f"{identity:.0e}"]


if __name__ == "__main__":
    header = [
        "Volume",
        "Source",
        "cpu, ms",
        "RTK, ms",
        "Speed",
        "Ellipsoids: cpu / RTK",
        "Gaussian: cpu / RTK",
        "Adjoint",
    ]
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for case in CASES[: int(sys.argv[1]) if sys.argv[1:] else None]:
        print("|", " | ".join(row(*case)), "|", flush=True)
