"""The objective by which plans are compared, from their trial simulations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

import ctsdk
from ctsdk_planner.corrections import Probe
from ctsdk_planner.coverage import Coverage
from ctsdk_planner.pool import Pool

WINDOW_PIXELS = 5e6  # of all views that may be swapped in
SENSITIVE = 0.08  # with more of the error owed to the pose, two poses are too few
MARGIN = 0.965  # a plain scan is simpler to run, and owes nothing to errors of the prediction


@dataclass(frozen=True, eq=False)
class Trial:
    """A plan, as indices into its objective's views. `cost` is its mean squared `error`, raised if it lacks photons.

    `residual` is its residual at the probe's voxels, one pose after the other.
    """

    plan: np.ndarray
    error: float
    cost: float
    residual: np.ndarray


class Objective:
    """Each plan is tried with the part misplaced in several ways, its `poses`.

    Plans are made of `views`, which are the `usable` ones of the pool and include the `starts`.
    """

    def __init__(
        self, task: "ctsdk.Task", k: int, pool: Pool, starts: dict[str, np.ndarray], random: np.random.Generator
    ) -> None:
        self.rehearsal, self.poses = task.rehearsal(k), range(2)
        self.excused = np.zeros(self.rehearsal.grid.shape, np.float32)  # of each residual
        self.probe = Probe(task, self.rehearsal, random)
        self.coverage = Coverage(task, self.rehearsal, self.probe.level, random)
        count = max(int(WINDOW_PIXELS / self.probe.pixels**2), k)
        self.usable = np.unique(np.concatenate([random.permutation(pool.searched)[:count], *starts.values()]))
        self._starts = {name: np.searchsorted(self.usable, plan) for name, plan in starts.items()}
        self.views = pool.views[self.usable]
        self.slabs = self.coverage.slabs(self.views)
        # From a signal-to-noise ratio of 16 down to 8, seeing the pore at all takes over from a faithful image.
        signal = np.sqrt(k * np.exp(np.log(self.slabs.signal.mean(axis=0)).mean()))
        self.starved = bool(signal < 16)
        self.snr_weight = float(np.interp(np.log2(signal), (3, 3.5, 4), (4, 0.8, 0.05)))
        if self.starved:
            self._starts["brightest"] = self._brightest(k)

    def _brightest(self, k: int) -> np.ndarray:
        """The views that show the pore best, spread just enough to tell where it is."""
        directions, merit, plan = self.views.directions(self.probe.center), np.log(self.slabs.signal).mean(axis=1), []
        for _ in range(k):
            plan.append(view := merit.argmax())
            merit -= 0.5 * np.exp(-k * 4 * (1 - np.square(directions @ directions[view])))
            merit[view] = -np.inf
        return np.array(plan)

    def best_start(self) -> tuple[str, Trial]:
        """The name and the trial of the plan P among the `starts` that has the lowest cost.

            cost(P)  = error(P) · geomean_j(Σ_{v in P} s_vj) ^ -snr_weight
            error(P) = mean over poses and `mask` of (reference - reconstruction(P) - excused)² + coverage errors(P)

        Here s_vj is view v's share of the pore's squared signal-to-noise ratio at site j. The coverage errors are those
        of the noise and of the pore's missing frequencies.

        All starts are tried at one pose, and those within 20% of the one with the fewest streaks at a second. On the
        way this calibrates the noise of `coverage`, raises `poses` to 4 if the pose causes over `SENSITIVE` of the
        error, and sets `excused` to the part of the mean residual that is within the reference's doubt.
        """
        starts, mask = self._starts, self.rehearsal.mask
        residuals = dict(zip(starts, self._each(starts.values(), 0), strict=True))
        calm = min(starts, key=lambda name: np.square(residuals[name][mask]).sum())
        tasks = [(self.views[starts[calm]], 0, True), (self.views[starts[calm]], 1, False)]
        noisy, second = self.rehearsal.map(lambda task: self.rehearsal.residual(*task), tasks)
        self.coverage.calibrate(self.slabs[starts[calm]], float(np.square(noisy - residuals[calm])[mask].mean()))
        costs = {name: self._scored(starts[name], [residuals[name]]).cost for name in starts}
        close = [name for name in starts if name != calm and costs[name] < 1.2 * costs[calm]]
        seconds = zip([calm, *close], [second, *self._each([starts[name] for name in close], 1)], strict=True)
        trials = {name: self._scored(starts[name], [residuals[name], each]) for name, each in seconds}
        name = min(trials, key=lambda name: trials[name].cost)
        if trials[name].residual.reshape(2, -1).var(axis=0).mean() >= SENSITIVE * trials[name].error:
            self.poses = range(4)
            close = sorted((other for other in starts if costs[other] < 4 * costs[name]), key=costs.__getitem__)
            trials = {other: self.trial(starts[other]) for other in dict.fromkeys([name, *close[:2]])}
            name = min(trials, key=lambda name: trials[name].cost)
        # A level that is within the reference's own doubt is no reason to leave the plain scan.
        doubt, solid = self.rehearsal.doubt, self.rehearsal.reference > self.probe.level / 3
        offset = np.clip(residuals[name][mask & solid].sum() / max((mask & solid).sum(), 1), -doubt, doubt)
        self.excused = np.float32(offset) * solid
        return name, self.trial(starts[name]) if offset else trials[name]

    def is_better(self, found: Trial, other: Trial) -> bool:
        """Clearly, also at poses that the search has not seen, since some of its gain is luck."""
        if found.cost >= other.cost:
            return False
        unseen = range(4, 4 + len(self.poses) // 2)
        own, others = self.rehearsal.map(lambda t: t.cost + self.trial(t.plan, unseen).cost, (found, other))
        return own < MARGIN**2 * others

    def trial(self, plan: np.ndarray, poses: Sequence[int] = ()) -> Trial:
        return self._scored(plan, self.residuals(plan, poses or self.poses))

    def _scored(self, plan: np.ndarray, residuals: list[np.ndarray]) -> Trial:
        slabs, mask = self.slabs[plan], self.rehearsal.mask
        streaks = float(
            np.mean([np.square(residual[mask] - self.excused[mask]) for residual in residuals], dtype=float)
        )
        error = streaks + sum(self.coverage.errors(slabs))
        cost = error * float(np.exp(-self.snr_weight * np.log(slabs.signal.sum(axis=0)).mean()))
        return Trial(plan, error, cost, self.probed(residuals))

    def residuals(self, plan: np.ndarray, poses: Sequence[int]) -> list[np.ndarray]:
        if not len(plan):
            return [self.rehearsal.reference] * len(poses)
        return self.rehearsal.map(partial(self.rehearsal.residual, self.views[plan]), poses)

    def _each(self, plans: Iterable[np.ndarray], pose: int) -> list[np.ndarray]:
        return self.rehearsal.map(lambda plan: self.rehearsal.residual(self.views[plan], pose), plans)

    def probed(self, residuals: list[np.ndarray]) -> np.ndarray:
        voxels, weights = self.probe.voxels, self.probe.weights
        return np.concatenate([(residual[voxels] - self.excused[voxels]) * weights for residual in residuals])
