"""Every reconstructor at its defaults: on exact projections, on parts wider than the detector, and on a noisy gear.

python benchmarks/reconstruction_accuracy.py
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_erosion

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from truth import Ellipsoids, circle, error, exact_scan, free_poses

METHODS = ("art", "sirt", "cgls", "fdk", "tv", "mbir")
INSERTS = [
    (1.0, (-0.3, 0.25, 0.1), (0.2, 0.16, 0.25), (0.3, 0, 0.9)),
    (-0.5, (0.35, -0.1, -0.15), (0.18, 0.28, 0.2), (0, 0.4, 0.1)),
]


def row(name, scan, score, **settings):
    cells = []
    for method in METHODS:
        try:
            cells.append(score(ctsdk.reconstruct(scan, method, **settings)))
        except ctsdk.CtsdkError:
            cells.append("refused")
    print("|", " | ".join([name, *cells]), "|", flush=True)


def uniform_regions():
    shape = Ellipsoids(36, parts=[(1, (0.03, 0, -0.02), (0.9, 0.72, 0.58), (0.1, -0.3, 0.5)), *INSERTS])

    def worst(volume):
        truth = shape.volume(volume.grid)
        means = [volume.data[binary_erosion(truth == value, iterations=2)].mean() / value for value in (1, 2, 0.5)]
        return f"{np.abs(np.array(means) / 0.02 - 1).max():.1%}"

    ring, free = circle(np.arange(120) * 3, 400, 1.4, (56, 76)), free_poses(80, 5, 400, 1.4, (76, 76))
    for name, views in ("a circle of 120 views", ring), ("80 free poses", free):
        row(f"Worst uniform region, {name}", exact_scan(views, shape, ctsdk.Grid((52, 64, 72), 1)), worst)


def overflow():
    def middle_and_rim(volume):
        x, y, _ = volume.grid.coordinates()
        radius, plane = np.hypot(x, y)[0], volume.data[volume.grid.shape[0] // 2] / 0.02
        return f"{plane[radius < 10].mean():.2f}, {plane[(radius > 21) & (radius < 23.5)].mean():.2f}"

    views = circle(np.arange(72) * 5, 400, 1.6, (12, 40))  # the field of view is 48 mm wide
    for times in 1.5, 3:
        shape = Ellipsoids(24 * times, parts=[(1, (0.08, -0.05, 0), (1.1, 0.9, 1.5), (0, 0, 1))])
        row(f"Middle and rim of a solid {times} times as wide as the view", exact_scan(views, shape), middle_and_rim)


def gear():
    fine, part = (ctsdk.phantom("heart-gear", voxel_size=size) for size in (0.6, 1.2))
    scanner, pores = ctsdk.Scanner(detector_shape=(128, 128)), (replace(part.regions[0], radius=2),)
    for count, selector in (25, "uniform"), (100, "circle"):
        plan = ctsdk.select(part, count, selector=selector, scanner=scanner, defect_size=6)
        scan = replace(ctsdk.simulate(replace(fine, defects=pores), plan), grid=part.grid)
        truth = replace(part, defects=pores).attenuation(scan.effective_energy)
        for name, prior in ("", None), (", with the prior", part):
            label = f"Error of a gear, {count} `{selector}` views{name}"
            row(label, scan, lambda volume, truth=truth: f"{error(volume.data, truth.data):.1%}", prior=prior)


if __name__ == "__main__":
    print("| |", " | ".join(f"`{method}`" for method in METHODS), "|\n|" + "---|" * (len(METHODS) + 1))
    uniform_regions()
    overflow()
    gear()
