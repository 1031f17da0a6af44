"""Examples that other processes make before their steps, as one core cannot feed a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

Draw = Callable[[np.random.Generator], Any]
_draw: Draw  # in a worker


def _start(draw: Draw) -> None:
    global _draw
    _draw = draw
    torch.set_num_threads(1)
    threadpool_limits(1)


def plainly(draw: Draw, rng: np.random.Generator) -> Any:
    """Examples are made in full precision, whatever that of the step."""
    with torch.autocast("cpu", enabled=False):
        return draw(rng)


def _drawn(rng: np.random.Generator) -> tuple[np.random.Generator, Any]:
    """The generator goes back too, so that the step finds it as it would after drawing alone."""
    return rng, plainly(_draw, rng)


class Ahead:
    """Runs `draw` for the coming steps. `generator` gives the random generator of a step and a place in its batch."""

    def __init__(self, draw: Draw, workers: int, generator: Callable[[int, int], np.random.Generator]) -> None:
        self._pool = ProcessPoolExecutor(workers, initializer=_start, initargs=(draw,))
        self._workers, self._generator = workers, generator
        self._coming: dict[tuple[int, int], Future[tuple[np.random.Generator, Any]]] = {}

    def take(self, step: int, places: Sequence[int]) -> list[tuple[np.random.Generator, Any]]:
        """One step's examples. The next steps are expected to have the same places."""
        steps = range(step, step + 2 + 2 * self._workers // len(places))
        self._coming = {
            key: self._coming.get(key) or self._pool.submit(_drawn, self._generator(*key))
            for key in ((later, place) for later in steps for place in places)
        }
        return [self._coming.pop((step, place)).result() for place in places]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
