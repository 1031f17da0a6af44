"""Inputs for `commands.py`, none of which anything was tuned on: python timing_inputs.py DATA FOLDER SCALE."""

import sys
from pathlib import Path

import numpy as np
import pydicom
import tifffile
import trimesh
from PIL import Image

import ctsdk

SCANNER = """
source_to_isocenter = 700
source_to_detector = 1100
detector_shape = [340, 420]
voltage = 190
filters = { Cu = 0.7 }
"""
PATIENTS = ("LIDC-IDRI-0003", "LIDC-IDRI-0008", "Radiogenomics-R01-001")  # which no bundled model learned from


def write_mesh(path: Path, triangles: float) -> None:
    """A bumpy ball that is just 100 mm across."""
    ball = trimesh.creation.uv_sphere(count=[round((triangles / 4) ** 0.5) + 1] * 2)
    ball.vertices *= 1 + 0.1 * np.sin(7 * ball.vertices).prod(axis=1, keepdims=True)
    ball.vertices *= 100 / ball.extents
    ball.export(path)


def write_images(folder: Path, views: int) -> None:
    random, (y, x) = np.random.default_rng(0), np.ogrid[-1:1:700j, -1:1:900j]
    counts = 40_000 * np.exp(-3 * np.sqrt((0.6 - x**2 - y**2).clip(0)))
    noisy = [random.normal(counts, np.sqrt(counts)).astype(np.uint16) for _ in range(7)]
    (folder / "images").mkdir()
    for view in range(views):
        tifffile.imwrite(folder / f"images/{view:04}.tif", noisy[view % len(noisy)])
    tifffile.imwrite(folder / "flat.tif", np.full(counts.shape, 40_000, np.uint16))


def write_series(source: Path, folder: Path, slices: int) -> None:
    """A real series, with slices repeated or left out so that there are so many."""
    real = sorted(map(pydicom.dcmread, source.iterdir()), key=lambda image: float(image.ImagePositionPatient[2]))
    heights = np.linspace(*(float(real[end].ImagePositionPatient[2]) for end in (0, -1)), slices)
    folder.mkdir()
    for number, height in enumerate(heights):
        image = real[number * len(real) // slices]
        image.ImagePositionPatient[2], image.InstanceNumber = round(height, 4), number + 1
        image.SOPInstanceUID, image.SliceThickness = pydicom.uid.generate_uid(), round(heights[1] - heights[0], 4)
        image.save_as(folder / f"{number}.dcm")


def write_chests(data: Path, folder: Path, count: int) -> None:
    (folder / "patients").mkdir()
    for number in range(count):
        (folder / f"patients/{number}.nii.gz").write_bytes((data / f"chest/{PATIENTS[number % 3]}.nii.gz").read_bytes())
    (folder / "cases.csv").write_text("pa\n" + "pa.png\n" * count)


def main(data: Path, folder: Path, scale: float) -> None:
    (folder / "rig.toml").write_text(SCANNER)
    part = ctsdk.phantom("round-heart-gear", 4, output=folder / "gear.zarr")
    settings = {"selector": "circle", "scanner": folder / "rig.toml", "predict": False}
    ctsdk.select(part, round(100 * scale), **settings, output=folder / "circle.zarr")
    write_mesh(folder / "ball.stl", 1e5 * scale)
    write_images(folder, round(100 * scale))
    write_series(data / "dicom/Lung_Dx-A0002", folder / "series", max(round(100 * scale), 40))
    write_chests(data, folder, max(round(scale), 1))
    picture = Image.open(data / "radiographs/nih_00000001_000.png")
    picture.resize((round(1024 * scale**0.5),) * 2).save(folder / "pa.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
