"""Volumes as bare arrays: NumPy files, and TIFF stacks with ImageJ's calibration."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ctsdk.data.volume import Volume
from ctsdk.errors import CtsdkError
from ctsdk.geometry.grid import Grid

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "um": 1e-3, "micron": 1e-3, "\\u00B5m": 1e-3, "inch": 25.4}


def write_npy(path: Path, volume: Volume) -> None:
    if volume.notice:
        raise CtsdkError(f"A .npy file cannot carry this volume's notice ('{volume.notice}'). Use .nii.gz or .tif.")
    with path.open("wb") as file:
        np.save(file, volume.data)


def read_npy(path: Path) -> Volume:
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    grid = _counted(path, mapped.shape)
    return Volume(np.array(mapped, dtype=np.float32, order="C"), grid, None, placed=False)


def write_tiff(path: Path, volume: Volume) -> None:
    grid = volume.grid
    # ImageJ's origin is the index at which a coordinate is zero.
    origin = dict(zip(("zorigin", "yorigin", "xorigin"), grid.index((0, 0, 0)).tolist(), strict=True))
    metadata = {"axes": "ZYX", "spacing": grid.voxel_size[0], "unit": "mm" if volume.placed else "pixel", **origin}
    metadata |= {"vunit": volume.unit or "", "notice": volume.notice, "ctsdk": json.dumps(volume.metadata)}
    data = volume.data.astype(np.float32, copy=False)
    tifffile.imwrite(path, data, imagej=True, resolution=tuple(1 / grid.spacing[:2]), metadata=metadata)


def read_tiff(path: Path) -> Volume:
    with tifffile.TiffFile(path) as file:
        stack, metadata = file.series[0], file.imagej_metadata or {}
        shape = stack.shape if len(stack.shape) > 2 or not metadata else (1, *stack.shape)
        if "S" in stack.axes and stack.axes.endswith("S"):
            raise CtsdkError(f"{path} holds colour images, but a stack of grey ones is needed.")
        grid = _counted(path, shape)
        if metadata.get("images", shape[0]) != shape[0]:
            raise OSError(f"it holds {shape[0]} of {metadata['images']} slices")
        data = stack.asarray().astype(np.float32, copy=False).reshape(shape)
        page: Any = file.pages[0]
        per_x, per_y = page.resolution
    mm = MM_PER_UNIT.get(metadata.get("unit", ""))
    if mm:
        sizes = np.array([metadata.get("spacing", 1), 1 / per_y, 1 / per_x]) * mm
        origin = -sizes * [metadata.get(f"{axis}origin", 0) for axis in "zyx"]
        grid = Grid.from_origin(shape, sizes, origin[::-1])
    notice, own = str(metadata.get("notice", "")), json.loads(metadata.get("ctsdk", "{}"))
    return Volume(data, grid, metadata.get("vunit") or None, bool(mm), notice, own)


def _counted(path: Path, shape: tuple[int, ...]) -> Grid:
    if len(shape) != 3:
        raise CtsdkError(f"{path} has shape {shape}, but a 3D volume, (z, y, x), is needed.")
    grid = Grid(shape)
    grid.require_memory(8, f"Reading {path}")
    return grid
