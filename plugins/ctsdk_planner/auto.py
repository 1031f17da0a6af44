"""The default selector. It imports torch only when it searches."""

import numpy as np
from pydantic import Field

import ctsdk
from ctsdk_planner.plain import AXES, Circle, Uniform, principal_axes
from ctsdk_planner.pool import Pool

WORK = 1.5e9  # voxels times views, over all rounds
VIEW_OVERHEAD = 2e5  # what a view costs on any grid, in voxels
MOST_ROUNDS = 36
MARGIN = 0.99  # a plain scan is simpler to run, and owes nothing to errors of the prediction


class AutoOptions(ctsdk.Options):
    effort: float = Field(1, ge=0, le=100, description="Scales the rounds of the search, and so its time.")


class Auto(ctsdk.Selector):
    """The views whose simulated reconstruction shows the regions best, streaks and noise included."""

    name = "auto"
    options: AutoOptions

    def select(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        cost = k * (task.rehearsal(k).grid.size + VIEW_OVERHEAD)
        return _search(task, k, seed, int(min(WORK / cost, MOST_ROUNDS, 2 * k) * self.options.effort))

    def sketch(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        return _search(task, k, seed, 0)


def _search(task: "ctsdk.Task", k: int, seed: int, rounds: int) -> ctsdk.Selection:
    from ctsdk_planner.search import MOVES, Search

    if k == len(task.candidates):
        return ctsdk.Selection(np.arange(k), diagnostics={"start": "all candidates"})
    random = np.random.default_rng(seed)
    pool = Pool(task, principal_axes(task.part), k, random)
    selectors = {"uniform": Uniform()} | {f"circle, {axis} axis": Circle(axis=axis) for axis in AXES}
    starts = {name: pool.plan(selector.select(task, k, seed)) for name, selector in selectors.items()}
    few = pool.plan(Uniform().select(task, max(k // 4, 1), seed))
    search = Search(task, k, pool, [few, *starts.values()], random)
    plain = {name: search.trial(plan) for name, plan in starts.items() if len(set(plan)) == k}
    best_plain = min(plain, key=lambda name: plain[name].cost)
    fallback = plain[best_plain]
    trials, move = {best_plain: fallback, "greedy": search.grown(few, 5, fallback.error)}, 0
    for index in ctsdk.track(range(rounds), "Improving the plan"):
        # The plain scan gets the first rounds even if it is behind, since it often overtakes the greedy plan.
        name = best_plain if index < rounds / 3 else min(trials, key=lambda name: trials[name].cost)
        before, trials[name] = trials[name], search.improved(trials[name], MOVES[move % len(MOVES)])
        move += trials[name].cost > 0.995 * before.cost  # a move is repeated while it pays
    name = min(trials, key=lambda name: trials[name].cost)
    found = trials[name]
    if found is not fallback and not search.starved:
        # The search has seen only the exact pose, and some of its gain may be luck.
        own, other = (t.error + (search.trial(t.plan, seed).error if rounds else 0) for t in (found, fallback))
        name, found = (name, found) if own < MARGIN**2 * other else (best_plain, fallback)
    changed = k if name == "greedy" else len(np.setdiff1d(found.plan, fallback.plan))
    diagnostics = {"start": name, "changed_views": changed, "rounds": rounds, "photon_limited": search.starved}
    return pool.selection(found.plan, diagnostics)
