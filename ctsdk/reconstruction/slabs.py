"""Reconstructing slab by slab into a store, so that memory does not bound the volume.

The slabs collect in a hidden folder beside the output, where the same command finds them after an interruption.
"""

import hashlib
import json
import math
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.cluster import mapped
from ctsdk._base.errors import CtsdkError
from ctsdk._base.memory import available_memory
from ctsdk._base.paths import PathLike, local_path
from ctsdk._base.progress import show_progress, track
from ctsdk._base.threads import in_threads
from ctsdk.data.scan import Scan
from ctsdk.data.stack import SLAB
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.io.files import load
from ctsdk.io.guard import beside, writing
from ctsdk.io.outputs import staged
from ctsdk.reconstruction.derived import derived_scan
from ctsdk.reconstruction.grids import resized
from ctsdk.reconstruction.job import Job, noted
from ctsdk.reconstruction.misfit import checked_misfit, checked_views
from ctsdk.reconstruction.support import estimate_support
from ctsdk.reconstruction.surroundings import without_surroundings

SLAB_VOXELS = 2**27  # half a GiB. Each slab reads the scan anew, so they are large
TASKS = 8  # at least, for a cluster
GUESS_SIDE = 128


def in_one_piece(grid: Grid) -> bool:
    return grid.size <= _most_voxels()


def _most_voxels() -> int:
    return min(SLAB_VOXELS, available_memory() // 12)


def _depth(grid: Grid, scheduler: str | None) -> int:
    """A power of two, so that slabs are whole chunks."""
    slices = _most_voxels() / math.prod(grid.shape[1:])
    return 2 ** int(math.log2(max(min(slices, max(grid.shape[0] / TASKS, 16)) if scheduler else slices, 1)))


@dataclass(frozen=True)
class _Slabs:
    """Gives the values on a slab. A truncated scan comes less the projections of a `guess`, which is added back."""

    scan: Scan
    plugin: Reconstructor
    backend: Backend
    guess: Volume | None

    def __call__(self, slab: Grid) -> np.ndarray:
        with show_progress(False):
            values = Job(self.scan, slab).run(self.plugin, self.backend)[0]
        for first in range(0, len(values) * bool(self.guess), 8):
            some = (slice(first, first + 8), slice(None), slice(None))
            if self.guess and all(part.stop > part.start for part in self.guess.grid.window(slab[some].bounds)):
                values[some] += self.guess.resampled(slab[some]).data
        return values


def _slabs(job: Job, whole: Grid, plugin: Reconstructor, backend: Backend) -> tuple[_Slabs, Callable[[int], Any]]:
    """And what each view holds of material beyond the grid."""
    scan, grid = job.scan, job.grid
    if not plugin.needs_surroundings(scan):
        return _Slabs(scan, plugin, backend, None), without_surroundings(scan, grid, whole, plugin, backend).outside
    rough = estimate_support(scan, whole, backend)[1]
    size = max(rough.grid.extent.max() / GUESS_SIDE, min(grid.voxel_size))
    guess, inner = rough.resampled(resized(rough.grid, size)), resized(grid, size).shape
    inside = guess.resampled(Grid(inner, grid.extent[::-1] / inner, grid.center))

    def shadow(volume: Volume, view: int) -> np.ndarray:
        return backend(volume.grid, views[view]).forward(np.ascontiguousarray(volume.data))[0]

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        return values - shadow(guess, view), weights

    views = scan.part_views
    return _Slabs(derived_scan(scan, read), plugin, backend, guess), lambda v: shadow(guess, v) - shadow(inside, v)


def _survey(scan: Scan) -> tuple[list[int], int]:
    """Each view's checksum, and the number of dead pixels."""

    def survey(view: int) -> tuple[int, int]:
        values, weights = scan.read(view)
        return zlib.crc32(np.ascontiguousarray(values)), int(np.count_nonzero(weights <= 0))

    checksums, dead = zip(*in_threads(survey, range(len(scan))), strict=True)
    return list(checksums), sum(dead)


def reconstruct_by_slabs(
    job: Job, whole: Grid, plugin: Reconstructor, backend: Backend, made_by: dict[str, Any], output: PathLike,
    force: bool, scheduler: str | None,
) -> Volume:  # fmt: skip
    """Write the volume of `job` to the store `output`. Its values stay there until they are indexed."""
    from ctsdk.io.stores.store import StoredArray, annotate, create_store, reopened_array
    from ctsdk.io.stores.volumes import create_image, write_slices

    scan, grid, depth = job.scan, job.grid, _depth(job.grid, scheduler)
    slabs, outside = _slabs(job, whole, plugin, backend)
    checksums, dead = _survey(scan)
    inputs = json.dumps([checksums, scan.part_views.vectors.tolist(), grid.describe(), made_by])
    name = Path(local_path(output)).name
    folder = beside(output, f".{name}.unfinished")
    draft, progress = folder / name, folder / hashlib.sha256(inputs.encode()).hexdigest()
    with writing(output):
        if not (progress.exists() and draft.exists()):  # what another job left there is of no use
            shutil.rmtree(folder, ignore_errors=True)
            _require_disk(folder, grid)
            create_image(create_store(draft, "volume", made_by), grid, np.float32, min(depth, SLAB))
            progress.mkdir()
        array = reopened_array(draft, "0")
        depth = max(depth // array.chunks[0], 1) * array.chunks[0]
        firsts = range(max((int(done.name) for done in progress.iterdir()), default=0), grid.shape[0], depth)
        with mapped(slabs, (grid[first : first + depth, :, :] for first in firsts), scheduler) as results:
            for first in track(firsts, "Reconstructing"):
                write_slices(array, first, next(results))
                (progress / str(first + depth)).touch()
        stored = Volume(StoredArray(str(draft), array), grid, notice=scan.metadata.get("notice", ""))  # type: ignore[arg-type]
        shadows = _projected(stored, scan, backend, array.chunks[0])
        misfit = checked_misfit(scan, grid, lambda view: shadows[view] + outside(view))
        described = replace(stored, metadata=noted(scan, dead) | {"misfit": misfit}).description()
        annotate(draft, grid=grid.describe(), **described)
    with staged(output, force) as target:
        draft.rename(target)
    shutil.rmtree(folder)
    return load(output, "volume", lazy=True)


def _require_disk(folder: Path, grid: Grid) -> None:
    free = shutil.disk_usage(next(place for place in folder.parents if place.exists())).free
    if 4 * grid.size > free:
        raise CtsdkError(
            f"The volume may take {4 * grid.size / 2**30:,.1f} GiB, and the disk has {free / 2**30:,.1f} GiB free. "
            "Choose another `output`, or a larger `voxel_size`."
        )


def _projected(volume: Volume, scan: Scan, backend: Backend, depth: int) -> dict[int, np.ndarray]:
    """The views of a stored volume that its misfit needs."""
    chosen = checked_views(scan)
    views, total = scan.part_views[chosen], np.zeros((len(chosen), *scan.views.detector_shape), np.float32)
    slab = np.empty((depth, *volume.grid.shape[1:]), np.float32)
    for first in track(range(0, volume.grid.shape[0], depth), "Checking"):
        grid = volume.grid[first : first + depth, :, :]
        values = slab[: grid.shape[0]]
        for y in range(0, grid.shape[1], SLAB):  # a row of chunks at a time, as zarr holds several copies of each
            values[:, y : y + SLAB] = volume.data[first : first + depth, y : y + SLAB]
        total += backend(grid, views).forward(values)
    return dict(zip(chosen, total, strict=True))
