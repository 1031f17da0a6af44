"""Scoring views on a scan that the planner never saw."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ctsdk._base.memory import require_memory
from ctsdk._base.progress import show_progress
from ctsdk.data.metrics import measure
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.planning.route import short_order
from ctsdk.planning.task import Task
from ctsdk.planning.trial import Trial
from ctsdk.reconstruction.reconstructing import reconstruct
from ctsdk.simulation.scene import scanned_grid

COARSER = 2  # the reconstruction's voxels against the part's
MOST_REFERENCE_VIEWS = 1000


class Scoring(Trial):
    """Scans of the task's part with `defects`, reconstructed by 3 iterations of `art` on a coarser grid."""

    def __init__(self, task: Task, defects: Iterable[Ball]) -> None:
        flawed = replace(task.part, defects=tuple(defects))
        grid = Grid.around(scanned_grid(task.part, task.fixture).bounds, COARSER * min(flawed.grid.voxel_size))
        super().__init__(task, replace(flawed, fractions=flawed.flawed(), defects=()), task.fixture, grid, task.backend)

    @cached_property
    def reference(self) -> np.ndarray:
        """The reconstruction from all candidates, without noise."""
        candidates = self.setup.candidates
        views = candidates[np.sort(np.random.default_rng(0).permutation(len(candidates))[:MOST_REFERENCE_VIEWS])]
        require_memory(4 * math.prod(views.shape), "The scan of all candidates", "Use fewer `candidates`.")
        return self._reconstruct(self.images(views), views)

    def score(self, views: Trajectory, seed: int, error: np.ndarray) -> dict[str, float]:
        """In the regions. `seed` is that of the noise, and `error` the 4 x 4 matrix by which the part is misplaced."""
        undo = np.linalg.inv(error)
        views = views[short_order(views)].transformed(undo)
        images = self.images(views, fixture=self.fixture and self.fixture._replace(pose=undo @ self.fixture.pose))
        values = self._reconstruct(self.noisy(images, [seed, 0, 3]), views)  # a stream that no planner draws from
        own, true = (measure(values, other, self.grid, self.setup.regions) for other in (self.reference, self.truth))
        return {"rmse": own.rmse, "ssim": own.ssim, "rmse_to_part": true.rmse}

    def _reconstruct(self, images: np.ndarray, views: Trajectory) -> np.ndarray:
        with show_progress(False):
            return reconstruct(
                self.as_scan(images, views), projector=self.backend.plugin, device=self.backend.device
            ).data
