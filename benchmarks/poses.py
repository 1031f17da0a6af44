"""Gradients for a view's pose: their accuracy, their speed beside nanodrr, and registration by them.

    python benchmarks/poses.py DATA [--split test] [--only accuracy|speed|registration]

DATA is the folder of real files that the tests use. `speed` needs `pip install nanodrr`. Times are processor seconds.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from patients import chests
from torch.nn.functional import grid_sample

import ctsdk
from ctsdk.testing import error

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from register import distance, misplaced, moved, register

SIDE, PIXEL, NEAR, FAR = 200, 2.0, 785, 1200
TRIALS = 5  # for each chest


def view_of(grid: ctsdk.Grid, seed: int) -> ctsdk.Trajectory:
    """From any side, tilted by up to 25 degrees."""
    turn, tilt = np.radians(np.random.default_rng(seed).uniform((0, -25), (360, 25)))
    return ctsdk.Trajectory.facing(
        [np.cos(turn), np.sin(turn), np.tan(tilt)], source_distance=NEAR, detector_distance=FAR, pixel_size=PIXEL,
        detector_shape=(SIDE, SIDE), center=grid.center,
    )  # fmt: skip


def marched(volume: torch.Tensor, grid: ctsdk.Grid, vectors: torch.Tensor) -> torch.Tensor:
    """One view's integrals of the trilinear volume, in steps of under half a voxel, without ctsdk's projector."""
    source, detector, u, v = vectors.reshape(4, 3)
    offsets = torch.arange(SIDE) - (SIDE - 1) / 2
    rays = detector - source + offsets[:, None, None] * v + offsets[:, None] * u
    rays, step = rays / rays.norm(dim=-1, keepdim=True), 0.45 * min(grid.voxel_size)
    reach, half = np.linalg.norm(grid.extent) / 2 + 30, torch.tensor(grid.extent / 2)
    start, rays = ((source - torch.tensor(grid.center)) / half).float(), (rays / half).float()
    points = start + torch.arange(NEAR - reach, NEAR + reach, step)[:, None, None, None] * rays
    return step * grid_sample(volume[None, None], points[None], align_corners=False)[0].sum(dim=1)


def accuracy(volume: ctsdk.Volume, seed: int) -> list[float]:
    """The error of the gradient of the squared distance to a radiograph, by the pose and by the 12 numbers.

    The pose is 15 mm and 10 degrees off, or a fifth of that.
    """
    grid, values, true = volume.grid, torch.tensor(volume.data), view_of(volume.grid, seed)
    target, center, errors = marched(values, grid, torch.tensor(true.vectors)), torch.tensor(grid.center).double(), []
    A = ctsdk.projector(grid, true, "cpu")
    for share in 1, 0.2:
        start, found = torch.tensor(misplaced(true, grid.center, seed, 15 * share, 10 * share).vectors), []
        for project in lambda rows: A(values, vectors=rows), lambda rows: marched(values, grid, rows):
            rows = moved(start, pose := torch.zeros(6, dtype=torch.float64, requires_grad=True), center)
            found.append(torch.autograd.grad((project(rows) - target).square().sum(), [pose, rows]))
        errors += [error(ours.numpy(), exact.numpy()) for ours, exact in zip(*found, strict=True)]
    return errors


def fastest(job: Callable[[], None], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return float(np.median(times[1:]))


def speed(volume: ctsdk.Volume, seed: int) -> list[float]:
    """The ms of a DRR with its pose gradient: ours and nanodrr's, at its defaults; their ratio and distance."""
    import torchio
    from nanodrr.data import Subject
    from nanodrr.drr import render

    grid, values, view = volume.grid, torch.tensor(volume.data), view_of(volume.grid, seed)
    affine = np.diag([*grid.spacing, 1])
    affine[:3, 3] = grid.origin
    image = torchio.ScalarImage(tensor=values.permute(2, 1, 0)[None], affine=affine)
    subject, A = Subject.from_images(image, convert_to_mu=False), ctsdk.projector(grid, view, "cpu")
    inverse = torch.tensor(
        [[[PIXEL / FAR, 0, -SIDE * PIXEL / FAR / 2], [0, PIXEL / FAR, -SIDE * PIXEL / FAR / 2], [0, 0, 1]]]
    )
    start, center, images = torch.tensor(view.vectors), torch.tensor(grid.center).double(), {}

    def theirs(rows: torch.Tensor) -> torch.Tensor:
        source, detector, u, v = rows.reshape(4, 3).float()
        camera = torch.stack([u / PIXEL, v / PIXEL, (detector - source) / FAR, source], dim=1)
        return render(subject, inverse, torch.cat([camera, torch.eye(4)[3:]])[None], torch.tensor([FAR]), SIDE, SIDE)[0]

    def timed(name: str, project: Callable[[torch.Tensor], torch.Tensor], repeats: int) -> float:
        def job() -> None:
            images[name] = project(moved(start, torch.zeros(6, dtype=torch.float64, requires_grad=True), center))
            images[name].square().sum().backward()

        return 1000 * fastest(job, repeats)

    ours, other = timed("ours", lambda rows: A(values, vectors=rows), 15), timed("theirs", theirs, 3)
    return [ours, other, other / ours, error(*(image.detach().numpy() for image in images.values()))]


def registration(volume: ctsdk.Volume, seed: int) -> list[float]:
    """The mm left on the detector, and the seconds. The radiograph is marched, hardened, hazy and noisy."""
    grid, true = volume.grid, view_of(volume.grid, seed)
    integrals = marched(torch.tensor(volume.data), grid, torch.tensor(true.vectors))[0].numpy()
    signal = (np.exp(-0.8 * integrals) + np.exp(-1.3 * integrals)) / 2
    counts = np.random.default_rng(seed).poisson(1e5 * (signal + 0.2 * ctsdk.blur(signal, 20)))
    started = time.process_time()
    found = register(volume, -np.log(counts.clip(1) / 1e5), misplaced(true, grid.center, seed))
    return [distance(found, true, grid.center), time.process_time() - started]


COLUMNS = {
    accuracy: "far: by pose, by vectors; near: by pose, by vectors",
    speed: "ctsdk ms, nanodrr ms, ratio, distance of the images",
    registration: "mm, seconds",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--only")
    arguments = parser.parse_args()
    volumes = [ctsdk.import_part(ct).attenuation(70) for ct in chests(arguments.data, arguments.split)]
    for measure in (each for each in COLUMNS if arguments.only in (None, each.__name__)):
        trials = volumes * (TRIALS if measure is registration else 1)
        rows = np.array([measure(volume, seed) for seed, volume in enumerate(trials)])
        print(f"{measure.__name__} ({COLUMNS[measure]})", rows.round(4), sep="\n")
        for name, row in zip(("least", "median", "90%", "most"), np.quantile(rows, (0, 0.5, 0.9, 1), 0), strict=True):
            print(name, row.round(4))
