"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeGuard

from ctsdk.errors import CtsdkError, address, is_url
from ctsdk.storage.urls import check_target, upload

PathLike = str | os.PathLike[str]

MODEL_DESCRIPTION = "model.json"
CHECKPOINT = "checkpoint.safetensors"
TRAINING_STARTED = "ctsdk-training.json"  # marks a folder as a training's own before it holds anything else
MARKERS = ("zarr.json", MODEL_DESCRIPTION, TRAINING_STARTED)  # a folder with one of these is a store or a model
SLICE = re.compile(r"ctsdk-\d+\.dcm")  # and one with only these is a series that ctsdk wrote


def suffix(path: PathLike) -> str:
    """The extension that picks a format, in lower case."""
    name = Path(path).name.lower()
    return ".nii.gz" if name.endswith(".nii.gz") else Path(name).suffix


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def beside(output: PathLike, name: str) -> Path:
    """A local place for work towards `output`: next to it, or for a URL in the current folder."""
    return Path(name).resolve() if is_url(output) else Path(output).resolve().with_name(name)


def default_output(source: PathLike, kind: str) -> Path:
    """`<stem>.<kind>.zarr` in the current folder: gear.stl and gear.part.zarr both give gear.plan.zarr."""
    name = Path(source).resolve().name
    stem = Path(name[: len(name) - len(suffix(name))] or name)
    if suffix(name) == ".zarr" and stem.suffix in (".part", ".plan", ".scan"):
        stem = Path(stem.stem)
    return Path(f"{stem}.{kind}.zarr")


def check_output(
    path: PathLike | None, force: bool = False, inputs: Iterable[object] = (), suffixes: Iterable[str] | None = None
) -> None:
    """Refuse an output before the work starts. Of `inputs`, only the paths count."""
    if path is None:
        return
    if suffixes is not None and not Path(path).name.lower().endswith(tuple(suffixes)):
        raise CtsdkError(f"{address(path)}: the extension picks the format, and must be one of {', '.join(suffixes)}.")
    target = Path(path).resolve()
    for source in (Path(item).resolve() for item in filter(is_path, inputs) if is_url(item) or Path(item).exists()):
        same = target == source or (target.exists() and source.exists() and target.samefile(source))
        if same or target in source.parents or (source in target.parents and suffix(source) in (".zarr", ".dcm")):
            raise CtsdkError(f"Writing {address(path)} would change an input. Choose another output.")
    if is_url(path):
        return check_target(path, force)
    if not target.exists():
        return
    if not force:
        raise CtsdkError(f"{path} exists. Add --force to replace it, or choose another output.")
    names = {item.name for item in target.iterdir()} if target.is_dir() else set()
    if names.isdisjoint(MARKERS) and not all(map(SLICE.fullmatch, names)):
        raise CtsdkError(f"{path} is a folder that holds no store or model, so it is kept. Choose another output.")


@contextmanager
def staged(path: PathLike, force: bool = False) -> Iterator[Path]:
    """Yield a local path to write a file or folder to; it becomes `path` only if the block ends well.

    Files written beside it, such as the data of a header, go beside `path`.
    """
    check_output(path, force)
    target = beside(path, Path(path).resolve().name)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, because a rename is atomic only within one file system.
        folder = Path(tempfile.mkdtemp(prefix=".ctsdk-", suffix=".partial", dir=target.parent))
        try:
            yield folder / target.name
            check_output(path, force)
            if is_url(path):
                upload(folder / target.name, path)
            else:
                _swap_in(folder, target, force)
        finally:
            with suppress(OSError):  # out of the reach of threads that are still writing
                folder = folder.rename(folder.with_suffix(".removed"))
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise CtsdkError(f"{address(path)} could not be written: {error.strerror or error}.") from error


def _swap_in(folder: Path, target: Path, force: bool) -> None:
    others = [draft.name for draft in folder.iterdir() if draft.name != target.name]
    for name in others:
        check_output(target.with_name(name), force)
    if not others and not target.is_dir() and not (folder / target.name).is_dir():
        (folder / target.name).replace(target)
        return
    # The old all leave before the new arrive, so that no header ever stands beside another's data.
    names = [*others, target.name]
    moves = [(target.with_name(name), folder / f"previous-{name}") for name in names if target.with_name(name).exists()]
    moves = moves if force else []  # what has appeared since the check is another process's
    moves += [(folder / name, target.with_name(name)) for name in names]
    started = 0
    try:
        for started, (source, place) in enumerate(moves, 1):  # noqa: B007
            source.rename(place)
    except BaseException:
        for source, place in reversed(moves[:started]):
            if place.exists() and not source.exists():
                place.rename(source)
        raise


def check_outputs(outputs: Iterable[tuple[PathLike | None, Iterable[str]]], force: bool, inputs: list[Any]) -> None:
    """Check several outputs, each with the extensions it may have, before the work starts."""
    seen: list[Path] = []
    for path, extensions in outputs:
        if path is not None:
            check_output(path, force, inputs, extensions)
            target = Path(path).resolve()
            if any(target.is_relative_to(other) or other.is_relative_to(target) for other in seen):
                raise CtsdkError(f"{path} would overwrite another output. Give each its own name.")
            seen.append(target)


def write_together(writers: Mapping[PathLike | None, Callable[[Path], Any]], force: bool) -> None:
    """No output appears until all have been written."""
    with ExitStack() as stack:
        for path, write in writers.items():
            if path is not None:
                write(stack.enter_context(staged(path, force)))
