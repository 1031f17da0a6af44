"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsdk.errors import CtsdkError

PathLike = str | os.PathLike[str]

MODEL_DESCRIPTION = "model.json"
CHECKPOINT = "checkpoint.safetensors"
MARKERS = ("zarr.json", MODEL_DESCRIPTION, CHECKPOINT)  # a folder with one of these is a store or a model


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
