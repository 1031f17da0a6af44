"""The goal "image": the views whose trial reconstruction has the least error in the regions.

With r what the plan's reconstruction lacks, c a view's correction and n its noise, exchanging the view i for j should
change the squared error by

    |c_j - c_i|² - 2 r · (c_j - c_i) + n_j - n_i

That only proposes exchanges. A trial simulation decides whether they are kept.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

import ctsdk
from ctsdk_planner.corrections import Probe
from ctsdk_planner.pool import Pool

SEEN, UNSEEN = (0, 1), (2, 3)  # the misplacements that the search tries, and those that judge its result
OFFERED, WINDOW_PIXELS = 240, 1e6  # the most views that a round may put in, and their pixels
WORK, VIEW_WORK, MOST_ROUNDS = 2.5e8, 3e5, 24  # voxels times views over all rounds, and what a view costs beyond them
OPEN_SHARE = 0.25  # of a plan's views may be exchanged in one round
CLOSE = 1.25  # a plain scan with more than this times the least squared error is tried no further


@dataclass(frozen=True, eq=False)
class Tried:
    """A plan, as indices into the pool's views, with its mean squared error and its residual at each misplacement."""

    plan: np.ndarray
    errors: np.ndarray
    residuals: list[np.ndarray]


def _tried(trial: ctsdk.Rehearsal, pool: Pool, plans: list[np.ndarray], poses: tuple[int, ...]) -> list[Tried]:
    found = trial.map(lambda job: trial.residual(pool.views[job[0]], job[1], noise=True), product(plans, poses))
    groups = [found[start : start + len(poses)] for start in range(0, len(found), len(poses))]
    return [
        Tried(plan, np.array([np.square(each[trial.mask]).mean(dtype=float) for each in group]), group)
        for plan, group in zip(plans, groups, strict=True)
    ]


def best_views(task: ctsdk.Task, k: int, seed: int, effort: float) -> ctsdk.Selection:
    if k == len(task.candidates):
        return ctsdk.Selection(np.arange(k))
    random, trial = np.random.default_rng(seed), task.rehearsal(k)
    pool = Pool(task, k, random)
    plans = {name: pool.plan(each) for name, each in ctsdk.plain_scans(task, k).items()}
    plans = {name: plan for name, plan in plans.items() if len(set(plan)) == k}
    plain = dict(zip(plans, _tried(trial, pool, list(plans.values()), SEEN), strict=True))
    name = min(plain, key=lambda name: plain[name].errors.sum())
    best = plain[name]
    if rounds := math.ceil(effort * min(WORK / k / (trial.grid.size + VIEW_WORK), MOST_ROUNDS)):
        search = Search(task, trial, pool, best, random)
        for _ in ctsdk.track(range(rounds), "Improving the plan"):
            best = search.improved(best)
    plan = best.plan
    if best is not plain[name]:
        # Some of the gain is luck. So it must hold against the plain scans with the part off in new ways, too.
        rivals = [each for each in plain if (plain[each].errors < CLOSE * plain[name].errors).any()]
        own, *others = _tried(trial, pool, [plan, *(plans[each] for each in rivals)], UNSEEN)
        unseen = {each: other.errors.sum() for each, other in zip(rivals, others, strict=True)}
        name = min(rivals, key=lambda each: plain[each].errors.sum() + unseen[each])
        plan = plan if own.errors.sum() < unseen[name] else plans[name]
    return pool.selection(plan, {"best_plain": name, "changed_views": len(np.setdiff1d(plan, plans[name]))})


class Search:
    def __init__(
        self, task: ctsdk.Task, trial: ctsdk.Rehearsal, pool: Pool, start: Tried, random: np.random.Generator
    ) -> None:
        self._task, self._trial, self._pool, self._random = task, trial, pool, random
        self._probe = Probe(trial, start.residuals[0], random)
        self._level = np.average(trial.truth, weights=trial.truth * trial.mask + 1e-20)
        self._exchanges = max(len(start.plan) / 8, 2)  # that one trial risks; success raises it

    def improved(self, best: Tried) -> Tried:
        """`best`, or a better plan."""
        plan, trial, probe = self._random.permutation(best.plan), self._trial, self._probe
        opened, others = math.ceil(OPEN_SHARE * len(plan)), np.setdiff1d(self._pool.searched, plan)
        count = int(np.clip(WINDOW_PIXELS / probe.pixels**2, opened, OFFERED))
        offered = np.append(plan[:opened], self._random.permutation(others)[:count])
        views = self._pool.views[offered]
        without = _tried(trial, self._pool, [plan[opened:]], SEEN)[0].residuals if len(plan) > 1 else None
        without = without or [trial.reference] * len(SEEN)
        steps = np.hstack(trial.map(lambda job: probe.corrections(views, *job), zip(without, SEEN, strict=True)))
        lack, together = probe.values(best.residuals), steps[:opened].sum(axis=0)
        # Later passes of `art` repeat a step. What the opened views really add is known, and sets the scale.
        steps *= max(together @ (probe.values(without) - lack) / (together @ together + 1e-30), 0)
        proposals = self._proposed(steps, lack, self._noise(views), opened)
        # Many at once often fail for one of them. The first few are the surest.
        for count in dict.fromkeys((len(proposals), math.ceil(len(proposals) / 3)) if proposals else ()):
            tried, (places, entering) = plan.copy(), np.array(proposals[:count]).T
            tried[places] = offered[entering]
            (found,) = _tried(trial, self._pool, [tried], SEEN)
            better = found.errors.sum() < best.errors.sum()
            self._exchanges = max(2 * count if better else count, 2)
            if better:
                return found
        return best

    def _noise(self, views: ctsdk.Trajectory) -> np.ndarray:
        """What each adds to the squared error. A voxel's shadow collects the photons of several pixels."""
        sight = self._task.visibility.sight(views)
        weights = np.median(sight.weights, axis=1) * (self._trial.grid.voxel_size[0] / sight.pixels) ** 2
        return len(SEEN) * (self._level / self._probe.chords(views)) ** 2 / (weights + 1e-9)

    def _proposed(self, steps: np.ndarray, lack: np.ndarray, noise: np.ndarray, opened: int) -> list[tuple[int, int]]:
        """Pairs of one of the first `opened` views and another, as long as each promises a gain."""
        squares, pairs = np.square(steps).sum(axis=1), list[tuple[int, int]]()
        fixed = squares[:opened, None] - 2 * steps[:opened] @ steps.T + squares + noise - noise[:opened, None]
        fixed[:, :opened] = np.inf
        for _ in range(min(round(self._exchanges), opened)):
            gains = 2 * steps @ lack
            changes = fixed - gains + gains[:opened, None]
            place, view = divmod(int(changes.argmin()), len(steps))
            if changes[place, view] >= (0 if pairs else np.inf):  # the guess may be too wary, so one is always tried
                break
            pairs.append((place, view))
            lack = lack + steps[place] - steps[view]
            fixed[place] = fixed[:, view] = np.inf
        return pairs
