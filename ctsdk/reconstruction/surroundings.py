"""Material outside the requested grid.

Rays cross it too, so an iterative method would smear it into the result, above all into its rim. It is therefore
reconstructed along with the grid or, if that would be too large, coarsely beforehand and taken out of the scan.
"""

import warnings
from functools import cache

import numpy as np

from ctsdk._base.errors import CtsdkWarning
from ctsdk._base.progress import show_progress
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.projector import Operator
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.reconstruction.bands import narrowed
from ctsdk.reconstruction.derived import coarsened, derived_scan
from ctsdk.reconstruction.grids import affordable, resized, with_margin
from ctsdk.reconstruction.job import Job
from ctsdk.reconstruction.support import estimate_support
from ctsdk.reconstruction.truncation import overflowing_rays

COARSE_VOXELS, COARSE_VIEWS = 2**23, 360
ROUGH_SIDE, ROUGH_VIEWS = 64, 90


def without_surroundings(scan: Scan, grid: Grid, whole: Grid, plugin: Reconstructor, backend: Backend) -> Job:
    """The job that gives `grid` by a method that needs no more. Only its misfit does, and roughly."""
    if grid.grown(whole.bounds)[0].size == grid.size:
        return Job(scan, grid)

    @cache
    def rough() -> list[tuple[Operator, np.ndarray]]:
        size = max(whole.extent.max() / ROUGH_SIDE, min(whole.voxel_size))
        coarse, inner = (
            resized(whole, size),
            Grid(counts := resized(grid, size).shape, grid.extent[::-1] / counts, grid.center),
        )
        with show_progress(False), warnings.catch_warnings(action="ignore", category=CtsdkWarning):
            volume = Volume(Job(coarsened(scan, coarse, ROUGH_VIEWS), coarse).run(plugin, backend)[0], coarse)
        parts = (coarse, volume.data), (inner, -volume.resampled(inner).data)
        return [(backend(box, scan.part_views), values) for box, values in parts]

    return Job(scan, grid, outside=lambda view: sum(operator[view].forward(values)[0] for operator, values in rough()))


def with_surroundings(scan: Scan, grid: Grid, whole: Grid, plugin: Reconstructor, backend: Backend) -> Job:
    """The job that gives `grid`. `whole` is the part's grid or, if the scan has none, the field of view."""
    bounds, guess = whole.bounds, None
    if len(overflowing_rays(scan)[0]):
        bounds, guess = estimate_support(scan, whole, backend)
    if plugin.fits_rays:
        scan, bounds = narrowed(scan, grid, bounds)
    working, window = grid.grown(bounds)
    if affordable(working, grid):
        return Job(scan, working, window, guess)

    size = max(min(whole.voxel_size), min(grid.voxel_size))
    while (coarse := Grid.around(bounds, size)).size > COARSE_VOXELS:
        size *= 1.05
    if guess and not plugin.fits_rays:
        outer = np.array(guess.resampled(coarse).data, np.float32, order="C")
    else:
        outer = Job(coarsened(scan, coarse, COARSE_VIEWS), coarse, guess=guess).run(plugin, backend)[0]
    # The margin takes up what the coarse voxels got wrong. The hole ends inside it, as their edge is blurred.
    box, inwards = with_margin(grid, bounds), np.array([[size], [-size]])
    low, high = np.where(box == bounds, bounds, box + 2 * inwards)
    hole = coarse.window([np.minimum(low, grid.bounds[0]), np.maximum(high, grid.bounds[1])])
    inner = Volume(outer[hole].copy(), coarse[hole])
    outer[hole] = 0
    operator = backend(coarse, scan.part_views)

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        return values - operator[view].forward(outer)[0], weights

    working, window = grid.grown((inner.grid.bounds - inwards).clip(*bounds))
    return Job(derived_scan(scan, read), working, window, guess and inner)
