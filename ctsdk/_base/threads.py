"""Threads: our own, and how many torch uses."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

CORES = min(int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1), 8)


def in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, on all cores.

    Args:
        function: It must spend its time where Python's lock is released, as NumPy, torch and reading do.
        items: Its arguments, one for each call.

    Returns:
        The results, in order.

    >>> ctsdk.in_threads(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    if min(CORES, len(items)) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small matrix products, whose threads would wait on each other: on a busy machine, for minutes."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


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
