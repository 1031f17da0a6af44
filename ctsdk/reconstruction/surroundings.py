"""Material outside the requested grid.

Rays cross it too, so an iterative method would smear it into the result, above all into its rim. It is therefore
reconstructed along with the grid or, if that would be too large, coarsely beforehand and taken out of the scan.
"""

import numpy as np

from ctsdk.backend import Backend
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.reconstruction.derived import coarsened, derived_scan
from ctsdk.reconstruction.grids import affordable, grown
from ctsdk.reconstruction.job import Job
from ctsdk.reconstruction.outline import outline
from ctsdk.reconstruction.overflow import overflowing_rays
from ctsdk.registry import create_plugin

COARSE_VOXELS, COARSE_VIEWS = 2**23, 360


def with_surroundings(scan: Scan, grid: Grid, whole: Grid, backend: Backend) -> Job:
    """The job that gives `grid`. `whole` is the part's grid or, if the scan has none, the field of view."""
    bounds, guess = whole.bounds, None
    if len(overflowing_rays(scan)[0]):
        bounds, guess = outline(scan, whole, backend)
    working, window = grown(grid, bounds)
    if affordable(working, grid):
        return Job(scan, working, window, guess)

    size = max(min(whole.voxel_size), min(grid.voxel_size))
    while (coarse := Grid.around(bounds, size)).size > COARSE_VOXELS:
        size *= 1.05
    first = Job(coarsened(scan, coarse, COARSE_VIEWS), coarse, guess=guess)
    outer = first.run(create_plugin("reconstructor", "art"), backend)[0]
    hole = coarse.window(grid.bounds)
    inner = Volume(outer[hole].copy(), coarse[hole])
    outer[hole] = 0
    operator = backend(coarse, scan.part_views)

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        return values - operator[view].forward(outer)[0], weights

    # The margin takes up what the coarse voxels got wrong.
    working, window = grown(grid, (inner.grid.bounds + np.array([[-size], [size]])).clip(*bounds))
    return Job(derived_scan(scan, read), working, window, guess and inner)
