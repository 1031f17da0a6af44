"""The chest CTs that the medical benchmarks share."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ctsdk

MOST = 6  # as many as the `test` split has


def chests(data: Path, split: str) -> Iterator[ctsdk.Volume]:
    with (data / "chest" / "patients.csv").open() as table:
        files = [row["file"] for row in csv.DictReader(table) if row["split"] == split]
    yield from (ctsdk.load(data / "chest" / file, "volume") for file in files[:: len(files) // MOST][:MOST])


def spine(ct: ctsdk.Volume) -> np.ndarray:
    """A point in it at the lungs' mid-height, a little behind the middle of its bone."""
    hu = ct.data.clip(-1000)
    body = ctsdk.chest.body_mask(hu)
    lungs = np.argwhere(ctsdk.chest.lung_mask(np.where(body, hu, -1000)))
    z, y, x = lungs.mean(axis=0).round().astype(int)
    bone = np.argwhere((body & (hu > 200))[z - 8 : z + 9, y + 6 :, x - 16 : x + 17])
    return ct.grid.point((z, y + 6 + np.quantile(bone[:, 1], 0.6), x - 16 + np.median(bone[:, 2])))


def with_screws(ct: ctsdk.Volume, middle: np.ndarray, pitch: float = 0) -> ctsdk.Volume:
    """Two titanium pedicle screws of 6.5 x 45 mm, 36 mm apart. Each turns 12 degrees inwards, and `pitch` upwards."""
    window = ct.grid.window([middle - 40, middle + 40])
    box = ct.grid[window]
    fine = ctsdk.Grid(np.multiply(box.shape, 4), np.divide(box.voxel_size, 4), box.center)
    points, inside = np.stack(np.broadcast_arrays(*fine.coordinates()), axis=-1) - middle, np.zeros(fine.shape, bool)
    for side in -1, 1:
        axis = np.array([-side * np.tan(np.radians(12)), -1, np.tan(np.radians(pitch))])
        axis, offsets = axis / np.linalg.norm(axis), points - (18 * side, 0, 0)
        inside |= (np.abs(offsets @ axis) < 22.5) & (np.linalg.norm(np.cross(offsets, axis), axis=-1) < 3.25)
    titanium, water = (ctsdk.Material.parse(name).attenuation(70) for name in ("titanium", "water"))
    share, hu = ctsdk.summed(inside.astype(np.float32), (4, 4, 4)) / 64, ct.data.clip(-1000, 2500)
    hu[window] += share * (1000 * (titanium / water - 1) - hu[window])
    return ctsdk.Volume(hu, ct.grid, "HU")


def between_screws(middle: np.ndarray) -> list[ctsdk.Ball]:
    """Three balls in a row along the gap, at least 4 mm from the metal."""
    return [ctsdk.Ball(*np.add(middle, (0, along, 0)), 7) for along in (-14, 0, 14)]
