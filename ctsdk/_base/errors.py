"""How the SDK tells users about bad input."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from ctsdk._base.paths import PathLike, address, is_url

if TYPE_CHECKING:
    from pydantic import ValidationError


# Told of each file that is read, so that a command can refuse to write over it.
INPUT_WATCHER: ContextVar[Callable[[PathLike], None]] = ContextVar("input watcher", default=lambda path: None)


class CtsdkError(ValueError):
    """Bad input. The message names the file or keyword, the cause and the fix.

    >>> try:
    ...     ctsdk.load("gear.zarr")
    ... except ctsdk.CtsdkError as error:
    ...     print(error)
    gear.zarr does not exist. Check the path.
    """


class CtsdkWarning(UserWarning):
    """The result is right, but may not be what the user hoped for.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ctsdk.CtsdkWarning):
    ...     ctsdk.warn("Nobody sees this.")
    """


def warn(message: str) -> None:
    """Issue a `CtsdkWarning`, which the command line prints as one line.

    Args:
        message: What happened, and what the user can do about it.

    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     ctsdk.warn("Three views are blank.")
    >>> print(caught[0].message)
    Three views are blank.
    """
    warnings.warn(message, CtsdkWarning, stacklevel=2)


def suggest(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?', or nothing when no known word is close."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""


def explain(error: ValidationError) -> str:
    """Pydantic's findings in one line."""
    problems = []
    for problem in error.errors():
        where = ".".join(str(step) for step in problem["loc"])
        what = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
        what = what.removeprefix("Value error, ")
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems)


def note_input(path: PathLike) -> None:
    INPUT_WATCHER.get()(path)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Say which file the errors within are about."""
    try:
        yield
    except CtsdkError as error:
        raise CtsdkError(f"{address(path)}: {error}") from None


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[None]:
    """A context for reading a file, in which any library's error becomes a `CtsdkError` that names the file.

    The file also counts as an input, so that the running command refuses to write over it.

    Args:
        path: The file or folder.
        what: What it should be, with its article, such as "a table of angles".

    >>> np.savetxt("angles.txt", [0, 90])
    >>> with ctsdk.reading("angles.txt", "a table of angles"):
    ...     np.loadtxt("angles.txt").tolist()
    [0.0, 90.0]
    """
    path = address(path)
    if not is_url(path) and not Path(path).exists():
        raise CtsdkError(f"{path} does not exist. Check the path.")
    note_input(path)
    try:
        yield
    except CtsdkError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise CtsdkError(f"{path} is damaged or is not {what} ({cause}). Copy or make it again.") from error
