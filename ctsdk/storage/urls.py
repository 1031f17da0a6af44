"""Stores at fsspec URLs, such as s3://bucket/scan.zarr."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from ctsdk.errors import CtsdkError, address, is_url

ROOT = "zarr.json"
UNFINISHED = "ctsdk-unfinished"  # marks what an upload that was killed has left as ours to remove
UNCACHED = {"use_listings_cache": False}  # other machines write too


def file_system(url: str | os.PathLike[str]) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    if not re.search(r"\.zarr/*$", address(url), re.IGNORECASE):
        raise CtsdkError(f"{address(url)}: only a .zarr store can be at a URL. Use a local file.")
    try:
        import fsspec

        files, root = fsspec.url_to_fs(address(url), **UNCACHED)
    except (ImportError, ValueError) as error:
        raise CtsdkError(f"{address(url)} cannot be opened ({error}). For s3://, pip install 'ctsdk[s3]'.") from None
    return files, root.rstrip("/")


def count_chunks(store: str | os.PathLike[str], folder: str) -> int:
    """How many lie under a folder of a store, here or at a URL. Files such as .DS_Store are none."""
    if not is_url(store):
        return sum(name.isdigit() for _, _, names in os.walk(Path(store, folder)) for name in names)
    files, root = file_system(store)
    return sum(name.rpartition("/")[2].isdigit() for name in files.find(f"{root}/{folder}"))


def check_target(url: str | os.PathLike[str], force: bool) -> None:
    files, root = file_system(url)
    try:
        names = {name.rstrip("/").rpartition("/")[2] for name in files.ls(root, detail=False)}
    except FileNotFoundError:
        return
    except Exception as error:
        raise CtsdkError(f"{address(url)} cannot be reached ({error}). Check the URL and your credentials.") from error
    if ROOT in names and not force:
        raise CtsdkError(f"{address(url)} exists. Add --force to replace it, or choose another output.")
    if names and not names & {ROOT, UNFINISHED}:
        raise CtsdkError(f"{address(url)} holds files but no store, so it is kept. Choose another output.")


def upload(draft: Path, url: str | os.PathLike[str]) -> None:
    """Object stores cannot rename. A store opens only once it has its root's description, so that comes last.

    A previous store stays whole until the new one is on the server, which then copies it into place.
    """
    files, root = file_system(url)
    names = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
    names.remove(ROOT)
    spare = None
    try:
        if files.exists(f"{root}/{ROOT}"):
            spare = f"{root}.{uuid4().hex[:8]}.new.zarr"
            _fill(files, spare, files.put, str(draft), names)
        _fill(files, root, files.copy if spare else files.put, spare or str(draft), names)
    except Exception as error:
        kept = f" The new store is whole at {spare}." if spare and _is_store(files, spare) else ""
        raise CtsdkError(f"{address(url)} could not be written: {error}.{kept}") from error
    if spare:
        files.rm(spare, recursive=True)


def _is_store(files: Any, root: str) -> bool:
    with suppress(Exception):
        return files.exists(f"{root}/{ROOT}")
    return False


def _fill(files: Any, root: str, send: Any, source: str, names: list[str]) -> None:
    marker = f"{root}/{UNFINISHED}"
    if not files.async_impl:  # those have real folders; on S3 this would create a bucket whose name was mistyped
        for folder in {f"{root}/{name}".rpartition("/")[0] for name in (ROOT, *names)}:
            files.makedirs(folder, exist_ok=True)
    files.pipe(marker, b"")
    try:
        if files.exists(f"{root}/{ROOT}"):
            files.rm_file(f"{root}/{ROOT}")
        if stale := [name for name in files.find(root) if not name.endswith(UNFINISHED)]:
            files.rm(stale)
        for batch in filter(None, (names, [ROOT])):
            send([f"{source}/{name}" for name in batch], [f"{root}/{name}" for name in batch])
    except BaseException:
        with suppress(Exception):
            files.rm(root, recursive=True)
        raise
    files.rm_file(marker)
