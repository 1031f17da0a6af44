"""Going through a volume in overlapping blocks, with one slab of it in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.memory import require_memory
from ctsdk._base.progress import track
from ctsdk._base.threads import in_threads
from ctsdk.data.stack import SLAB

Window = tuple[slice, ...]

SIDE = 128
TILE = 4  # blocks start at multiples of it
SLAB_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Block:
    """`values` are those of the volume in `outer`, which is `window` with a halo."""

    values: np.ndarray
    outer: Window
    window: Window

    @property
    def inner(self) -> Window:
        """Where `window` lies in `values`."""
        return tuple(slice(w.start - o.start, w.stop - o.start) for w, o in zip(self.window, self.outer, strict=True))


def slab_depth(data: Any, least: int = 1) -> int:
    """How many slices to read at a time: a stored chunk's, unless the slices are too large for that."""
    size, depth = data.shape[1] * data.shape[2] * data.dtype.itemsize, SLAB
    while depth > 16 and depth * size > SLAB_BYTES:
        depth //= 2
    depth = max(depth, least)
    if not isinstance(data, np.ndarray):
        job = f"A slab of {' x '.join(map(str, data.shape))} values"
        require_memory(2.5 * min(depth, data.shape[0]) * size, job, "Check the size that the volume declares.")
    return depth


def read_windows(data: Any, windows: Sequence[Window]) -> list[np.ndarray]:
    """The values in each window, from one pass over the volume."""
    depth, parts = slab_depth(data), [list[np.ndarray]() for _ in windows]
    slices = [np.arange(data.shape[0])[window[0]] for window in windows]
    for start in track(np.unique(np.concatenate(slices) // depth * depth).tolist(), "Reading slices"):
        slab = np.asarray(data[start : start + depth])
        for window, wanted, found in zip(windows, slices, parts, strict=True):
            found.append(slab[:, *window[1:]][wanted[(start <= wanted) & (wanted < start + depth)] - start])
        del slab
    return [np.concatenate(found) for found in parts]


def in_blocks[Result](
    data: Any, halo: int, work: Callable[[Block], Result], description: str
) -> Iterator[list[Result]]:
    """`work` of each block, slab by slab. Each slice is read once."""
    halo = -(-halo // TILE) * TILE
    depth, (slices, rows, columns) = slab_depth(data, 2 * halo), data.shape
    tail, done = np.empty((0, rows, columns), data.dtype), 0

    def run(parts: tuple[np.ndarray, ...], read: slice, window: Window) -> Result:
        across = (
            slice(max(part.start - halo, 0), min(part.stop + halo, count))
            for part, count in zip(window[1:], (rows, columns), strict=True)
        )
        outer = (read, *across)
        values = np.concatenate([part[:, *outer[1:]] for part in parts], dtype=np.float32)
        if not np.isfinite(values.sum(dtype=np.float32)):
            raise CtsdkError("The volume holds values that are not finite. Replace them with the value of air.")
        return work(Block(values, outer, window))

    for start in track(range(0, slices, depth), description):
        slab = np.asarray(data[start : start + depth])
        read = slice(start - len(tail), start + len(slab))
        stop = slices if read.stop == slices else read.stop - halo
        spans = ([slice(at, min(at + SIDE, count)) for at in range(0, count, SIDE)] for count in (rows, columns))
        results = in_threads(partial(run, (tail, slab), read), list(product([slice(done, stop)], *spans)))
        tail, done = slab[-2 * halo :].copy(), stop
        del slab
        yield results
