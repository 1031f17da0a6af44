"""`inspect` on volumes that were made without ctsdk.

    python benchmarks/porosity.py accuracy [--seeds 12]
    python benchmarks/porosity.py speed FOLDER [--side 512] [--pores 10000] [--format npy]

`accuracy` draws random parts, with 5% noise and 12% cupping. `speed` times the whole command, and checks its result.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.special import ndtr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import ctsdk
import solids
import volumes

VOXEL, SHAPE = 0.2, (120, 124, 128)
RIGS = ((0.5, 0), (0.8, 0), (1.1, 0), (0.8, 0.7))  # the blur, and the grain of the noise, in voxels


def random_part(random):
    a, b, c = random.uniform(5, 6.5, 3)
    bodies = (
        [solids.box((-a, -b, -c), (a, b, c)), -solids.cylinder((2, 0, -9), (2, 0, 9), random.uniform(2.5, 4))],
        [solids.cylinder((0, 0, -c), (0, 0, 0), 3 * a), solids.cylinder((0, 0, -1), (0, 0, 8), 1.5 * b)],
        [solids.ellipsoid((0, 0, 0), (3.4 * a, 3 * b, 2.6 * c)), -solids.box((2, -2, -20), (20, 2, 20))],
    )
    return volumes.turned(bodies[random.integers(3)], random.uniform(-90, 90, 3))


def compared(centers, diameters, found, reach):
    """How many are missed and invented, and the errors of the diameters."""
    distances, nearest = KDTree([defect["position"] for defect in found]).query(centers)
    hit = distances < reach
    errors = np.array([defect["diameter"] for defect in found])[nearest[hit]] / diameters[hit] - 1
    return int((~hit).sum()), len(found) - len(set(nearest[hit])), errors


def wall_errors(random, blur, grain, folder):
    """Of the deviation and the thickness of a plate with a rib, whose one face is 0.3 mm off."""
    corners = np.array([(-7, -5), (7, -5), (7, -1), (-2, -1), (-2, 6), (-7, 6)], float)
    mesh = trimesh.creation.extrude_triangulation(corners, np.array([(0, 1, 2), (0, 2, 3), (0, 3, 5), (3, 4, 5)]), 9)
    mesh.apply_translation((0, 0, -4.5)).export(folder / "part.stl")
    off = random.choice([-0.3, 0.3])
    body = [solids.box((-7, -5, -4.5), (7, off - 1, 4.5)), solids.box((-7, -5, -4.5), (-2, 6, 4.5))]
    filled = volumes.shares(volumes.turned(body, random.uniform(-100, 100, 3), random.uniform(-1, 1, 3)), SHAPE, VOXEL)
    volume = ctsdk.Volume(volumes.degraded(filled, random, blur, grain=grain), ctsdk.Grid(SHAPE, VOXEL))
    found = ctsdk.inspect(volume, folder / "part.stl")
    face = (np.abs(found.surface_map.points - (2.5, -1, 0)) < (3, 1, 3)).all(axis=1)
    return found.surface[0].deviation - off, np.nanmedian(found.surface_map.thickness[face]) - 4 - off


def accuracy(seeds, folder):
    print("| Blur, grain | Pores | Missed | Invented | Diameter | Porosity | Surface RMS | Deviation | Thickness |")
    rows = {rig: [] for rig in RIGS}
    for seed in range(seeds):
        random, rig = np.random.default_rng(100 + seed), RIGS[seed % len(RIGS)]
        body = random_part(random)
        pores = volumes.scattered_pores(body, [*[4 * VOXEL] * 25, *random.uniform(4, 12, 15) * VOXEL], random, 0.6, 9)
        values = volumes.degraded(volumes.shares(body + pores, SHAPE, VOXEL), random, rig[0], grain=rig[1])
        found = ctsdk.inspect(ctsdk.Volume(values, ctsdk.Grid(SHAPE, VOXEL)))
        sizes = np.array([2 * pore.half[0] for pore in pores])
        missed, invented, errors = compared([p.center for p in pores], sizes, found.summary()["defects"], VOXEL)
        porosity = 100 * np.pi / 6 * (sizes**3).sum() / (volumes.shares(body, SHAPE, VOXEL).sum() * VOXEL**3)
        distances = volumes.surface_errors(body, found.surface_map.points[:1000], 3 * VOXEL) / VOXEL
        worst = np.abs(errors).max(), found.porosity / porosity - 1, np.sqrt(np.mean(distances**2))
        rows[rig].append((len(pores), missed, invented, *worst, *wall_errors(random, *rig, folder)))
    for rig, table in ((rig, np.array(table)) for rig, table in rows.items() if table):
        counts, (size, share, rms, off, wall) = table[:, :3].sum(axis=0), np.abs(table[:, 3:]).max(axis=0)
        cells = *counts.astype(int), f"{size:.1%}", f"{share:.1%}", f"{rms:.2f}", f"{off:.3f}", f"{wall:.3f}"
        print(f"| {rig[0]}, {rig[1]} |", " | ".join(map(str, cells)), "|")


def write_casting(path, side, count):
    """A cylinder with pores of 4 to 10 voxels, a slice at a time. It gives their centres and diameters in voxels."""
    random, middle, radius = np.random.default_rng(0), (side - 1) / 2, 0.46 * side
    cell = int((0.45 * side**3 / count) ** (1 / 3))
    sites = np.mgrid[: side // cell, : side // cell, : side // cell].reshape(3, -1).T * cell + cell / 2 - middle
    sites = sites[(np.hypot(sites[:, 0], sites[:, 1]) < radius - cell) & (np.abs(sites[:, 2]) < radius - cell / 2)]
    if cell < 14 or len(sites) < count:
        sys.exit("So many pores do not fit. Use a larger --side.")
    centers = random.permutation(sites)[:count] + random.uniform(7 - cell / 2, cell / 2 - 7, (count, 3))
    diameters, axis = random.uniform(4, 10, count), np.arange(side, dtype=np.float32) - np.float32(middle)
    rho = np.hypot(axis[:, None], axis)
    disc = (ndtr((radius - rho) / 0.8) * (0.88 + 0.12 * (rho / radius) ** 2)).astype(np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (side,) * 3})
        for z in axis:
            image, near = (
                disc * np.float32(ndtr((radius - abs(z)) / 0.8)),
                np.abs(centers[:, 2] - z) < diameters / 2 + 3,
            )
            rows, columns = (np.rint(centers[near, i, None] + middle).astype(int) + np.arange(-8, 9) for i in (1, 0))
            dy, dx = axis[rows] - centers[near, 1:2], axis[columns] - centers[near, :1]
            r = np.sqrt(dy[:, :, None] ** 2 + dx[:, None] ** 2 + (centers[near, 2, None, None] - z) ** 2) + 1e-6
            inner, outer = ((diameters[near, None, None] / 2 + sign * r) / 0.8 for sign in (-1, 1))
            tails = (np.exp(-(outer**2) / 2) - np.exp(-(inner**2) / 2)) * 0.8 / np.sqrt(2 * np.pi) / r
            void = ndtr(inner) + ndtr(outer) - 1 + tails  # a ball under a Gaussian blur
            np.multiply.at(image, (rows[:, :, None], columns[:, None]), (1 - void).astype(np.float32))
            file.write((image + np.float32(0.05) * random.standard_normal(image.shape, np.float32)).data)
    return centers, diameters, 100 * (diameters**3).sum() / (12 * radius**3)


def speed(folder, side, count, extension):
    path, truth = folder / f"casting-{side}-{count}.npy", folder / f"casting-{side}-{count}.npz"
    program = str(Path(sys.executable).with_name("ctsdk"))
    if not truth.exists():
        np.savez(truth, *write_casting(path, side, count))
    if not (source := path.with_suffix(f".{extension}")).exists():
        subprocess.run([program, "export", path, "-o", source, "--voxel-size", "0.1"], check=True)
    centers, diameters, porosity = np.load(truth).values()
    with tempfile.TemporaryFile("w+") as printed:
        started = time.perf_counter()
        process = subprocess.Popen([program, "inspect", source, "--voxel-size", "0.1", "--json"], stdout=printed)
        usage, seconds = os.wait4(process.pid, 0)[2], time.perf_counter() - started
        process.wait()
        printed.seek(0)
        found = json.load(printed)
    missed, invented, errors = compared(0.1 * centers, 0.1 * diameters, found["defects"], 0.1)
    processor, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(f"{side}³ as .{extension}, {count} pores: {seconds:.1f} s ({processor:.1f} s of processor), {peak:.2f} GB")
    print(f"{missed} missed, {invented} invented, diameters {errors.min():+.1%} to {errors.max():+.1%}")
    print(f"porosity {found['porosity']:.3g}%, which is {found['porosity'] / porosity - 1:+.1%} off")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("folder", type=Path, nargs="?", help="keeps the volume for the next run")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--pores", type=int, default=10_000)
    parser.add_argument("--format", default="npy")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "accuracy":
            accuracy(given.seeds, Path(scratch))
        else:
            speed(given.folder or Path(scratch), given.side, given.pores, given.format)
