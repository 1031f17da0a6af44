"""From a folder of CT scans to a dataset."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import zarr

from ctsdk._base.cluster import mapped
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, address
from ctsdk._base.progress import track
from ctsdk.chest.constants import MARGIN, VOXEL_SIZE
from ctsdk.chest.cube import shows_lungs, to_cube
from ctsdk.chest.dataset import SPLITS
from ctsdk.chest.identity import is_among, scan_id
from ctsdk.chest.sources import Source, find_sources
from ctsdk.chest.splits import TABLE, listed_split, random_split
from ctsdk.io.guard import beside, claim, guarded
from ctsdk.io.outputs import default_output, staged
from ctsdk.io.provenance import provenance
from ctsdk.io.stores.store import create_store, write_array


class PreparedDataset(TypedDict):
    """What `prepare` did."""

    output: str
    cases: int
    patients: int
    splits: dict[str, int]
    """The number of cases in each."""
    resumed: int
    """The scans that a stopped run had prepared already."""
    sources: dict[str, str]
    """Each case's scan, by the case's name."""
    skipped: list[dict[str, str]]
    """The `source` and the `reason` of each."""


@guarded()
def prepare(
    folder: PathLike,
    output: PathLike | None = None,
    *,
    seed: int = 0,
    scheduler: str | None = None,
    force: bool = False,
) -> PreparedDataset:
    """Turn chest CTs into a dataset of 320 mm cubes, split by patient, for training and scoring.

    One scan is in memory at a time, and a run that was stopped goes on where it was when started again.
    The dataset holds no identifier or path.

    Args:
        folder: Holds DICOM series and NIfTI files, at any depth.
        output: The dataset's .zarr store. Default: named after the folder.
        seed: The seed of the split, unless a table in the folder lists it.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        force: Whether to replace an output that exists.

    Returns:
        A summary. It alone says which scan became which case, and which were skipped and why.

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> _ = ctsdk.save(ctsdk.Volume(hu, ctsdk.Grid(hu.shape, 2.5), "HU"), "scans/first.nii")
    >>> ctsdk.prepare("scans", "chests.zarr")["cases"]
    1
    >>> ctsdk.chest.Dataset("chests.zarr").cases[0].read().shape
    (128, 128, 128)
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise CtsdkError(f"{folder} is no folder. Give the folder that holds the DICOM series or NIfTI files.")
    output = Path(output or default_output(folder, "dataset"))
    claim(output, force, [".zarr"])
    sources, unreadable = find_sources(folder)
    sources, listed = listed_split(folder, sources)
    skipped = [{"source": str(path), "reason": f"{path} is damaged or is not DICOM."} for path in unreadable]
    unfinished = beside(output, f".{output.name}.unfinished")
    places: dict[Path, Source] = {}
    for source in sources:
        try:
            if listed is not None and source.patient not in listed:
                raise CtsdkError(f"{source.path} has no row in {TABLE}. Add one with its split.")
            if places.setdefault(unfinished / source.key(), source) is not source:
                raise CtsdkError(f"{source.path} is a link to a scan that is in the dataset already.")
        except (CtsdkError, OSError) as error:
            skipped.append({"source": str(source.path), "reason": str(error)})
    wanted = {kept: source for kept, source in places.items() if not (kept / "hu").exists()}
    resumed = len(places) - len(wanted)
    with mapped(partial(_attempt, Path.cwd()), wanted.values(), scheduler) as cubes:
        for kept, cube in zip(wanted, track(cubes, "Preparing", len(wanted)), strict=True):
            if isinstance(cube, str):
                skipped.append({"source": str(places.pop(kept).path), "reason": cube})
            else:
                _keep(cube, kept)
    done = [(source, kept) for kept, source in places.items()]
    if not done:
        reasons = [entry["reason"] for entry in skipped[:5]]
        raise CtsdkError(" ".join([f"{folder} holds no usable chest CT as DICOM or NIfTI.", *reasons]))

    ids = [str(zarr.open_group(kept, mode="r").attrs["id"]) for _, kept in done]
    cases = _cases([source for source, _ in done], ids, listed, seed)
    with staged(output, force) as draft:
        made_by = provenance("prepare", seed, split="random" if listed is None else "listed")
        create_store(draft, "dataset", made_by, voxel_size=VOXEL_SIZE, margin=MARGIN, cases=cases)
        for case, (_, kept) in zip(cases, done, strict=True):
            (kept / "hu").rename(draft / case["name"])
            shutil.rmtree(kept)
    shutil.rmtree(unfinished)
    counts = Counter(case["split"] for case in cases)
    return {
        "output": address(output),
        "cases": len(cases),
        "patients": len({case["patient"] for case in cases}),
        "splits": {split: counts[split] for split in SPLITS},
        "resumed": resumed,
        "sources": {case["name"]: str(source.path) for case, (source, _) in zip(cases, done, strict=True)},
        "skipped": skipped,
    }


def _scored(cube: np.ndarray) -> np.ndarray:
    return cube[MARGIN:-MARGIN, MARGIN:-MARGIN, MARGIN:-MARGIN]


def _cube(source: Source) -> np.ndarray:
    cube = to_cube(source.read(), MARGIN, str(source.path))
    if not shows_lungs(_scored(cube)):
        raise CtsdkError(f"{source.path} shows no lungs, or only their edge.")
    return cube.round().astype(np.int16)


def _attempt(here: Path, source: Source) -> np.ndarray | str:
    """The scan's cube, or why it is skipped. `here` is the caller's current folder, as a worker has its own."""
    placed = replace(source, path=here / source.path, files=[here / file for file in source.files])
    if not placed.path.exists():
        raise CtsdkError(f"{placed.path} is out of reach. Every Dask worker must see the scans at that path.")
    try:
        return _cube(placed)
    except (CtsdkError, OSError) as error:
        return str(error).replace(str(placed.path), str(source.path))


def _keep(cube: np.ndarray, path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # what is left of it, if a run was stopped as it ended
    with staged(path) as draft:
        group = zarr.create_group(draft, attributes={"id": scan_id(_scored(cube))})
        write_array(group, "hu", cube, ("z", "y", "x"))


def _cases(sources: list[Source], ids: list[str], listed: dict[str, str] | None, seed: int) -> list[dict[str, Any]]:
    """Number the cases and patients. Copies of one scan count as one patient, whatever they are called."""
    owners = [source.patient for source in sources]
    for later, source in enumerate(sources):
        for earlier in (index for index in range(later) if is_among(ids[later], [ids[index]])):
            old, new = owners[later], owners[earlier]
            if listed is None or listed[old] == listed[new]:
                owners = [new if owner == old else owner for owner in owners]
            else:
                warn(f"{source.path} looks like a copy of {sources[earlier].path}, which is in another split.")
    numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners), 1)}
    splits = {n: listed[o] for o, n in numbers.items()} if listed else random_split(list(numbers.values()), seed)
    return [
        {"name": f"case-{index:04}", "id": id_, "patient": numbers[owner], "split": splits[numbers[owner]]}
        for index, (id_, owner) in enumerate(zip(ids, owners, strict=True), 1)
    ]
