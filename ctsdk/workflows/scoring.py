"""Scoring views on a scan that the planner never saw."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.memory import require_memory
from ctsdk.metrics import measure
from ctsdk.physics.scene import scanned_grid
from ctsdk.physics.simulation import Simulation
from ctsdk.planning.route import short_order
from ctsdk.planning.task import Task
from ctsdk.progress import show_progress
from ctsdk.workflows.reconstruction import reconstruct

COARSER = 2  # the reconstruction's voxels against the part's
MOST_REFERENCE_VIEWS = 1000


class Scoring:
    """Scans of the task's part with `defects`, reconstructed by 3 iterations of `art` on a coarser grid."""

    def __init__(self, task: Task, defects: Iterable[Ball]) -> None:
        self._task, flawed = task, replace(task.part, defects=tuple(defects))
        self._part = replace(flawed, fractions=flawed.flawed(), defects=())
        self.grid = Grid.around(scanned_grid(task.part, task.fixture).bounds, COARSER * min(flawed.grid.voxel_size))
        self._energy = self._simulation(task.candidates[:1]).effective_energy()
        self._truth = self._part.attenuation(self._energy).resampled(self.grid).data

    @cached_property
    def reference(self) -> np.ndarray:
        """The reconstruction from all candidates, without noise."""
        candidates = self._task.candidates
        views = candidates[np.sort(np.random.default_rng(0).permutation(len(candidates))[:MOST_REFERENCE_VIEWS])]
        require_memory(4 * math.prod(views.shape), "The scan of all candidates", "Use fewer --candidates.")
        return self._reconstruct(self._simulation(views)[:], views)

    def scores(self, views: Trajectory, seeds: Iterable[int], error: np.ndarray) -> Iterator[dict[str, float]]:
        """For each seed of the noise, in the regions. `error` is the 4 x 4 matrix by which the part is misplaced."""
        task, views = self._task, views[short_order(views)].transformed(np.linalg.inv(error))
        transmission = np.exp(-self._simulation(views, error)[:])
        for seed in seeds:
            # A stream that no rehearsal draws from.
            values = self._reconstruct(task.rig.detect(transmission, np.random.default_rng([seed, 0, 3])), views)
            own, true = (measure(values, other, self.grid, task.regions) for other in (self.reference, self._truth))
            yield {"rmse": own.rmse, "ssim": own.ssim, "rmse_to_part": true.rmse}

    def _simulation(self, views: Trajectory, error: np.ndarray | None = None) -> Simulation:
        fixture = self._task.fixture
        if fixture and error is not None:
            fixture = fixture._replace(pose=np.linalg.inv(error) @ fixture.pose)
        return Simulation(self._part, views, self._task.rig, self._task.backend, None, fixture)

    def _reconstruct(self, images: np.ndarray, views: Trajectory) -> np.ndarray:
        task, backend = self._task, self._task.backend
        scan = Scan(images, views, task.rig, grid=self.grid, effective_energy=self._energy, materials=task.materials)
        with show_progress(False):
            return reconstruct(scan, projector=backend.plugin.name, device=backend.device).data
