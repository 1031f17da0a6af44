"""Sets of voxels as runs along x, which can be labelled whole however large the volume is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctsdk._base.compiling import jit
from ctsdk.surfaces.blocks import Window

_kernel: Any = jit(nogil=True)


@_kernel
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@_kernel
def _join(starts: np.ndarray, stops: np.ndarray, offsets: np.ndarray, parents: np.ndarray) -> None:
    """Union-find of the runs that touch when one is moved by an offset."""
    for offset in offsets:
        first = 0
        for run in range(len(starts)):
            while first < len(starts) and stops[first] < starts[run] + offset:
                first += 1
            for other in range(first, len(starts)):
                if starts[other] > stops[run] + offset:
                    break
                a, b = _root(parents, run), _root(parents, other)
                parents[max(a, b)] = min(a, b)
    for run in range(len(starts)):
        parents[run] = parents[parents[run]]


@_kernel
def _paint(
    starts: np.ndarray, stops: np.ndarray, values: np.ndarray, first: int, steps: tuple, out: np.ndarray
) -> None:
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            place = first + z * steps[0] + y * steps[1]
            run, beyond = 0, len(stops)
            while run < beyond:
                middle = (run + beyond) // 2
                run, beyond = (middle + 1, beyond) if stops[middle] <= place else (run, middle)
            for x in range(out.shape[2]):
                while run < len(stops) and stops[run] <= place:
                    run += 1
                out[z, y, x] = values[run] if run < len(stops) and starts[run] <= place else 0
                place += steps[2]


@dataclass(frozen=True, eq=False)
class Runs:
    """Each has a value that is not 0. `starts` and `stops` count voxels, with one more row and column than `shape`
    has, so that no run touches another around the volume's edge."""

    shape: tuple[int, ...]
    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, padded: np.ndarray, first: int, shape: tuple[int, ...]) -> Runs:
        """From the slices that begin at `first`, which have that last row and column of zeros."""
        flat = padded.ravel()
        changes = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        filled, offset = np.flatnonzero(flat[changes]), first * padded[0].size
        return cls(shape, changes[filled] + offset, changes[filled + 1] + offset, flat[changes[filled]])

    @classmethod
    def joined(cls, parts: list[Runs]) -> Runs:
        columns = zip(*((part.starts, part.stops, part.values) for part in parts), strict=True)
        return cls(parts[0].shape, *map(np.concatenate, columns))

    def __getitem__(self, chosen: np.ndarray) -> Runs:
        return replace(self, starts=self.starts[chosen], stops=self.stops[chosen], values=self.values[chosen])

    @property
    def _strides(self) -> tuple[int, int, int]:
        return (self.shape[1] + 1) * (self.shape[2] + 1), self.shape[2] + 1, 1

    def components(self) -> np.ndarray:
        """For each run a number from 0, which is the same for all that touch, be it only by a corner."""
        plane, row, _ = self._strides
        parents = np.arange(len(self.starts))
        _join(self.starts, self.stops, np.array([0, row, plane - row, plane, plane + row]), parents)
        return (np.cumsum(parents == np.arange(len(parents))) - 1)[parents]

    def boxes(self, groups: np.ndarray) -> np.ndarray:
        """(group, 2, 3): the first indices of each group of runs, and those after its last."""
        boxes = np.zeros((2, 3, groups.max(initial=-1) + 1), np.int64)
        boxes[0] = max(self.shape)
        for axis, stride in enumerate(self._strides):
            period = self.shape[axis] + 1
            np.minimum.at(boxes[0, axis], groups, self.starts // stride % period)
            np.maximum.at(boxes[1, axis], groups, (self.stops - 1) // stride % period + 1)
        return boxes.transpose(2, 0, 1)

    def first_voxels(self) -> np.ndarray:
        """The (z, y, x) at which each starts."""
        return self.starts[:, None] // self._strides % (np.array(self.shape) + 1)

    def at(self, indices: np.ndarray) -> np.ndarray:
        """The values of the voxels nearest to (n, 3) indices, and 0 where there is no run."""
        if not len(self.starts):
            return np.zeros(len(indices), self.values.dtype)
        places = np.rint(indices).clip(0, np.array(self.shape) - 1).astype(np.int64) @ self._strides
        run = np.searchsorted(self.stops, places, "right").clip(max=len(self.stops) - 1)
        return self.values[run] * ((self.starts[run] <= places) & (places < self.stops[run]))

    def painted(self, window: Window) -> np.ndarray:
        """The values in a window, as an array."""
        z, y, x = (range(count)[part] for count, part in zip(self.shape, window, strict=True))
        (plane, row, _), out = self._strides, np.empty((len(z), len(y), len(x)), self.values.dtype)
        first = z.start * plane + y.start * row + x.start
        _paint(self.starts, self.stops, self.values, first, (z.step * plane, y.step * row, x.step), out)
        return out
