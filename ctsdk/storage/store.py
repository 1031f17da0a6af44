"""Zarr v3 groups that record their kind, format version and origin, and notice when they are damaged."""

import asyncio
import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore

from ctsdk.errors import CtsdkError, address, is_url, reading
from ctsdk.memory import require_memory
from ctsdk.storage.outputs import PathLike
from ctsdk.storage.urls import UNCACHED, count_chunks, file_system

FORMAT_VERSION = 1


class _Draft(LocalStore):
    """After an error or Ctrl-C, zarr goes on writing other chunks. They must not bring a removed draft back."""

    async def set(self, key: str, value: Any) -> None:
        await asyncio.to_thread(self._write, Path(key), value)

    def _write(self, key: Path, value: Any) -> None:
        for folder in reversed(key.parents[:-1]):
            (self.root / folder).mkdir(exist_ok=True)
        (self.root / key).write_bytes(value.as_numpy_array().data)


def create_store(path: PathLike, kind: str, made_by: dict[str, Any], **description: Any) -> zarr.Group:
    """A new store. Make it at a path from `staged`."""
    header = {"kind": kind, "format_version": FORMAT_VERSION, "made_by": made_by, **description}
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
        # Zarr reads a missing chunk as zeros. Writing every chunk lets `StoredArray` tell that one was lost.
        config={"write_empty_chunks": True},
    )


def write_array(
    group: zarr.Group, name: str, data: np.ndarray, axes: tuple[str, ...], chunks: tuple[int, ...] | None = None
) -> None:
    create_array(group, name, data.shape, data.dtype, chunks or data.shape, axes)[...] = data


class StoredArray:
    """An array that stays on disk until it is indexed."""

    def __init__(self, path: PathLike, group: zarr.Group, name: str, complete: bool = True) -> None:
        self._path = address(path)
        with reading(self._path, "a whole store"):
            array = group[name]
            if not isinstance(array, zarr.Array):
                raise TypeError(f"'{name}' is no array")
            if complete and (lost := array.nchunks - count_chunks(path, f"{name}/c")) > 0:
                raise OSError(f"{lost} of the {array.nchunks} chunks of '{name}' are missing")
        self._array = array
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


def annotate(path: PathLike, **description: Any) -> None:
    """Add to a draft's header what was not known when it was created."""
    attributes: Any = zarr.open_group(Path(path), mode="r+").attrs
    attributes["ctsdk"] = attributes["ctsdk"] | description


def _open_url(url: str) -> zarr.Group:
    file_system(url)  # says what to install
    try:
        return zarr.open_group(url, mode="r", storage_options=UNCACHED)
    except Exception as error:
        cause = "holds no store" if isinstance(error, FileNotFoundError) else f"cannot be read ({error})"
        raise CtsdkError(f"{url} {cause}. Check the URL and your credentials.") from error


class Store:
    """An open store. `header` is what `create_store` recorded, and is empty for another program's store."""

    def __init__(self, path: PathLike, kind: str | None = None) -> None:
        self.path = path = address(path)
        with reading(path, "a Zarr store"):
            self.group = _open_url(path) if is_url(path) else zarr.open_group(Path(path), mode="r")
            attributes: dict[str, Any] = self.group.attrs.asdict()
            self.header: dict[str, Any] = attributes.get("ctsdk", {})
            if not self.header and not attributes.keys() & {"ome", "multiscales"}:
                raise CtsdkError(f"{path} is neither a ctsdk store nor an OME-Zarr volume.")
            self.kind: str = self.header["kind"] if self.header else "volume"
            newer = self.header.get("format_version", 1) > FORMAT_VERSION
        if newer:
            raise CtsdkError(f"{path} was written by a newer ctsdk. Upgrade ctsdk to open it.")
        if kind not in (None, self.kind):
            raise CtsdkError(f"{path} holds a {self.kind}, but a {kind} is needed here.")

    def lazy(self, name: str) -> StoredArray:
        # Other programs leave out empty chunks on purpose.
        return StoredArray(self.path, self.group, name, complete=bool(self.header))

    def read(self, name: str) -> np.ndarray:
        return np.asarray(self.lazy(name))
