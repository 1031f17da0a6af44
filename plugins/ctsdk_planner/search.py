"""Growing and improving plans by what their reconstructions still lack."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

import ctsdk
from ctsdk_planner.coverage import Coverage, Slabs, chord_lengths
from ctsdk_planner.pool import Pool

MOST_POINTS = 3000  # of the mask, at which corrections are compared
WINDOW_PIXELS = 4e6  # for all views that are weighed in one round
NEIGHBOURS = 12


@dataclass(frozen=True)
class Move:
    """How a `share` of a plan's views are chosen anew: anywhere, or each `nearby` the one that it replaces.

    What a view would correct is only a guess. Other views take over what is coarser than `detail` voxels, and
    `caution` above 1 counts a large correction as a risk even where it points the right way.
    """

    share: float
    nearby: bool
    detail: float
    caution: float


# No one of these suits every part.
MOVES = (Move(0.3, False, 1.5, 1.6), Move(0.15, True, 4, 1), Move(0.12, False, 4, 1), Move(0.1, True, 1.5, 1.6))


@dataclass(frozen=True, eq=False)
class Trial:
    """A plan, as indices into the pool. `cost` is its mean squared `error`, raised if it lacks photons."""

    plan: np.ndarray
    error: float
    cost: float


class Search:
    """`starts` are the plans, other than its own, that it will be given."""

    def __init__(
        self, task: "ctsdk.Task", k: int, pool: Pool, starts: list[np.ndarray], random: np.random.Generator
    ) -> None:
        self._task, self._k, self._views, self._random = task, k, pool.views, random
        self._rehearsal = rehearsal = task.rehearsal(k)
        self._usable = np.unique(np.concatenate([pool.searched, *starts]))
        self._coverage = Coverage(task, rehearsal, random)
        self._all_slabs = self._coverage.slabs(pool.views[self._usable])
        # From a signal-to-noise ratio of 16 down to 8, seeing the pore at all takes over from a faithful image.
        signal = np.sqrt(k * np.exp(np.log(self._all_slabs.signal.mean(axis=0)).mean()))
        self.starved = bool(signal < 16)
        self._thirst = float(np.interp(np.log2(signal), (3, 4), (1.5, 0.1)))
        voxels = np.argwhere(rehearsal.mask)
        voxels = voxels[random.permutation(len(voxels))[:MOST_POINTS]]
        self._voxels, self._points = tuple(voxels.T), rehearsal.grid.point(voxels)
        self._center = (self._points.min(axis=0) + self._points.max(axis=0)) / 2
        reach = np.linalg.norm(self._points - self._center, axis=1).max()
        self._across = int(2 * min(reach, 1.1 * task.enclosure.radius) / rehearsal.grid.voxel_size[0]) + 7

    def _slabs(self, plan: np.ndarray) -> Slabs:
        return self._all_slabs[np.searchsorted(self._usable, plan)]

    def trial(self, plan: np.ndarray, misplace: int | None = None) -> Trial:
        residual, slabs = self._rehearsal.residual(self._views[plan], misplace), self._slabs(plan)
        streaks = float(np.mean(np.square(residual[self._rehearsal.mask]), dtype=float))
        error = streaks + sum(self._coverage.errors(slabs))
        return Trial(plan, error, error * float(np.exp(-self._thirst * np.log(slabs.signal.sum(axis=0)).mean())))

    def grown(self, plan: np.ndarray, steps: int, error: float) -> Trial:
        """A few views, filled up to k in `steps`. `error` is about what k views will leave."""
        for size in np.unique(np.linspace(len(plan), self._k, steps + 1).round().astype(int))[1:]:
            choices = [self._sample(plan, size - len(plan))] * (size - len(plan))
            plan = self._extended(plan, choices, MOVES[0], error)
        return self.trial(plan)

    def improved(self, best: Trial, move: Move) -> Trial:
        """`best`, or a better plan."""
        removed, kept = np.split(self._random.permutation(best.plan), [max(1, int(move.share * self._k))])
        if move.nearby:
            free = np.setdiff1d(self._usable, best.plan)
            likeness = self._views[removed].directions(self._center) @ self._views[free].directions(self._center).T
            choices = list(np.column_stack([free[np.argsort(-np.abs(likeness))[:, :NEIGHBOURS]], removed]))
        else:
            choices = [np.union1d(self._sample(kept, len(removed)), removed)] * len(removed)
        plan = self._extended(kept, choices, move, best.error)
        return best if np.isin(plan, best.plan).all() else min(best, self.trial(plan), key=lambda trial: trial.cost)

    def _sample(self, taken: np.ndarray, needed: int) -> np.ndarray:
        count = max(int(WINDOW_PIXELS / self._across**2), 2 * needed)
        return self._random.permutation(np.setdiff1d(self._usable, taken))[:count]

    def _extended(self, plan: np.ndarray, choices: list[np.ndarray], move: Move, error: float) -> np.ndarray:
        """`plan` and, from each of `choices`, the view that best corrects its reconstruction."""
        residual = self._rehearsal.residual(self._views[plan]) if len(plan) else self._rehearsal.reference
        offered, lacking = np.unique(choices), residual[self._voxels]
        corrections = self._corrections(residual, offered, move.detail, len(plan))
        slabs, own = self._slabs(offered), self._slabs(plan)
        signal = self._k * (own if len(plan) else slabs).signal.mean(axis=0)
        fixed = move.caution * np.square(corrections).mean(axis=1, dtype=float)
        fixed -= self._thirst * error * (slabs.signal / signal).mean(axis=1)
        missed, added = own.missed, []
        for choice in choices:
            changes = fixed - 2 * corrections @ lacking / len(lacking) + self._coverage.changes(missed, slabs)
            places = np.searchsorted(offered, choice)
            added.append(best := places[changes[places].argmin()])
            fixed[best] = np.inf
            lacking, missed = lacking - corrections[best], missed * slabs[best].missed
        return np.concatenate([plan, offered[added]])

    def _corrections(self, residual: np.ndarray, offered: np.ndarray, detail: float, others: int) -> np.ndarray:
        """(view, point): what adding each view to so many `others` would do, which is one step of `art`."""
        grid = self._rehearsal.grid
        windows = self._views[offered].aimed_at(self._center, self._across * grid.voxel_size[0], self._across)
        images = self._task.backend(grid, windows).forward(residual)
        images -= gaussian_filter(images, (0, detail, detail)) * np.float32(1 if others > self._k / 3 else 0.5)
        places = windows.project(self._points)[0][:, None, :, ::-1] / (self._across - 1) * 2 - 1
        values = torch.nn.functional.grid_sample(
            torch.as_tensor(images)[:, None], torch.as_tensor(places, dtype=torch.float32), align_corners=True
        )
        # Later passes repeat the step, until other views take their share of it.
        lengths = chord_lengths(grid, self._center, windows.directions(self._center))
        gains = np.interp(self._k, (25, 100), (1.5, 1)) / lengths
        return values[:, 0, 0].numpy() * gains[:, None].astype(np.float32)
