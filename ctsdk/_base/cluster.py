"""Work that is done here, or by the workers of a Dask cluster. Dask repeats what a lost worker held."""

import math
import pickle
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, warn

CONNECT_SECONDS = 10
TASK_PIXELS = 2**21


@contextmanager
def mapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None = None
) -> Iterator[Iterator[Result]]:
    """A context that gives `map(function, items)`, computed here or on a Dask cluster.

    The results come in order. Only a few for each worker are under way, so memory does not grow with their number.

    Args:
        function: What to compute. It is sent once, and should hold the data that all items share.
        items: Its arguments, one for each call.
        scheduler: The address of a Dask scheduler, whose workers then do the work.

    Yields:
        An iterator of the results.

    >>> with ctsdk.mapped(abs, [-1, 2, -3]) as results:
    ...     list(results)
    [1, 2, 3]
    """
    if scheduler is None:
        yield map(function, items)
        return
    with _connect(scheduler) as client, closing(_results(client, function, items)) as results:
        yield results


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise CtsdkError("`scheduler` needs Dask: pip install 'ctsdk[dask]'.") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise CtsdkError(
            f"`scheduler={scheduler}`: no Dask scheduler answers there ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://HOST:8786."
        ) from error
    found, own = client.run(version, "ctsdk", on_error="return"), version("ctsdk")
    for worker, theirs in found.items():
        if isinstance(theirs, PackageNotFoundError) or (isinstance(theirs, str) and theirs != own):
            client.close()
            raise CtsdkError(f"The Dask worker {worker} does not have ctsdk {own}. Install it there.")
    if not found:
        warn(f"The scheduler {scheduler} has no workers yet. Waiting for one: `dask worker {scheduler}`.")
    return client


def _results(client: Any, function: Callable[[Any], Any], items: Iterable[Any]) -> Any:
    import cloudpickle
    from distributed import KilledWorker

    def submit(task: Callable[..., Any], *shared: Any, value: Any) -> Any:
        # In the task itself, since scattered data would be lost with its worker. A part packs to a hundredth.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(task, *shared, zlib.compress(cloudpickle.dumps(value), 1), pure=False)

    shared, pending = submit(_unpack, value=function), deque[Any]()
    try:
        for item in items:
            pending.append(submit(_call, shared, value=item))
            while len(pending) > max(4, 2 * sum(client.nthreads().values())):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KilledWorker as error:
        raise CtsdkError("The same task has ended several Dask workers. Give each worker more memory.") from error
    except Exception as error:
        if client.status != "running" or type(error).__module__.startswith("distributed"):
            raise CtsdkError(f"The Dask cluster failed ({error}). Start it, and run the command again.") from error
        raise


def _unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


def _call(function: Callable[[Any], Any], packed: bytes) -> Any:
    return function(_unpack(packed))


class _Stream:
    """Views that arrive in order. Any other reading falls back on computing them here."""

    def __init__(self, source: Any, batches: Iterator[np.ndarray]) -> None:
        self.shape, self._source, self._views, self._next = source.shape, source, chain.from_iterable(batches), 0

    def __getitem__(self, index: Any) -> np.ndarray:
        views = np.arange(self.shape[0])[index]
        if not np.array_equal(views, self._next + np.arange(views.size)):
            return self._source[index]
        self._next += len(views)
        return np.stack([next(self._views) for _ in views])


@contextmanager
def views_from(source: Any, scheduler: str | None) -> Iterator[Any]:
    """`source`, which computes (view, row, col) projections when sliced, with that work done by the cluster."""
    if scheduler is None:
        yield source
        return
    count = source.shape[0]
    step = max(1, min(TASK_PIXELS // math.prod(source.shape[1:]), count // 16))
    with mapped(
        source.__getitem__, (slice(start, start + step) for start in range(0, count, step)), scheduler
    ) as batches:
        yield _Stream(source, batches)
