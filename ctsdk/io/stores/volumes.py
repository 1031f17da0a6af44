"""Volumes as OME-Zarr 0.5."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ctsdk._base.errors import CtsdkError
from ctsdk.data.stack import SLAB, slabs
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid, mm_per
from ctsdk.io.stores.store import Store, create_array, create_store


def write_image(group: zarr.Group, data: np.ndarray, grid: Grid) -> None:
    array = create_image(group, grid, data.dtype)
    for first, slab in slabs(data):
        write_slices(array, first, slab)


def write_slices(array: zarr.Array, first: int, slab: np.ndarray) -> None:
    """A row of chunks at a time, as zarr copies all that it is given."""
    depth, height, _ = array.chunks
    for z, y in product(range(0, len(slab), depth), range(0, slab.shape[1], height)):
        piece = slab[z : z + depth, y : y + height]
        array[first + z : first + z + len(piece), y : y + height] = piece


def create_image(group: zarr.Group, grid: Grid, dtype: Any, depth: int = SLAB) -> zarr.Array:
    """Make `group` an image that OME-Zarr viewers open, in chunks of `depth` slices that are yet to be written."""
    array = create_array(group, "0", grid.shape, dtype, (depth, SLAB, SLAB), ("z", "y", "x"))
    placement = [
        {"type": "scale", "scale": list(grid.voxel_size)},
        {"type": "translation", "translation": grid.origin[::-1].tolist()},
    ]
    image = {
        "axes": [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"],
        "datasets": [{"path": "0", "coordinateTransformations": placement}],
    }
    group.attrs["ome"] = {"version": "0.5", "multiscales": [image]}  # type: ignore[list-item]
    return array


def write_volume(path: Path, volume: Volume) -> None:
    group = create_store(path, "volume", volume.made_by, grid=volume.grid.describe(), **volume.description())
    write_image(group, volume.data, volume.grid)


def read_volume(store: Store) -> Volume:
    if store.header:
        description = {key: store.header[key] for key in ("unit", "placed", "notice", "metadata", "made_by")}
        values: Any = store.lazy("0")
        return Volume(values, Grid(**store.header["grid"]), **description)
    attributes: dict[str, Any] = store.group.attrs.asdict()
    image = attributes.get("ome", attributes)["multiscales"][0]  # version 0.4 has no "ome" around it
    level, axes = image["datasets"][0], image["axes"]
    data: Any = store.lazy(level["path"])
    if [axis["name"].lower() for axis in axes[-3:]] != list("zyx") or any(size != 1 for size in data.shape[:-3]):
        raise CtsdkError(f"{store.path} must hold one volume with the axes z, y, x.")
    scale, origin = np.ones(3), np.zeros(3)
    for step in level["coordinateTransformations"] + image.get("coordinateTransformations", []):
        factor = np.array(step.get("scale", [1] * 3)[-3:])
        scale, origin = scale * factor, origin * factor + step.get("translation", [0] * 3)[-3:]
    units = [axis.get("unit", "millimeter") for axis in axes[-3:]]
    if unknown := [unit for unit in units if not mm_per(unit)]:
        raise CtsdkError(f"{store.path} has an axis in '{unknown[0]}', which is no length. Save it in millimeter.")
    mm = np.array([mm_per(unit) for unit in units])
    grid = Grid.from_origin(data.shape[-3:], scale * mm, (origin * mm)[::-1])
    data = data if len(data.shape) == 3 else np.reshape(data, grid.shape)
    return Volume(data, grid, None, placed=all("unit" in axis for axis in axes[-3:]))
