"""Looking into files and converting them: `info` and `export`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.errors import reading
from ctsdk.formats.files import FORMATS, load, save
from ctsdk.geometry.grid import Grid
from ctsdk.storage.outputs import MODEL_DESCRIPTION, PathLike, check_output, suffix


def info(path: PathLike) -> dict[str, Any]:
    """What a file holds, and what made it."""
    if (description := Path(path) / MODEL_DESCRIPTION).is_file():
        with reading(description, "a model's description"):
            return json.loads(description.read_text(encoding="utf-8"))
    stored = {}
    if suffix(path) == ".zarr":
        from ctsdk.storage.store import Store

        store = Store(path)
        if store.kind not in FORMATS:
            return store.header
        stored = {"format_version": store.header.get("format_version")}
    value = load(path)
    return {**value.summary(), **stored, "made_by": value.made_by}


def export(source: Any, output: PathLike, *, force: bool = False) -> Path:
    """Write a part, plan, scan or volume in the format of `output`.

    In a volume's format, a part is its attenuation at 100 keV with its pores, and a scan its line integrals.
    """
    check_output(output, force, [source])
    value = load(source) if isinstance(source, str) or hasattr(source, "__fspath__") else source
    if isinstance(value, Part) and suffix(output) in FORMATS["volume"].keys() - FORMATS["part"].keys():
        value = value.attenuation()
    elif isinstance(value, Scan) and suffix(output) in (".npy", ".tif", ".tiff"):
        value = Volume(np.asarray(value.projections), Grid(value.views.shape), None, placed=False)
    return save(value, output, force)
