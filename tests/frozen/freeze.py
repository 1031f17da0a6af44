"""Write small stores and models of every kind, and what they hold, into an archive that the tests open for ever after.

Run it once for each new format version, with the release that writes it: python freeze.py format-2.zip
"""

import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from contents import computed, stores

import ctsdk


def industrial(folder):
    grid = ctsdk.Grid((10, 12, 14), (1.5, 1.0, 1.25), (1, -2, 3))
    fractions = np.zeros((2, *grid.shape), np.float32)
    fractions[0, 1:-1, 1:-1, 1:8], fractions[1, 2:-2, 3:-2, 8:12] = 1, 0.75
    materials = tuple(map(ctsdk.Material.parse, ("Al", "PEEK")))
    part = ctsdk.Part(fractions, grid, materials, (ctsdk.Ball(-2, -2, 3, 2.5),), (ctsdk.Ball(-2, -2, 3, 4),))
    ctsdk.save(part, folder / "part.zarr")
    holder = ctsdk.Part(np.ones((1, 2, 4, 4), np.float32), ctsdk.Grid((2, 4, 4), 2.0, (1, -2, -7)), materials[1:])
    scanner = ctsdk.Scanner(detector_shape=(20, 24), voltage=120, source_to_isocenter=300, source_to_detector=500)
    pose = np.array([[0, -1, 0, 1], [1, 0, 0, -2], [0, 0, 1, 0], [0, 0, 0, 1.0]])
    plan = ctsdk.select(
        folder / "part.zarr", 6, scanner=scanner, candidates=40, defect_size=5, selector="pulp", fixture=holder,
        part_pose=pose, elevation=(-60, 60), output=folder / "plan.zarr",
    )  # fmt: skip
    scan = ctsdk.simulate(part, plan, seed=3, output=folder / "scan.zarr")
    counts = 1000 * np.exp(-np.asarray(scan.projections))
    counts[2, 3, 4] = np.nan
    ctsdk.import_scan(counts, plan, flat=1000, material="Al", output=folder / "imported.zarr")
    ctsdk.save(replace(ctsdk.reconstruct(scan), notice="A notice."), folder / "volume.zarr")
    ctsdk.kept_example(folder / "example.zarr", lambda: {"label": np.arange(12, dtype=np.float32).reshape(4, 3)})


def chest(folder, scans):
    z, y, x = np.ogrid[-1:1:128j, -1:1:128j, -1:1:128j]
    for number in range(2):
        lumps = np.kron(np.random.default_rng(number).integers(-3, 4, (4, 4, 4)) * 30, np.ones((32, 32, 32)))
        hu = np.where((x / 0.85) ** 2 + (y / 0.6) ** 2 < 1, lumps, -1024)
        hu[((abs(x) - 0.38) / 0.3) ** 2 + (y / 0.42) ** 2 + (z / (0.7 - 0.1 * number)) ** 2 < 1] = -850
        ctsdk.save(ctsdk.Volume(hu.astype(np.int16), ctsdk.Grid(hu.shape, 2.5), "HU"), scans / f"{number}.nii")
    (scans / "patients.csv").write_text("file,split\n0.nii,train\n1.nii,test\n")
    ctsdk.prepare(scans, folder / "dataset.zarr")
    for kind, name, uses in (
        ("tokenizer", "vqgan", ()),
        ("generator", "unet", ()),
        ("generator", "gpt", ("vqgan", "unet")),
    ):
        options = {f"{name}.precision": "float32", f"{name}.validate_every": 1000}
        uses = [folder / used for used in uses]
        ctsdk.train(
            kind, folder / "dataset.zarr", folder / name, plugin=name, preset="tiny", uses=uses, options=options
        )
        for picture in (folder / name).glob("*.png"):
            picture.unlink()
        if name != "unet":  # one checkpoint is enough to resume from
            (folder / name / "checkpoint.safetensors").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as kept, tempfile.TemporaryDirectory() as scans:
        folder = Path(kept)
        industrial(folder)
        chest(folder, Path(scans))
        found = stores(folder)
        arrays = {key: value for key, value in found.items() if isinstance(value, np.ndarray)}
        np.savez_compressed(folder / "stored.npz", **arrays)
        (folder / "stored.json").write_text(json.dumps({key: found[key] for key in found if key not in arrays}))
        np.savez_compressed(folder / "computed.npz", **computed(folder))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
