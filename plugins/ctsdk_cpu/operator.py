"""Splitting a projection into batches of views, and those among threads.

No sum depends on the split, so results are the same to the bit at any thread count.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any, Self, cast

import numba
import numpy as np

import ctsdk
from ctsdk_cpu import columns, detector, moments, slices, voxels
from ctsdk_cpu.bundles import ROWS, SLICES, layer_size
from ctsdk_cpu.simd import LANES
from ctsdk_cpu.virtual_detectors import ORDER, lay_out, padded

BATCH = 16  # virtual detectors per pass over the volume
UPRIGHT_BATCH = 48  # views, likewise, for `columns`
# Joseph's method starts to step over voxels at a slope of 1; a little more spares most views a second virtual detector.
MAX_SLOPE = 1.25
# Interpolation works at any slope, but only on a single virtual detector. Wider cones go voxel by voxel.
MAX_SPREAD_SLOPE = 4.0
# On a small grid, laying out a few virtual detectors takes longer than using them. So they are remembered, and those
# of a single view are laid out along with its neighbours'.
FEW_VIEWS = 16
SMALL_JOB = 2**19  # voxels and pixels, over all views, below which waking a thread takes longer than the work
SMALL_IMAGES = 2**16  # pixels, likewise
LONG_JOB = 2**24  # voxels, over all virtual detectors, from which smaller shares pay by evening out the threads' loads
SLOPE_FINENESS = 0.45  # slopes consist of the finest detail, which a virtual detector blurs the most

Batches = tuple[list[np.ndarray], list[int]]  # of virtual detectors, and the views that are left to `voxels`

_buffers = threading.local()


def _buffer(name: str, size: int, dtype: type = np.float32) -> np.ndarray:
    """This thread's memory of that name, aligned to cache lines and kept, since fresh pages are slow."""
    if len(getattr(_buffers, name, ())) < size:
        raw: np.ndarray = np.zeros(size + 16, dtype)
        setattr(_buffers, name, raw[-raw.ctypes.data % 64 // raw.itemsize :])
    return getattr(_buffers, name)[:size]


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "ctsdk-cpu")


class CpuOperator(ctsdk.Operator):
    exact_adjoint = True
    _neighbours: tuple[ctsdk.Trajectory, int] | None = None  # of a single view, and its place among them

    def __init__(self, grid: ctsdk.Grid, views: ctsdk.Trajectory, fineness: float, threads: int | None) -> None:
        super().__init__(grid, views)
        self._fineness, self._asked_threads = fineness, threads

    def with_views(self, views: ctsdk.Trajectory) -> Self:
        other = super().with_views(views)
        other._neighbours = None
        return other

    def __getitem__(self, index: Any) -> Self:
        subset = super().__getitem__(index)
        if isinstance(index, int | np.integer) and index >= 0:
            first = int(index) // FEW_VIEWS * FEW_VIEWS
            subset._neighbours = self.views[first : first + FEW_VIEWS], int(index) - first
        return subset

    @property
    def _threads(self) -> int:
        count, rows, cols = self.views.shape
        small = count * (self.grid.size + rows * cols) < SMALL_JOB
        return self._asked_threads or (1 if small else numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]

    def _batches(self, size: int, spread: bool = False) -> Batches:
        make = _remembered_batches if len(self) <= FEW_VIEWS else _make_batches
        views, place = self._neighbours or (self.views, None)
        vectors = views.vectors.astype(float, copy=False).tobytes()
        return make((self.grid, vectors, views.detector_shape, self._fineness, spread), place, size)

    def _bands(self, images: np.ndarray) -> int:
        """Into how many the work on the detector's side is split."""
        return 1 if images.size < SMALL_IMAGES and not self._asked_threads else self._threads

    def _forward(self, volume: np.ndarray, out: np.ndarray) -> None:
        out.fill(0)
        volume = _writeable(volume)
        # Each batch costs a pass over the volume. So threads take whole batches only if those can be long.
        size = min(BATCH, len(self) // (3 * self._threads))
        batches, _ = self._batches(size if size > 3 else BATCH)
        if size > 3:
            self._run(partial(self._project, volume, batch, out, 1) for batch in batches)
        else:
            for batch in batches:
                self._project(volume, batch, out, self._threads)

    def _project(self, volume: np.ndarray, batch: np.ndarray, out: np.ndarray, bands: int) -> None:
        samples, rows = _samples(batch), out.shape[1]
        self._sum_slices(volume, batch, samples, bands, False)
        bands = min(bands, self._bands(out))
        edges = [rows * band // bands for band in range(bands + 1)]
        self._run(partial(detector.exchange, batch, samples, out, *edges[b : b + 2], False) for b in range(bands))

    def _sum_slices(
        self, volume: np.ndarray, batch: np.ndarray, samples: np.ndarray, bands: int, falloff: bool
    ) -> None:
        sweep = partial(self._sweep, slices.project, volume, batch, samples)
        self._run(partial(sweep, band, bands, falloff) for band in range(bands))

    def _add_adjoint(self, projections: np.ndarray, out: np.ndarray) -> None:
        images, rows = _writeable(projections), projections.shape[1]
        for batch in self._batches(BATCH)[0]:
            samples = _samples(batch)
            self._run(partial(detector.exchange, one, samples, images, 0, rows, True) for one in batch[:, None])
            self._back_project(out, batch, samples, True, False, -np.inf)

    def _add_spread(self, projections: np.ndarray, out: np.ndarray, minimum: float, falloff: bool = False) -> None:
        images, bands = _writeable(projections), self._bands(projections)
        batches, others = self._batches(BATCH, spread=True)
        for view in others:
            add = partial(voxels.spread, out, images[view], voxels.landings(self.grid, self.views[view])[0])
            self._run(partial(add, share, self._threads, falloff, False) for share in range(self._threads))
        for batch in batches:
            samples = _samples(batch)
            paint = partial(detector.paint, batch, samples, images)
            self._run(partial(paint, band, bands, falloff, False) for band in range(bands))
            self._back_project(out, batch, samples, False, falloff, float(minimum) if batch is batches[-1] else -np.inf)
        if not batches:
            np.maximum(out, minimum, out=out)

    def _add_falling(self, projections: np.ndarray, out: np.ndarray) -> None:
        landings, (count, rows, cols) = voxels.landings(self.grid, self.views), projections.shape
        if (axis := columns.upright_axis(out.shape, landings)) is None:
            return self._add_spread(projections, out, -np.inf, True)
        landings = np.ascontiguousarray(landings[:, :, [axis, 1 - axis, 2, 3]])
        if flipped := bool(landings[0, 0, 0] < 0):
            landings[:, 0] = (rows - 1) * landings[:, 2] - landings[:, 0]
        images, shares = _writeable(projections), self._threads * (8 if out.size * count >= LONG_JOB else 1)
        for first in range(0, count, UPRIGHT_BATCH):
            some = slice(first, min(first + UPRIGHT_BATCH, count))
            shape = some.stop - first, cols + 1, int(padded(rows))
            turned = _buffer("columns", math.prod(shape)).reshape(shape)
            pairs = zip(images[some, None], turned[:, None], strict=True)
            self._run(partial(columns.turn, *pair, flipped) for pair in pairs)
            add = partial(columns.back_project, out, axis, turned, rows, landings[some])
            self._run(partial(add, share, shares) for share in range(shares))

    def _gather(self, volume: np.ndarray, out: np.ndarray) -> None:
        out.fill(0)
        volume, (batches, others) = _writeable(volume), self._batches(BATCH, spread=True)
        landings = voxels.landings(self.grid, self.views)
        if columns.upright_axis(volume.shape, landings) is not None:  # which interpolates as `voxels` does
            batches, others = [], list(range(len(self)))
        self._run(partial(voxels.spread, volume, out[view], landings[view], 0, 1, True, True) for view in others)
        for batch in batches:
            samples = _samples(batch)
            self._sum_slices(volume, batch, samples, self._threads, True)
            self._run(partial(detector.paint, one, samples, out, 0, 1, True, True) for one in batch[:, None])

    def _padded(self) -> ctsdk.Operator:
        wide = cast(CpuOperator, super()._padded())
        wide._fineness = min(self._fineness, SLOPE_FINENESS)
        return wide

    def _slope_moments(self, padded: Any, volume: Any) -> np.ndarray:
        sums, edges = np.empty((len(volume), 3, 4)), np.linspace(0, len(volume), self._threads + 1).astype(int).tolist()
        add = partial(moments.slope_moments, padded.numpy(), volume.numpy())
        self._run(partial(add, first, last, sums) for first, last in pairwise(edges))
        return sums.sum(axis=0)

    def _back_project(self, volume: np.ndarray, batch: np.ndarray, samples: np.ndarray, *how: Any) -> None:
        shares = self._threads * (4 if volume.size * len(batch) >= LONG_JOB else 1)
        sweep = partial(self._sweep, slices.back_project, volume, batch, samples)
        self._run(partial(sweep, share, shares, *how) for share in range(shares))

    def _sweep(
        self,
        direction: Any,
        volume: np.ndarray,
        batch: np.ndarray,
        samples: np.ndarray,
        share: int,
        shares: int,
        *how: Any,
    ) -> None:
        """Run a kernel of `slices` with this thread's buffers."""
        count, rows, width = (volume.shape[axis] for axis in ORDER[batch["face"][0] // 2])
        pitch = padded(width)
        bundle = _buffer("bundle", SLICES * (layer_size.py_func(pitch) + LANES))
        between = _buffer("between", ROWS * int(batch["pitch"].max()))
        # Padding is read with zero weights, which would not silence a NaN left by an earlier call.
        bundle.fill(0)
        between.fill(0)
        direction(volume, (count, rows, width, pitch), batch, samples, share, shares, bundle, between, *how)

    def _run(self, tasks: Iterable[Callable[[], None]]) -> None:
        """The kernels release the GIL. The calling thread works too, which saves waking another."""
        tasks = list(tasks)
        queue = iter(tasks)

        def work() -> None:
            for task in queue:
                task()

        threads = self._threads
        helpers = [_pool(threads, os.getpid()).submit(work) for _ in range(min(threads, len(tasks)) - 1)]
        try:
            work()
        finally:
            list(queue)  # after Ctrl-C, start nothing more
            for helper in helpers:
                helper.cancel() or helper.result()


def _writeable(data: np.ndarray) -> np.ndarray:
    """Numba types read-only arrays apart, and the kernels that serve both directions need writeable ones."""
    return data if data.flags.writeable else data.copy()


def _virtuals(
    grid: ctsdk.Grid, vectors: bytes, shape: tuple[int, int], fineness: float, spread: bool
) -> tuple[np.ndarray, list[int]]:
    views = ctsdk.Trajectory(np.frombuffer(vectors).reshape(-1, 12), shape)
    if not spread:
        return lay_out(grid, views, fineness, MAX_SLOPE), []
    virtuals = lay_out(grid, views, fineness, MAX_SPREAD_SLOPE)
    others = voxels.unserved(grid, views, virtuals, MAX_SPREAD_SLOPE)
    return virtuals[~others[virtuals["image"]]], np.flatnonzero(others).tolist()


def _make_batches(layout: tuple[Any, ...], only: int | None, size: int) -> Batches:
    """Up to `size` virtual detectors each, across one axis, of all views of `layout` or `only` one."""
    if only is None:
        virtuals, others = _virtuals(*layout)
    else:
        virtuals, others = _remembered_virtuals(*layout)
        virtuals, others = virtuals[virtuals["image"] == only], [0] if only in others else []
        virtuals["image"] = 0
    if len(virtuals) == 1:
        return [virtuals], others
    batches = []
    for axis in np.unique(virtuals["face"] // 2):
        group = virtuals[virtuals["face"] // 2 == axis]
        batches += np.array_split(group, -(-len(group) // size))
    for batch in batches:  # each virtual detector learns where its samples start among its batch's
        sizes = batch["shape"][:, 0] * batch["pitch"]
        batch["at"] = np.cumsum(sizes) - sizes
    return batches, others


_remembered_virtuals = lru_cache(maxsize=512)(_virtuals)
_remembered_batches = lru_cache(maxsize=2048)(_make_batches)


def _samples(batch: np.ndarray) -> np.ndarray:
    """Blank samples for a batch."""
    last = batch[-1]
    samples = _buffer("samples", int(last["at"] + last["shape"][0] * last["pitch"]))
    samples.fill(0)
    return samples
