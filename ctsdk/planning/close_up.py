"""A trial scan of the regions' surroundings alone, for objects that are too large to rehearse at their voxels."""

from dataclasses import replace

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.filters import sample
from ctsdk._base.progress import show_progress
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.registry import create_plugin
from ctsdk.physics.spectrum import Beam
from ctsdk.planning.setup import Setup
from ctsdk.reconstruction.derived import derived_scan
from ctsdk.simulation.scene import Fixture, Scene, path_lengths

ACROSS, MARGIN = 36, 8  # voxels across the box, and at least between the regions and its faces
ROUGH_ACROSS = 48  # voxels across the rest of the object
INTEGRALS = np.linspace(-1, 16, 1089)


class CloseUp:
    """The error in the regions of `art`'s image from many views, by a trial scan of a box around them.

    `Task.close_up` is one. It has the hardening, the photon noise and the missing directions of the real scan. What
    lies outside the box only hardens and dims the beam: its own streaks are left out, which holds for many views.
    The scan is corrected for the hardening of the first material, as `reconstruct` does for water with `hu`.

    Args:
        task: The part, its regions and the rig.
        voxel_size: In mm. It grows if the regions are large.

    Attributes:
        views (int): How many views resolve the box. More add only their photons.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> task = ctsdk.make_task(gear, scanner=scanner, candidates=40, defect_size=14)
    >>> task.close_up.error(task.candidates, 40) < task.close_up.error(task.candidates[::10], 4)
    True
    """

    def __init__(self, task: Setup, voxel_size: float) -> None:
        corners = np.vstack([ball.bounds for ball in task.targets])
        bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
        size = max(voxel_size, np.ptp(bounds, axis=0).max() / (ACROSS - 2 * MARGIN))
        window = task.part.grid.window(bounds.mean(axis=0) + (ACROSS - 1) * size * np.array([[-0.5], [0.5]]))
        inside = replace(task.part, fractions=task.part.fractions[:, *window], grid=task.part.grid[window])
        inside = inside.coarsened(size)
        self._task, self._grid, self._fractions = task, inside.grid, np.ascontiguousarray(inside.fractions)
        self._outside, self._fixture = _outside(task.part, np.eye(4), self._grid), None
        if fixture := task.fixture:
            self._fractions = np.concatenate([self._fractions, _within(fixture, self._grid)])
            self._fixture = Fixture(_outside(fixture.part, fixture.pose, self._grid), fixture.pose)
        self._mask = np.any(
            [replace(b, radius=max(b.radius, size)).distances(self._grid) <= 0 for b in task.targets], 0
        )
        self._beam = Beam(task.rig.beam_spectrum, task.materials)
        self._lengths = np.where(INTEGRALS > 0, self._beam.thickness(INTEGRALS.clip(0)), 0).astype(np.float32)
        self.views = 2 * max(self._grid.shape) | 1

    def error(self, views: Trajectory, k: int) -> float:
        """The RMSE of `views` with the dose of `k`, as a share of the first material's attenuation."""
        task, grid, beam = self._task, self._grid, self._beam
        pixel, width = float(np.median(views.pixel_size_at(grid.center))), 1.4 * float(grid.extent.max())
        windows = views.aimed_at(grid.center, width, count := int(width / max(pixel, min(grid.voxel_size))) + 1)
        operator = task.backend(grid, windows)
        through = views.aimed_at(task.targets[0].center, 2 * task.targets[0].radius, 4)
        around = Scene(self._outside, through, task.backend, self._fixture).paths(slice(None))
        around = around.mean(axis=(2, 3), keepdims=True)
        paths = path_lengths(self._fractions, operator) + around

        dose = task.rig.binned((width / count / pixel) ** 2 * k / len(views))
        integrals = dose.detect(beam.transmission(paths), np.random.default_rng(0))
        lengths = self._thickness(integrals) - self._thickness(-np.log(beam.transmission(around)))
        weights = task.rig.weights(integrals)
        blank = Scan(np.zeros(windows.shape, np.float32), windows)
        scan, art = derived_scan(blank, lambda v: (lengths[v], weights[v])), create_plugin("reconstructor", "art")
        with show_progress(False):
            values = art.reconstruct(art.prepared(scan, grid), operator).cpu().numpy()
        typical = paths[:, :, count // 2, count // 2].mean(axis=1)
        contrasts = np.array([beam.contrast(typical, each) for each in np.eye(len(typical))])
        truth = contrasts / contrasts[0] @ self._fractions[:, self._mask]
        return float(np.sqrt(np.mean(np.square(values[self._mask] - truth))))

    def _thickness(self, integrals: np.ndarray) -> np.ndarray:
        """The mm of the first material that give them."""
        return np.interp(integrals, INTEGRALS, self._lengths).astype(np.float32)


def _points(grid: Grid) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*grid.coordinates()), axis=-1)


def _outside(body: Part, pose: np.ndarray, box: Grid) -> Part:
    """Coarsely, without what lies in `box`."""
    rough = body.coarsened(body.grid.extent.max() / ROUGH_ACROSS)
    beyond = np.abs(_points(rough.grid) @ pose[:3, :3].T + pose[:3, 3] - box.center) > box.extent / 2
    return replace(rough, fractions=rough.fractions * beyond.any(axis=-1))


def _within(fixture: Fixture, box: Grid) -> np.ndarray:
    """Its fractions on the voxels of `box`."""
    fine, body = Grid(np.multiply(box.shape, 2), np.divide(box.voxel_size, 2), box.center), fixture.part
    body, inverse = body.coarsened(min(fine.voxel_size)), np.linalg.inv(fixture.pose)
    places = body.grid.index(_points(fine) @ inverse[:3, :3].T + inverse[:3, 3])
    return np.array([summed(sample(np.pad(each, 1), places + 1), (2, 2, 2)) / 8 for each in body.fractions])
