"""Random few-view scans of random objects."""

import math
from collections.abc import Sequence

import numpy as np

import ctsdk
from ctsdk_recon.restorer.objects import log_uniform, random_object

# In slices and voxels across. Slabs are wide for their cost.
SLABS = [(16, 200), (24, 160), (24, 160), (32, 136), (48, 112)]
CUBES = (32, 48, 64, 80)


def random_scan(rng: np.random.Generator, real: Sequence[np.ndarray]) -> tuple[ctsdk.Scan, np.ndarray]:
    """The scan, and the volume that it shows. Voxels are 1 mm wide."""
    cube, ideal = rng.random() < 0.25, rng.random() < 0.27
    slices, width = [int(rng.choice(CUBES))] * 2 if cube else SLABS[rng.integers(len(SLABS))]
    grid = ctsdk.Grid((slices, width, width))
    truth, views = random_object(rng, grid.shape, real, ideal) + np.float32(1e-6), _views(rng, grid, cube)
    if ideal or rng.random() < 0.25:  # sharper than the method's own model can be
        fine = truth if ideal else truth.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        truth, rays = ctsdk.summed(fine, (2, 2, 2)) / 8, int(rng.choice([1, 2, 2]))
        operator = ctsdk.projector(ctsdk.Grid(fine.shape, 0.5), views.subdivided(rays), "cpu")
        integrals = ctsdk.summed(operator.forward(fine), (rays, rays)) / rays**2
        # Even these voxels blur a true surface a little.
        side = rng.uniform(0, 0.04) / float(np.median(views.pixel_size_at(grid.center))) ** 2
        integrals = ctsdk.convolved(integrals, [[-side, 1 + 2 * side, -side]] * 2)
    else:
        integrals = ctsdk.projector(grid, views, "cpu").forward(truth)
    scale = log_uniform(rng, 0.8, 4.5) / float(integrals.max())
    photons = log_uniform(rng, 1e4, 6e5) if rng.random() < 0.8 else log_uniform(rng, 1e3, 1e7)
    counts = rng.poisson(photons * np.exp(-scale * integrals)).clip(1)
    return ctsdk.Scan(-np.log(counts / photons).astype(np.float32), views, grid=grid), scale * truth


def _views(rng: np.random.Generator, grid: ctsdk.Grid, cube: bool) -> ctsdk.Trajectory:
    count = int(log_uniform(rng, 12, 30) if rng.random() < (0.5 if cube else 0.85) else log_uniform(rng, 8, 150))
    slices, width, _ = grid.shape
    distance, pixel = (
        width * log_uniform(rng, 2, 8),
        log_uniform(rng, 0.6, 1.2 if rng.random() < (0.6 if cube else 0.9) else 3),
    )
    widening = distance / (distance - 0.87 * width)
    across = math.ceil(1.45 * width * math.sqrt(widening) / pixel)
    if cube and rng.random() < 0.5:
        directions = rng.normal(size=(count, 3)) * 0.15 + ctsdk.fibonacci_sphere(count)
        side = math.ceil(1.2 * across)
        return ctsdk.Trajectory.facing(
            directions, source_distance=distance, detector_distance=2 * distance, pixel_size=2 * pixel,
            detector_shape=(side, side),
        )  # fmt: skip
    arc = rng.choice([360 if count % 2 else 180, 180, 360, rng.uniform(110, 200)], p=[0.6, 0.2, 0.12, 0.08])
    angles = rng.uniform(0, 360) * (rng.random() < 0.6) + np.arange(count) * arc / count
    return ctsdk.Trajectory.circle(
        angles, source_to_isocenter=distance, source_to_detector=2 * distance, pixel_size=2 * pixel,
        detector_shape=(math.ceil(slices * widening / pixel) + 4, across),
    )  # fmt: skip
