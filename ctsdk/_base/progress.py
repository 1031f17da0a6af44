"""Progress bars on stderr. They are off until a program asks for them, as the CLI does."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown = ContextVar("progress", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `steps`, with a bar if bars are on and stderr is a terminal."""
    if not _shown.get():
        return steps
    from rich.console import Console
    from rich.progress import track as rich_track

    console = Console(stderr=True)
    if not console.is_terminal:
        return steps
    return rich_track(steps, description, total=total, console=console, transient=True)
