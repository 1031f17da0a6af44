"""Volumes as OME-Zarr 0.5."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ctsdk._base.errors import CtsdkError
from ctsdk.data.stack import SLAB, slabs
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid, mm_per
from ctsdk.io.stores.store import Store, create_array, create_store

CHUNKS = (SLAB, 128, 128)


def write_image(group: zarr.Group, data: np.ndarray, grid: Grid) -> None:
    """Make `group` an image that OME-Zarr viewers open."""
    array = create_array(group, "0", data.shape, data.dtype, CHUNKS, ("z", "y", "x"))
    for start, slab in slabs(data):
        array[start : start + len(slab)] = slab
    placement = [
        {"type": "scale", "scale": list(grid.voxel_size)},
        {"type": "translation", "translation": grid.origin[::-1].tolist()},
    ]
    image = {
        "axes": [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"],
        "datasets": [{"path": "0", "coordinateTransformations": placement}],
    }
    group.attrs["ome"] = {"version": "0.5", "multiscales": [image]}  # type: ignore[list-item]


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
