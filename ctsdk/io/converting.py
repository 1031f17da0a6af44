"""Looking into files and converting them: `info` and `export`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.paths import PathLike, address, is_path, suffix
from ctsdk.data.plan import Plan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import KINDS, check_options, claim_output, extensions, kind_of, load, read_geometry, save
from ctsdk.io.formats.poses import pixel_pitch
from ctsdk.io.guard import check_extension, claim, guarded
from ctsdk.io.likenesses import LIKENESSES, write_likeness
from ctsdk.io.outputs import staged
from ctsdk.io.ownership import MODEL_DESCRIPTION
from ctsdk.physics.scanner import Scanner

STACKS = (".npy", ".tif", ".tiff")  # in which a scan is its line integrals


def info(path: PathLike) -> dict[str, Any]:
    """Describe a file without loading all of it.

    Args:
        path: A part, plan, scan, volume, dataset or trained model.

    Returns:
        JSON with its `kind`, the keys of that kind's `summary`, and what it was `made_by`.

    >>> _ = ctsdk.phantom("dent-gear", voxel_size=4, output="gear.zarr")
    >>> ctsdk.info("gear.zarr")["kind"]
    'part'
    """
    if (description := Path(path) / MODEL_DESCRIPTION).is_file():
        with reading(description, "a model's description"):
            return json.loads(description.read_text(encoding="utf-8"))
    stored = {}
    if suffix(path) == ".zarr":
        from ctsdk.io.stores.store import Store

        store = Store(path)
        if store.kind not in KINDS:
            return store.header
        stored = {"format_version": store.header.get("format_version")}
    value = load(path, lazy=True)
    return {**value.summary(), **stored, "made_by": value.made_by}


@guarded()
def export(
    source: Any,
    output: PathLike,
    *,
    scanner: Scanner | PathLike | None = None,
    voxel_size: float | None = None,
    options: Settings = None,
    force: bool = False,
) -> Path:
    """Convert a part, plan, scan or volume to another format. Scans and volumes stream.

    In a volume's format, a part is its attenuation at 100 keV with its pores. A scan is its line integrals in .npy
    and .tif, and its views in a plan's format. A volume or a part also gives its closed surface in .stl and .ply, and
    three slices in .png.

    Args:
        source: The object, or its file.
        output: The file to write. Its extension picks the format.
        scanner: A scanner or its TOML file, for a plan whose file does not describe the detector.
        voxel_size: In mm, for a volume whose file gives none.
        options: Options of the plugins, keyed "PLUGIN.KEY".
        force: Whether to replace an output that exists.

    Returns:
        The path of `output`.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> ctsdk.load(ctsdk.export(gear, "gear.nii.gz"), "volume").grid.matches(gear.grid)
    True
    """
    check_extension(output, [*extensions(), *LIKENESSES])
    if kinds := [kind for kind in KINDS if Path(output).name.lower().endswith(tuple(extensions(kind)))]:
        claim_output(output, kinds[0], force)
    else:
        claim(output, force)
    check_options(options, [source], output)

    if scanner is not None:
        value: Any = _with_scanner(source, Scanner.load(scanner), options)
    else:
        wanted = "plan" if kinds == ["plan"] and is_path(source) and suffix(source) == ".npy" else None
        value = load(source, wanted, lazy=True, options=options) if is_path(source) else source
    if voxel_size is not None:
        if kind_of(value) != "volume" or value.placed:
            raise CtsdkError("`voxel_size` is for a volume whose file gives none. Leave it out.")
        value = replace(value, grid=Grid(value.grid.shape, voxel_size), placed=True)

    if not kinds:
        return _likeness(value, output, force)
    if kind_of(value) == "part" and "part" not in kinds and "volume" in kinds:
        value = value.attenuation()
    elif kind_of(value) == "scan" and suffix(output) in STACKS:
        value = Volume(value.projections, Grid(value.views.shape), None, placed=False)
    elif kind_of(value) == "scan" and "scan" not in kinds and "plan" in kinds:
        value = Plan(value.views, np.arange(len(value)), value.scanner, value.part_pose)
    elif kind_of(value) == "scan" and "scan" not in kinds:
        raise CtsdkError(f"{output} cannot hold a scan. Use .zarr, .npy or .tif, or reconstruct it first.")
    return save(value, output, force, options=options)


def _likeness(value: Any, output: PathLike, force: bool) -> Path:
    if is_part := kind_of(value) == "part":
        value = value.attenuation() if suffix(output) == ".png" else Volume(value.flawed().sum(axis=0), value.grid)
    elif kind_of(value) != "volume":
        raise CtsdkError(f"{output} shows a volume or a part. Use `ctsdk view` to look at a scan or a plan.")
    with staged(output, force) as draft:
        write_likeness(draft, value, is_part)
    return Path(output)


def _with_scanner(source: Any, scanner: Scanner, options: Settings) -> Plan:
    if not is_path(source) or suffix(source) == ".zarr":
        name = address(source) if is_path(source) else "an object"
        raise CtsdkError(f"`scanner` is for a plan in another program's format, not for {name}. Leave it out.")
    told = read_geometry(source, scanner.detector_shape, pixel_pitch(None, scanner), options)
    return replace(told, scanner=scanner.tabulated()).plan()
