"""The one check of what a command may write: never a file that it reads, nor one that ctsdk did not write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ctsdk._base.errors import INPUT_WATCHER, CtsdkError
from ctsdk._base.paths import PathLike, address, is_url, local_path, suffix
from ctsdk.io.ownership import STORE_DESCRIPTION, foreign_file
from ctsdk.io.urls import RemoteFolder, draft_name


def _identity(path: PathLike) -> Path:
    if is_url(path := local_path(path)):
        return RemoteFolder(path).identity if suffix(path) == ".zarr" else Path(path)
    return Path(os.path.realpath(path))


def _within(inner: Path, outer: Path) -> bool:
    """Also under another name, as on a disk that ignores letter case."""
    if inner.is_relative_to(outer):
        return True
    places = (place for place in (inner, *inner.parents) if os.path.exists(place))  # noqa: PTH110
    return outer.is_absolute() and outer.exists() and any(map(outer.samefile, places))


@dataclass
class _Command:
    """`outputs` are those still to be written, each with its name as it was typed."""

    inputs: dict[str, Path] = field(default_factory=dict)
    outputs: dict[Path, str] = field(default_factory=dict)

    def reads(self, path: PathLike) -> None:
        if (name := os.fspath(path)) not in self.inputs:
            self.inputs[name] = _identity(path)
            self.check([self.inputs[name]])

    def check(self, inputs: Iterable[Path]) -> None:
        for source in inputs:
            for target, name in self.outputs.items():
                # A store or a series is one file. In a plain folder, only the files that are read count.
                if _within(source, target) or (suffix(source) in (".zarr", ".dcm") and _within(target, source)):
                    raise CtsdkError(f"Writing {name} would change an input. Choose another output.")


_COMMAND: ContextVar[_Command | None] = ContextVar("command", default=None)


@contextmanager
def guarded() -> Iterator[None]:
    """Decorates a public function: no output that it claims may be among the files that it reads."""
    command = _COMMAND.get() or _Command()
    outer, watcher = _COMMAND.set(command), INPUT_WATCHER.set(command.reads)
    try:
        yield
    finally:
        _COMMAND.reset(outer)
        INPUT_WATCHER.reset(watcher)


def claim(path: PathLike | None, force: bool, extensions: Iterable[str] | None = None) -> None:
    """Announce an output of the running `guarded` function, or refuse it before the work starts."""
    command = _COMMAND.get()
    assert command is not None
    if path is None:
        return
    if extensions is not None:
        check_extension(path, extensions)
    target = _identity(path)
    if any(_within(target, other) or _within(other, target) for other in command.outputs):
        raise CtsdkError(f"{address(path)} would overwrite another output. Give each its own name.")
    command.outputs[target] = address(path)
    command.check(command.inputs.values())
    check_replaceable(path, force)
    with writing(path):
        if is_url(local_path(path)):
            RemoteFolder(path).check_writable()
        folder = next(folder for folder in beside(path, "draft").parents if folder.exists())
        (trial := folder / draft_name()).mkdir()
        trial.rmdir()


def check_extension(path: PathLike, extensions: Iterable[str]) -> None:
    if not Path(path).name.lower().endswith(known := tuple(extensions)):
        raise CtsdkError(f"{address(path)}: the extension picks the format, and must be one of {', '.join(known)}.")


def release(path: PathLike) -> None:
    """The last check before `path` is replaced. A batch may have taken the refusal of an input for one bad case."""
    if (command := _COMMAND.get()) and (target := _identity(path)) in command.outputs:
        command.check(command.inputs.values())
        del command.outputs[target]


def check_replaceable(path: PathLike, force: bool) -> None:
    """A file is replaced only with `force`, and a folder only if ctsdk also wrote all that is in it."""
    if is_url(local := local_path(path)):
        with writing(path):
            remote = RemoteFolder(path)
            prefix = "" if remote.is_web else remote.pending()
            names = [] if remote.is_web else [name.removeprefix(prefix) for name in remote.names(prefix)]
            exists, foreign = STORE_DESCRIPTION in names, foreign_file(names, lambda name: remote.read(prefix + name))
    else:
        folder = Path(local)
        found = (item for item in folder.rglob("*") if item.is_symlink() or not item.is_dir())
        names = [item.relative_to(folder).as_posix() for item in found] if folder.is_dir() else []
        exists, foreign = folder.exists(), foreign_file(names, lambda name: (folder / name).read_bytes())
    if foreign:
        raise CtsdkError(
            f"{address(path)} holds {foreign}, which ctsdk does not know as its own, so the folder is kept. "
            "Move that away, or choose another output."
        )
    if exists and not force:
        raise exists_error(path)


def exists_error(path: PathLike) -> CtsdkError:
    return CtsdkError(f"{address(path)} exists. Add `force=True` to replace it, or choose another output.")


def beside(output: PathLike, name: str) -> Path:
    """A local place for work towards `output`: next to it, or for a URL in the current folder."""
    return Path(name).resolve() if is_url(output := local_path(output)) else Path(output).resolve().with_name(name)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn a failure of the disk or the server into a message about the output."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError):
            raise CtsdkError(f"{address(path)} could not be written: {error.strerror or error}.") from error
        if isinstance(error, CtsdkError) or not is_url(local_path(path)):
            raise
        raise CtsdkError(f"{address(path)} cannot be reached ({error}). Check the URL and your credentials.") from error
