"""Outputs that appear whole or not at all."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, address, is_url, local_path, suffix
from ctsdk.io.guard import beside, check_replaceable, exists_error, release, writing
from ctsdk.io.urls import RemoteFolder, draft_name


def default_output(source: PathLike, kind: str) -> Path:
    """The name that a command gives its result when the user gives none.

    Args:
        source: The command's input.
        kind: What it makes, such as "plan".

    Returns:
        `STEM.KIND.zarr` in the current folder.

    >>> [ctsdk.default_output(source, "plan").name for source in ("cad/gear.stl", "gear.part.zarr")]
    ['gear.plan.zarr', 'gear.plan.zarr']
    """
    name = Path(source).resolve().name
    stem = Path(name[: len(name) - len(suffix(name))] or name)
    if suffix(name) == ".zarr" and stem.suffix in (".part", ".plan", ".scan"):
        stem = Path(stem.stem)
    return Path(f"{stem}.{kind}.zarr")


@contextmanager
def staged(path: PathLike, force: bool = False) -> Iterator[Path]:
    """Yield a local path to write a file or folder to; it becomes `path` only if the block ends well.

    Files written beside it, such as the data of a header, go beside `path`.
    """
    check_replaceable(path, force)
    target = beside(path, Path(local_path(path)).resolve().name)
    # Beside the target, because a rename is atomic only within one file system. Not a temporary folder, which on
    # Windows would hand its owner-only permissions down to the output.
    folder = target.with_name(draft_name())
    try:
        folder.mkdir(parents=True)
        yield folder / target.name
        check_replaceable(path, force)
        release(path)
        if is_url(local_path(path)):
            _upload(folder / target.name, path, force)
        else:
            _swap_in(folder, target, force)
    except OSError as error:
        raise CtsdkError(f"{address(path)} could not be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):  # out of the reach of threads that are still writing
            folder = folder.rename(folder.with_suffix(".removed"))
        shutil.rmtree(folder, ignore_errors=True)


def _upload(draft: Path, url: PathLike, force: bool) -> None:
    with writing(url):
        try:
            RemoteFolder(url).upload(draft, force)
        except FileExistsError:
            raise exists_error(url) from None


def _swap_in(folder: Path, target: Path, force: bool) -> None:
    others = [draft.name for draft in folder.iterdir() if draft.name != target.name]
    for name in others:
        check_replaceable(target.with_name(name), force)
        release(target.with_name(name))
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


def write_together(writers: Mapping[PathLike | None, Callable[[Path], Any]], force: bool) -> None:
    """No output appears until all have been written."""
    with ExitStack() as stack:
        for path, write in writers.items():
            if path is not None:
                write(stack.enter_context(staged(path, force)))
