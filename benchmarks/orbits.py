"""A C-arm's scans of chest CTs: the HU that come back, and what a planned orbit gains between two screws.

    python benchmarks/orbits.py DATA [--split test] [-k 200] [--patients 6] [--picture FILE.png]

DATA is the folder of real files that the tests use. A patient takes about two minutes on one core.
"""

import argparse
import time
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from patients import between_screws, chests, spine, with_screws
from scipy import ndimage

import ctsdk

C_ARM = Path(__file__).parents[1] / "examples" / "c-arm.toml"
SHAPE = (40, 80, 80)  # what all views see, in voxels of 2.5 mm
FROM_METAL = 30  # mm
PLANS = ("circle", "orbit", "orbit from radiographs")


def planned(ct, regions, k, **limits):
    return ctsdk.select(ct, k, goal="image", path="orbit", roi=regions, scanner=C_ARM, defect_size=6, **limits)


def difference(ct, plan, middle):
    """The reconstruction and the CT around `middle`, on the CT's own voxels."""
    window = ct.grid.window(middle + (np.flip(SHAPE) - 1) * ct.grid.voxel_size[0] * np.array([[-0.5], [0.5]]))
    box, scan = ct.grid[window], ctsdk.simulate(ct, plan, seed=1)
    volume = ctsdk.reconstruct(scan, hu=True, shape=box.shape, voxel_size=box.voxel_size[0], center=box.center)
    return volume, ct.data[window]


def biases(volume, truth):
    """The mean error in soft tissue and in lung, away from their edges and from metal."""
    far = ndimage.distance_transform_edt(truth < 3000, volume.grid.voxel_size) > FROM_METAL
    far |= truth.max() < 3000
    masks = (ndimage.binary_erosion((low < truth) & (truth < high)) & far for low, high in ((0, 80), (-950, -600)))
    return [float(np.mean((volume.data - truth)[mask])) for mask in masks]


def measured(scan, k, pitch):
    cube = ctsdk.chest.to_cube(scan, margin=16)
    plain = ctsdk.Volume(cube, ctsdk.Grid(cube.shape, ctsdk.chest.VOXEL_SIZE), "HU")
    middle = spine(plain)
    ct, regions = with_screws(plain, middle, pitch), between_screws(middle)
    guess = ctsdk.generate(*ctsdk.drr(scan), pixel_size=ctsdk.chest.VOXEL_SIZE).volume
    circle, started = planned(ct, regions, k, elevation=(0, 0)), time.process_time()
    orbit, seconds = planned(ct, regions, k), time.process_time() - started
    plans = circle, orbit, planned(with_screws(replace(guess, notice=None), middle, pitch), regions, k)
    results = [difference(ct, plan, middle) for plan in plans]
    between = np.any([ball.distances(results[0][0].grid) <= 0 for ball in regions], axis=0)
    errors = [float(np.sqrt(np.mean(np.square(volume.data - truth)[between]))) for volume, truth in results]
    ratios = [errors[1] / errors[0], errors[2] / errors[0]]
    return [*biases(*difference(plain, circle, middle)), *biases(*results[1]), *errors[:2], *ratios, seconds], results


def picture(results, path):
    figure = Figure(figsize=(11, 3), layout="constrained")
    volumes = {"CT with screws": results[0][1]} | {n: r[0].data for n, r in zip(PLANS, results, strict=True)}
    for axes, (name, values) in zip(figure.subplots(1, len(volumes)), volumes.items(), strict=True):
        axes.imshow(values[len(values) // 2, 12:-12, 12:-12], cmap="gray", vmin=-600, vmax=900)
        axes.set(title=name, xticks=[], yticks=[])
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("-k", type=int, default=200)
    parser.add_argument("--patients", type=int)
    parser.add_argument("--picture", type=Path)
    given, rows = parser.parse_args(), []
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    columns = "Circle: soft, HU | lung | Orbit: soft, HU | lung | RMSE: circle | orbit | Ratio | From radiographs | s"
    print(f"| Pitch | {columns} |\n" + "|---" * 10 + "|")
    for number, each in enumerate(islice(chests(given.data, given.split), given.patients)):
        pitch = 10 * (number % 2)  # screws in the circle's plane are its worst case
        row, images = measured(each, given.k, pitch)
        rows.append(row)
        print(f"| {pitch} | " + " | ".join(f"{value:.2f}" for value in row) + " |", flush=True)
        if given.picture and not number:
            picture(images, given.picture)
    print("| Mean size | " + " | ".join(f"{value:.2f}" for value in np.abs(rows).mean(axis=0)) + " |")
