"""Growing and improving plans by what their reconstructions still lack."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

import ctsdk
from ctsdk_planner.coverage import Coverage, chord_lengths
from ctsdk_planner.pool import Pool

MOST_POINTS = 3000  # of the mask, at which corrections are compared
WINDOW_PIXELS = 4e6  # for all views that are weighed in one round
DETAIL = 1.5  # voxels; other views take over a correction's coarser part
# A correction is only a guess of what `art` will do, so a large one is a risk even where it points the right way.
CAUTION = 1.6


@dataclass(frozen=True, eq=False)
class Trial:
    """A plan, as indices into the pool, and its predicted mean squared error."""

    plan: np.ndarray
    error: float


class Search:
    """`starts` are the plans, other than its own, that it will be given."""

    def __init__(
        self, task: "ctsdk.Task", k: int, pool: Pool, starts: list[np.ndarray], random: np.random.Generator
    ) -> None:
        self._task, self._k, self._views, self._random = task, k, pool.views, random
        self._rehearsal = rehearsal = task.rehearsal(k)
        self._usable = np.unique(np.concatenate([pool.searched, *starts]))
        self._coverage = Coverage(task, rehearsal, random)
        self._slabs = self._coverage.slabs(pool.views[self._usable])
        voxels = np.argwhere(rehearsal.mask)
        voxels = voxels[random.permutation(len(voxels))[:MOST_POINTS]]
        self._voxels, self._points = tuple(voxels.T), rehearsal.grid.point(voxels)
        self._center = (self._points.min(axis=0) + self._points.max(axis=0)) / 2
        reach = np.linalg.norm(self._points - self._center, axis=1).max()
        self._across = int(2 * min(reach, 1.1 * task.enclosure.radius) / rehearsal.grid.voxel_size[0]) + 7

    def trial(self, plan: np.ndarray, misplace: int | None = None) -> Trial:
        residual = self._rehearsal.residual(self._views[plan], misplace)
        streaks = float(np.mean(np.square(residual[self._rehearsal.mask]), dtype=float))
        return Trial(plan, streaks + sum(self._coverage.errors(self._slabs[np.searchsorted(self._usable, plan)])))

    def grown(self, plan: np.ndarray, steps: int) -> Trial:
        """A few views, filled up to k in `steps`."""
        for size in np.unique(np.linspace(len(plan), self._k, steps + 1).round().astype(int))[1:]:
            plan = self._extended(plan, size, plan[:0])
        return self.trial(plan)

    def improved(self, best: Trial, share: float) -> Trial:
        """Choose a random `share` of the views anew, and keep the change if it helps."""
        removed, kept = np.split(self._random.permutation(best.plan), [max(1, int(share * self._k))])
        return min(best, self.trial(self._extended(kept, self._k, removed)), key=lambda trial: trial.error)

    def _extended(self, plan: np.ndarray, size: int, also: np.ndarray) -> np.ndarray:
        """`plan` with the views that best correct its reconstruction, from a sample of the pool and from `also`."""
        residual = self._rehearsal.residual(self._views[plan]) if len(plan) else self._rehearsal.reference
        count = max(int(WINDOW_PIXELS / self._across**2), 2 * (size - len(plan)))
        offered = np.union1d(self._random.permutation(np.setdiff1d(self._usable, plan))[:count], also)
        corrections, lacking = self._corrections(residual, offered, len(plan)), residual[self._voxels]
        slabs = self._slabs[np.searchsorted(self._usable, offered)]
        missed = self._slabs[np.searchsorted(self._usable, plan)].missed
        risks, added = CAUTION * np.square(corrections).mean(axis=1), []
        for _ in range(size - len(plan)):
            changes = risks - 2 * corrections @ lacking / len(lacking) + self._coverage.changes(missed, slabs)
            added.append(best := int(changes.argmin()))
            risks[best] = np.inf
            lacking, missed = lacking - corrections[best], missed * (1 - slabs.held[best])
        return np.concatenate([plan, offered[added]])

    def _corrections(self, residual: np.ndarray, offered: np.ndarray, others: int) -> np.ndarray:
        """(view, point): what adding each view to so many `others` would do, which is one step of `art`."""
        grid = self._rehearsal.grid
        windows = self._views[offered].aimed_at(self._center, self._across * grid.voxel_size[0], self._across)
        images = self._task.backend(grid, windows).forward(residual)
        images -= gaussian_filter(images, (0, DETAIL, DETAIL)) * np.float32(1 if others > self._k / 3 else 0.5)
        places = windows.project(self._points)[0][:, None, :, ::-1] / (self._across - 1) * 2 - 1
        values = torch.nn.functional.grid_sample(
            torch.as_tensor(images)[:, None], torch.as_tensor(places, dtype=torch.float32), align_corners=True
        )
        # Later passes repeat the step, until other views take their share of it.
        gains = np.interp(self._k, (25, 100), (1.5, 1)) / chord_lengths(
            grid, self._center, windows.directions(self._center)
        )
        return values[:, 0, 0].numpy() * gains[:, None].astype(np.float32)
