"""Volumes as bare arrays: NumPy files, and TIFF stacks with ImageJ's calibration."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.paths import suffix
from ctsdk.data.stack import Stack, slabs
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid, mm_per
from ctsdk.io.formats.images import image_files, in_order, irregularity, open_file, open_files, orientation

CLASSIC_TIFF_BYTES = 2**32 - 2**25


def write_npy(path: Path, volume: Volume) -> None:
    if volume.notice:
        raise CtsdkError(f"A .npy file cannot carry this volume's notice ('{volume.notice}'). Use .nii.gz or .tif.")
    header = {"descr": volume.data.dtype.str, "fortran_order": False, "shape": volume.grid.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _, slab in slabs(volume.data):
            file.write(np.ascontiguousarray(slab).data)


def read_npy(path: Path) -> Volume:
    if len(shape := np.load(path, mmap_mode="r", allow_pickle=False).shape) != 3:
        raise CtsdkError(f"{path} has shape {shape}, but a 3D volume, (z, y, x), is needed.")
    return _placed(open_file(path), path)


def write_tiff(path: Path, volume: Volume) -> None:
    grid = volume.grid
    # ImageJ's origin is the index at which a coordinate is zero.
    origin = dict(zip(("zorigin", "yorigin", "xorigin"), grid.index((0, 0, 0)).tolist(), strict=True))
    metadata = {"axes": "ZYX", "spacing": grid.voxel_size[0], "unit": "mm" if volume.placed else "pixel", **origin}
    metadata |= {"vunit": volume.unit or "", "notice": volume.notice, "ctsdk": json.dumps(volume.metadata)}
    images = (image for _, slab in slabs(volume.data) for image in slab.astype(np.float32, copy=False))
    tifffile.imwrite(
        path, images, shape=grid.shape, dtype=np.float32, imagej=True, resolution=tuple(1 / grid.spacing[:2]),
        metadata=metadata, truncate=4 * math.prod(grid.shape) > CLASSIC_TIFF_BYTES,
    )  # fmt: skip


def read_tiff(path: Path) -> Volume:
    """A stack in one file, or a folder with a file for each slice."""
    if not path.is_dir():
        return _placed(open_file(path), path)
    files = in_order(image_files(path))
    if problem := irregularity(files):
        raise CtsdkError(f"The images in {path} are not one whole stack: {problem}.")
    return _placed(open_files(files), files[0])


def _placed(images: Stack, path: Path) -> Volume:
    """The images where ImageJ's calibration in the file `path` puts them, if it has one."""
    metadata: dict[str, Any] = {}
    grid = Grid(images.shape)
    if suffix(path) in (".tif", ".tiff"):
        with reading(path, "a TIFF file"), tifffile.TiffFile(path) as file:
            page: Any = file.pages[0]
            metadata, (per_x, per_y) = file.imagej_metadata or {}, page.resolution
    # ImageJ names the unit of y or z only where it differs from that of x, and escapes what is not ASCII.
    units = [str(metadata.get(f"{axis}unit", metadata.get("unit"))) for axis in "zyx"]
    mm = [mm_per(unit.replace("\\u00B5", "u").replace("\\u00C5", "å")) for unit in units]
    # A single slice does not say how far away the next one is.
    if placed := all(mm) and ("spacing" in metadata or metadata.get("images", 1) == len(images)):
        sizes = np.array([metadata.get("spacing", 1), 1 / per_y, 1 / per_x]) * np.array(mm)
        origin = -sizes * [metadata.get(f"{axis}origin", 0) for axis in "zyx"]
        order = [0, 2, 1] if orientation(page)[0] else [0, 1, 2]
        grid = Grid.from_origin(images.shape, sizes[order], origin[order][::-1])
    notice, own = str(metadata.get("notice", "")), json.loads(metadata.get("ctsdk", "{}"))
    values: Any = Stack(images.shape, images.read)
    unit = None if metadata.get("vunit") in ("", "Gray Value") else metadata.get("vunit")
    return Volume(values, grid, unit, placed, notice, own)
