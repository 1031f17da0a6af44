"""The support of a part whose projections are truncated, as a rough volume.

Such a scan leaves open how much of each ray's material lies outside the field of view, and so a smooth offset inside
it. Two things that are true of parts settle it: they are flat between their edges, and as dense outside as inside.
"""

import numpy as np

from ctsdk._base.errors import warn
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.registry import create_plugin
from ctsdk.reconstruction.derived import coarsened
from ctsdk.reconstruction.job import Job

VOXELS, VIEWS, ROUNDS = 50, 40, 6  # the first is along the longest side
# How many times wider than the field of view a part of unknown size may be. The smallest that holds it is taken, since
# a larger one lets a flat part spread into a haze that explains the rays as well.
REACHES = (1.7, 3, 7)
PRESSED = 0.05  # of the material in the box's outer tenth, from which on the box and not the scan sets its extent


def estimate_support(scan: Scan, whole: Grid, backend: Backend) -> tuple[np.ndarray, Volume]:
    """A box that holds `whole` and all that the rays cross of the part, and the rough volume."""
    for reach in REACHES:
        bounds = whole.bounds if scan.grid else _within_reach(scan, whole, reach)
        voxel = max(np.ptp(bounds, axis=0).max() / VOXELS, min(whole.voxel_size))
        rough, seen = _estimate(scan, Grid.around(bounds, voxel, margin=1), backend)
        # What the rays meet of each voxel, but for the haze that is left.
        met = seen * rough.data
        met[rough.data * met.sum() < 0.2 * (met * rough.data).sum()] = 0
        if scan.grid or np.count_nonzero(met) < 0.6 * np.count_nonzero(seen):
            break
    mostly_outside = met[seen < 0.9 * seen.max()].sum() > met.sum() / 2
    if not scan.grid and mostly_outside and _outermost(met, rough.grid) > PRESSED:
        warn(
            "The part reaches far beyond the field of view, so the volume's values may share an offset; in a flat "
            "part it can be large. Give the part's model as `prior` for true values."
        )
    sums = [met.sum(axis=others).cumsum() for others in ((1, 2), (0, 2), (0, 1))]
    filled = rough.grid.point(
        np.transpose([total.searchsorted(np.array([0.002, 0.998]) * total[-1]) for total in sums])
    )
    points = np.vstack([filled - 2 * voxel, filled + 2 * voxel, whole.bounds])
    return np.array([points.min(axis=0), points.max(axis=0)]).clip(*bounds), rough


def _outermost(amounts: np.ndarray, grid: Grid) -> float:
    """Their share in the outer tenth of the cube around the grid, but for its margin of a voxel."""
    distances = np.abs(grid.point(np.argwhere(amounts)) - grid.center).max(axis=1, initial=0)
    outer = distances > 0.9 * (grid.extent.max() / 2 - grid.voxel_size[0])
    return float(amounts[amounts != 0] @ outer / (amounts.sum() or 1))


def _estimate(scan: Scan, grid: Grid, backend: Backend) -> tuple[Volume, np.ndarray]:
    """The volume, and how many views show each voxel."""
    from scipy.ndimage import gaussian_filter

    few, tv = coarsened(scan, grid, VIEWS), create_plugin("reconstructor", "tv").variant("truncated")
    seen = backend(grid, few.part_views).spread(np.ones(few.views.shape, np.float32))
    inside = seen > 0.9 * seen.max()
    rays, reached = np.where(inside, 0, seen), gaussian_filter(np.sign(seen), 1.5) + 1e-9
    values = Job(few, grid).run(tv, backend)[0]
    for _ in range(ROUNDS - 1):
        if not (mass := float((rays * values).sum())) > 0:
            break
        # The haze outside is packed, where it is thickest, to the density inside; the rays still meet as much of it.
        within = values[inside]
        density = max(np.median(within[within >= 0.3 * np.quantile(within, 0.99)]), (rays * values**2).sum() / mass)
        order = np.argsort(-gaussian_filter(values * np.sign(seen), 1.5) / reached * (seen + 1) ** 0.25, axis=None)
        packed = np.zeros_like(values)
        packed.flat[order[: np.searchsorted(np.cumsum(rays.flat[order]) * density, mass)]] = density
        values = Job(few, grid, guess=Volume(np.where(inside, values, packed), grid)).run(tv, backend)[0]
    return Volume(values, grid), seen


def _within_reach(scan: Scan, whole: Grid, times: float) -> np.ndarray:
    """The box around `whole` and the stretches of all rays in a cube `times` as wide as the field of view."""
    views, (rows, cols), center = scan.part_views, scan.views.detector_shape, np.array(whole.center)
    width = np.median((views.pixel_size_at(center) * views.detector_shape).max(axis=1))
    distances = np.linalg.norm(views.source - center, axis=1)
    reach = min(times * width / 2, 0.9 * distances.min())
    rays = np.array([(row, col, 1) for row in (0, rows - 1) for col in (0, cols - 1)]) @ views.frames.swapaxes(1, 2)
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    ends = [views.source[:, None] + rays * (distances + side)[:, None, None] for side in (-reach, reach)]
    points = np.vstack([np.reshape(ends, (-1, 3)).clip(center - reach, center + reach), whole.bounds])
    return np.array([points.min(axis=0), points.max(axis=0)])
