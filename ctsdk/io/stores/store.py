"""Zarr v3 groups that record their kind, format version and origin, and notice when they are damaged."""

import asyncio
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.memory import require_memory
from ctsdk._base.paths import PathLike, is_url, local_path
from ctsdk.io.provenance import without_names
from ctsdk.io.urls import UNCACHED, RemoteFolder

FORMAT_VERSION = 1


class _Draft(LocalStore):
    """After an error or Ctrl-C, zarr goes on writing other chunks. They must not bring a removed draft back."""

    async def set(self, key: str, value: Any) -> None:
        await asyncio.to_thread(self._write, Path(key), value)

    def _write(self, key: Path, value: Any) -> None:
        for folder in reversed(key.parents[:-1]):
            (self.root / folder).mkdir(exist_ok=True)
        (self.root / key).write_bytes(value.as_numpy_array().data)


class _Whole(WrapperStore[Any]):
    """Zarr would read a missing chunk as zeros. One can go missing after the store was opened, or on a web server."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if (value := await self._store.get(key, prototype, byte_range)) is None and re.search(r"/c(/\d+)+$", key):
            raise OSError(f"its chunk {key} is missing")
        return value


def create_store(path: PathLike, kind: str, made_by: dict[str, Any], **description: Any) -> zarr.Group:
    """A new store. Make it at a path from `staged`."""
    header = {"kind": kind, "format_version": FORMAT_VERSION, "made_by": without_names(made_by), **description}
    Path(path).mkdir(parents=True, exist_ok=True)
    return zarr.create_group(_Draft(Path(path)), zarr_format=3, attributes={"ctsdk": header})


def create_array(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    chunks: tuple[int, ...],
    axes: tuple[str, ...],
    packed: bool = True,
) -> zarr.Array:
    return group.create_array(
        name,
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, min(chunk, size)) for chunk, size in zip(chunks, shape, strict=True)),
        dimension_names=axes,
        compressors=[*[BloscCodec(cname="lz4", clevel=3, shuffle="shuffle")] * packed, Crc32cCodec()],
        # Zarr reads a missing chunk as zeros. Writing every chunk lets `Store` tell that one was lost.
        config={"write_empty_chunks": True},
    )


def write_array(
    group: zarr.Group, name: str, data: np.ndarray, axes: tuple[str, ...], chunks: tuple[int, ...] | None = None
) -> None:
    create_array(group, name, data.shape, data.dtype, chunks or data.shape, axes)[...] = data


class StoredArray:
    """An array that stays on disk until it is indexed."""

    def __init__(self, path: str, array: zarr.Array) -> None:
        self._path, self._array = path if is_url(path) else str(Path(path).absolute()), array  # as for `Store`
        self.shape: tuple[int, ...] = array.shape
        self.dtype = np.dtype(array.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        with reading(self._path, "a whole store"):
            return np.asarray(self._array[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        size = math.prod(self.shape) * self.dtype.itemsize
        require_memory(size, f"Reading {self._path}", "Use a machine with more memory, or a coarser store.")
        return np.asarray(self[...], dtype=dtype)


def reopened(path: PathLike) -> zarr.Group:
    """A draft, to add to."""
    return zarr.open_group(_Draft(Path(path)), mode="r+")


def reopened_array(path: PathLike, name: str) -> Any:
    """An array of a draft, to write more chunks of, as `create_array` would."""
    with zarr.config.set({"array.write_empty_chunks": True}):
        return reopened(path)[name]


def annotate(path: PathLike, **description: Any) -> None:
    """Add to a draft's header what was not known when it was created."""
    attributes: Any = reopened(path).attrs
    attributes["ctsdk"] = attributes["ctsdk"] | description


class Store:
    """An open store, or the group `inner` of one. `header` is what `create_store` recorded, or else empty."""

    def __init__(self, path: PathLike, kind: str | None = None, inner: str = "") -> None:
        self.path = path = local_path(path)
        self._remote, self._prefix = RemoteFolder(path) if is_url(path) else None, inner
        folder = Path(path, inner).absolute()  # a cluster's workers have current folders of their own
        with reading(path, "a Zarr store"):
            self.group = self._open_url(self._remote) if self._remote else zarr.open_group(folder, mode="r")
            attributes: dict[str, Any] = self.group.attrs.asdict()
            self.header: dict[str, Any] = attributes.get("ctsdk", {})
            if not self.header and not attributes.keys() & {"ome", "multiscales"}:
                raise CtsdkError(f"{path} is neither a ctsdk store nor an OME-Zarr volume.")
            self.kind: str = self.header["kind"] if self.header else "volume"
            newer = self.header.get("format_version", 1) > FORMAT_VERSION
            if self.header:  # other programs leave out empty chunks on purpose
                self.group = zarr.open_group(_Whole(self.group.store), mode="r", zarr_format=3)
        if newer:
            raise CtsdkError(f"{path} was written by a newer ctsdk. Upgrade ctsdk to open it.")
        if kind not in (None, self.kind):
            raise CtsdkError(f"{path} holds a {self.kind}, but a {kind} is needed here.")

    def _open_url(self, remote: RemoteFolder) -> zarr.Group:
        try:
            self._prefix = remote.pending() + self._prefix
            url = f"{remote.url}/{self._prefix}".rstrip("/")
            return zarr.open_group(FsspecStore.from_url(url, UNCACHED, read_only=True), mode="r")
        except Exception as error:
            cause = "holds no store" if isinstance(error, FileNotFoundError) else f"cannot be read ({error})"
            raise CtsdkError(f"{remote.url} {cause}. Check the URL and your credentials.") from error

    def _count_chunks(self, name: str) -> int:
        folder = f"{self._prefix}{name}/c"
        if self._remote:
            return sum(file.rpartition("/")[2].isdigit() for file in self._remote.names(folder))
        return sum(file.isdigit() for _, _, files in os.walk(Path(self.path, folder)) for file in files)

    def lazy(self, name: str) -> StoredArray:
        with reading(self.path, "a whole store"):
            if not isinstance(array := self.group[name], zarr.Array):
                raise TypeError(f"'{name}' is no array")
            listed = self.header and not (self._remote and self._remote.is_web)
            if listed and (lost := array.nchunks - self._count_chunks(name)) > 0:
                raise OSError(f"{lost} of the {array.nchunks} chunks of '{name}' are missing")
        return StoredArray(self.path, array)

    def read(self, name: str) -> np.ndarray:
        return np.asarray(self.lazy(name))
