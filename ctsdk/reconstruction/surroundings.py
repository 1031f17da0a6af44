"""Material outside the requested grid.

Rays cross it too, so an iterative method would smear it into the result, above all into its rim. It is therefore
reconstructed along with the grid or, if that would be too large, coarsely beforehand and taken out of the scan.
"""

import numpy as np

from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.reconstruction.derived import coarsened, derived_scan
from ctsdk.reconstruction.grids import affordable, with_margin
from ctsdk.reconstruction.job import Job
from ctsdk.reconstruction.support import estimate_support
from ctsdk.reconstruction.truncation import overflowing_rays

COARSE_VOXELS, COARSE_VIEWS = 2**23, 360


def with_surroundings(scan: Scan, grid: Grid, whole: Grid, plugin: Reconstructor, backend: Backend) -> Job:
    """The job that gives `grid`. `whole` is the part's grid or, if the scan has none, the field of view."""
    bounds, guess = whole.bounds, None
    if len(overflowing_rays(scan)[0]):
        bounds, guess = estimate_support(scan, whole, backend)
    working, window = grid.grown(bounds)
    if affordable(working, grid):
        return Job(scan, working, window, guess)

    size = max(min(whole.voxel_size), min(grid.voxel_size))
    while (coarse := Grid.around(bounds, size)).size > COARSE_VOXELS:
        size *= 1.05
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
