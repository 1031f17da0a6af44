"""The views that a search may use."""

import numpy as np

import ctsdk
from ctsdk_planner.plain import nearest_candidates, principal_axes, ring

MOST_CANDIDATES = 1000
RING_VIEWS = 90  # to half a turn


class Pool:
    """Plans as indices into `views`: the candidates, then exact poses that were added if the task is movable.

    `searched` are the indices that a search draws new views from.
    """

    def __init__(self, task: ctsdk.Task, k: int, random: np.random.Generator) -> None:
        self._task, self.views = task, task.candidates
        self._known = {_key(source): index for index, source in enumerate(self.views.source)}
        self.searched = np.sort(random.permutation(len(self.views))[: max(MOST_CANDIDATES, 2 * k)])
        if task.movable:
            # A flat face or a bore is sharp only along rays that touch it, which no candidate does exactly.
            halves = np.vstack([ring(axis, np.pi / RING_VIEWS, RING_VIEWS) for axis in principal_axes(task.part)])
            views, usable = task.facing(np.where(task.facing(halves)[1][:, None], halves, -halves))
            self.searched = np.union1d(self.searched, self._add(views[usable]))

    def _add(self, views: ctsdk.Trajectory) -> np.ndarray:
        indices, vectors = [], [self.views.vectors]
        for source, vector in zip(views.source, views.vectors, strict=True):
            end = len(self.views) + len(vectors) - 1
            indices.append(self._known.setdefault(_key(source), end))
            if indices[-1] == end:
                vectors.append(vector[None])
        self.views = ctsdk.Trajectory(np.vstack(vectors), self.views.detector_shape)
        return np.array(indices, dtype=int)

    def plan(self, selection: ctsdk.Selection) -> np.ndarray:
        return self._add(self._task.views(selection)) if self._task.movable else np.asarray(selection.indices)

    def selection(self, plan: np.ndarray, diagnostics: dict[str, object]) -> ctsdk.Selection:
        if plan.max() < len(self._task.candidates):
            return ctsdk.Selection(plan, diagnostics=diagnostics)
        rays = self.views[plan].source - self.views[plan].detector
        directions = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        indices = nearest_candidates(self._task, directions, False)
        return ctsdk.Selection(indices, diagnostics=diagnostics, directions=directions)


def _key(source: np.ndarray) -> bytes:
    return (source.round(6) + 0.0).tobytes()
