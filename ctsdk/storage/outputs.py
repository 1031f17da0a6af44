"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ctsdk.errors import CtsdkError

PathLike = str | os.PathLike[str]

MODEL_DESCRIPTION = "model.json"
CHECKPOINT = "checkpoint.safetensors"
TRAINING_STARTED = "ctsdk-training.json"  # marks a folder as a training's own before it holds anything else
MARKERS = ("zarr.json", MODEL_DESCRIPTION, TRAINING_STARTED)  # a folder with one of these is a store or a model


def suffix(path: PathLike) -> str:
    """The extension that picks a format, in lower case."""
    name = Path(path).name.lower()
    return ".nii.gz" if name.endswith(".nii.gz") else Path(name).suffix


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
    if suffixes is not None and suffix(path) not in suffixes:
        raise CtsdkError(f"{path}: the extension picks the format, and must be one of {', '.join(suffixes)}.")
    target = Path(path).resolve()
    for source in (Path(item).resolve() for item in inputs if isinstance(item, str | os.PathLike)):
        if not source.exists():
            continue
        same = target.exists() and target.samefile(source)
        if same or target in source.parents or (source in target.parents and suffix(source) == ".zarr"):
            raise CtsdkError(f"Writing {path} would change an input. Choose another output.")
    if not target.exists():
        return
    if not force:
        raise CtsdkError(f"{path} exists. Add --force to replace it, or choose another output.")
    if target.is_dir() and any(target.iterdir()) and not any((target / name).exists() for name in MARKERS):
        raise CtsdkError(f"{path} is a folder that holds no store or model, so it is kept. Choose another output.")


@contextmanager
def staged(path: PathLike, force: bool = False) -> Iterator[Path]:
    """Yield a path to write a file or folder to; it becomes `path` only if the block ends well."""
    check_output(path, force)
    target = Path(path).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, because a rename is atomic only within one file system.
        folder = Path(tempfile.mkdtemp(prefix=".ctsdk-", suffix=".partial", dir=target.parent))
        draft, previous = folder / target.name, folder / f"previous-{target.name}"
        try:
            yield draft
            check_output(path, force)
            if target.is_dir() or (target.exists() and draft.is_dir()):
                target.rename(previous)
            draft.replace(target)
        finally:
            if previous.exists() and not target.exists():
                previous.rename(target)
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise CtsdkError(f"{path} could not be written: {error.strerror or error}.") from error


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
