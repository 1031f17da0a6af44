"""How many threads torch uses."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """A context in which torch uses a given number of threads.

    After each small operation torch's idle threads spin, on cores that other work may need.

    Args:
        count: The number of threads.

    >>> import torch
    >>> with ctsdk.torch_threads(1):
    ...     torch.get_num_threads()
    1
    """
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
