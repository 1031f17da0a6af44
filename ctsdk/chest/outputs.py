"""Commands with several outputs."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ctsdk.errors import CtsdkError
from ctsdk.storage.outputs import PathLike, check_output, staged


def check_outputs(outputs: Iterable[tuple[PathLike | None, Iterable[str]]], force: bool, inputs: list[Any]) -> None:
    """Check several outputs, each with the extensions it may have, before the work starts."""
    seen: list[Path] = []
    for path, extensions in outputs:
        if path is not None:
            check_output(path, force, inputs, extensions)
            target = Path(path).resolve()
            if any(target.is_relative_to(other) or other.is_relative_to(target) for other in seen):
                raise CtsdkError(f"{path} would overwrite another output. Give each its own name.")
            seen.append(target)


def write_together(writers: Mapping[PathLike | None, Callable[[Path], Any]], force: bool) -> None:
    """No output appears until all have been written."""
    with ExitStack() as stack:
        for path, write in writers.items():
            if path is not None:
                write(stack.enter_context(staged(path, force)))
