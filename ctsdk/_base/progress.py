"""Progress bars on stderr. They are off until a program asks for them, as the CLI does."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shown = ContextVar("progress", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """A context in which long jobs draw progress bars on stderr, if that is a terminal.

    Args:
        shown: False hides the bars within the context.

    >>> with ctsdk.show_progress():
    ...     gear = ctsdk.phantom("dent-gear", voxel_size=4)
    """
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def track[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Loop with a progress bar, if `show_progress` has turned bars on and stderr is a terminal.

    Args:
        steps: What to loop over.
        description: The bar's label.
        total: The number of steps, if `steps` has no length.

    Returns:
        The same steps.

    >>> [view for view in ctsdk.track(range(3), "Filtering")]
    [0, 1, 2]
    """
    if not _shown.get():
        return steps
    from rich.console import Console
    from rich.progress import track as rich_track

    console = Console(stderr=True)
    if not console.is_terminal:
        return steps
    return rich_track(steps, description, total=total, console=console, transient=True)
