"""Stores at fsspec URLs, such as s3://bucket/scan.zarr.

Object stores cannot rename. So a new store is uploaded whole as a draft, and takes over in one step: when the file
`NEXT` is created, which names the draft. From then on readers use the draft, until it has been copied into place.
Only one writer can create `NEXT`, and if that one dies, the next finishes its copy.

Only fsspec's calls for single files are used, since the others take a name such as scan[1].zarr for a pattern.
"""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, address
from ctsdk.io.ownership import LITTER, STORE_DESCRIPTION

NEXT = ".ctsdk-next.partial/name"
DRAFT = re.compile(r"\.ctsdk-[0-9a-f]+\.partial")
UNCACHED = {"use_listings_cache": False}  # other machines write too
ATTEMPTS = 10
REQUESTS = 16  # under way at once


def draft_name() -> str:
    return f".ctsdk-{uuid4().hex[:12]}.partial"


class RemoteFolder:
    """The folder of a store at a URL. Its files are named by their paths within it."""

    def __init__(self, url: PathLike) -> None:
        self.url = address(url).rstrip("/")
        if not self.url.lower().endswith(".zarr"):
            raise CtsdkError(f"{self.url}: only a .zarr store can be at a URL. Use a local file.")
        try:
            import fsspec

            self._files, self.root = fsspec.url_to_fs(self.url, **UNCACHED)
        except (ImportError, ValueError) as error:
            raise CtsdkError(f"{self.url} cannot be opened ({error}). For s3://, pip install 'ctsdk[s3]'.") from None
        self.is_web = self.url.startswith(("http://", "https://"))  # which can neither be listed nor written

    @property
    def identity(self) -> Path:
        """The same for all spellings of its URL, and unlike any resolved local path."""
        return Path(type(self._files).__name__, self.root.strip("/"))

    def names(self, under: str = "") -> list[str]:
        found = self._files.find(f"{self.root}/{under}".rstrip("/"))
        return [name.removeprefix(f"{self.root}/") for name in found if name.startswith(f"{self.root}/")]

    def read(self, name: str) -> bytes:
        return self._files.cat_file(f"{self.root}/{name}")

    def pending(self) -> str:
        """The prefix under which the store's files are: that of a draft which has taken over, or none."""
        try:
            name = self.read(NEXT).decode(errors="replace")
        except FileNotFoundError, PermissionError:  # S3 gives the second to those who may not list
            return ""
        return f"{name}/" if DRAFT.fullmatch(name) else ""

    def check_writable(self) -> None:
        if self.is_web:
            raise PermissionError("a web server can only be read")
        if self._files.async_impl:  # on the others, the trial would leave folders behind
            self._write(trial := f"{draft_name()}/trial", b"")
            self._remove([trial])

    def upload(self, local: Path, replace: bool) -> None:
        """Make `local` the store. Without `replace`, raise FileExistsError if another writer was quicker."""
        draft = draft_name()
        names = [path.relative_to(local).as_posix() for path in local.rglob("*") if path.is_file()]
        try:
            self._each(lambda name: self._write(f"{draft}/{name}", (local / name).read_bytes()), names)
            self._take_over(draft, replace)
        except BaseException:
            with suppress(Exception):
                if self.pending() != f"{draft}/":
                    self._remove(self.names(draft))
            raise
        try:
            self._finish(f"{draft}/")
        except Exception as error:
            raise CtsdkError(
                f"{self.url} was uploaded, but not copied into place ({error}). ctsdk reads the new store there; "
                "before other programs can, write it again with `force=True`."
            ) from error

    def _take_over(self, draft: str, replace: bool) -> None:
        for left in reversed(range(ATTEMPTS)):
            try:
                self._write(NEXT, draft.encode(), mode="create")
                break
            except OSError:  # servers differ in how they say that it exists
                if (other := self.pending()) == f"{draft}/":  # the answer was lost, and the request repeated
                    break
                if other and not replace:
                    raise FileExistsError from None
                if not left:
                    raise
                if other:
                    self._finish(other)
        if not replace and self._files.exists(f"{self.root}/{STORE_DESCRIPTION}"):
            self._remove([NEXT])
            raise FileExistsError

    def _finish(self, draft: str) -> None:
        """Copy a draft that has taken over into place. Several writers may do so at once, as they copy the same."""
        names = {name.removeprefix(draft) for name in self.names(draft)}
        try:
            if STORE_DESCRIPTION in names and self.pending() == draft:
                # Other programs open a store by its description, so that goes first and comes last.
                self._remove([STORE_DESCRIPTION])
                self._remove(name for name in self.names() if name not in names and not LITTER.fullmatch(name))
                for batch in names - {STORE_DESCRIPTION}, [STORE_DESCRIPTION]:
                    self._each(lambda name: self._copy(draft + name, name), batch)
        except FileNotFoundError:
            if self.pending() == draft:  # else another writer has finished it
                raise
        if self.pending() == draft:
            self._remove([NEXT])
        for batch in names & {STORE_DESCRIPTION}, names:
            self._remove(draft + name for name in batch)

    def _place(self, name: str) -> str:
        if not self._files.async_impl:  # those have real folders; on S3 this would create a mistyped bucket
            self._files.makedirs(f"{self.root}/{name}".rpartition("/")[0], exist_ok=True)
        return f"{self.root}/{name}"

    def _write(self, name: str, data: bytes, mode: str = "overwrite") -> None:
        self._files.pipe_file(self._place(name), data, mode=mode)

    def _copy(self, source: str, target: str) -> None:
        if self._files.async_impl:
            self._files.cp_file(f"{self.root}/{source}", f"{self.root}/{target}")
        else:  # SFTP and its like cannot copy on the server
            self._write(target, self.read(source))

    def _remove(self, names: Iterable[str]) -> None:
        def remove(name: str) -> None:
            with suppress(FileNotFoundError):
                self._files.rm_file(f"{self.root}/{name}")
            with suppress(OSError):
                while not self._files.async_impl and (name := name.rpartition("/")[0]):
                    self._files.rmdir(f"{self.root}/{name}")

        self._each(remove, names)

    def _each(self, call: Callable[[str], Any], names: Iterable[str]) -> None:
        with ThreadPoolExecutor(REQUESTS if self._files.async_impl else 1) as pool:
            list(pool.map(call, names))
