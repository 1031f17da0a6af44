"""The default selector. It imports torch only when it searches."""

import math
from dataclasses import replace

import numpy as np
from pydantic import Field

import ctsdk
from ctsdk_planner.plain import principal_axes
from ctsdk_planner.pool import Pool
from ctsdk_planner.worst_place import best_views

WORK = 2.8e9  # voxels times views times poses, over all rounds
PIXEL_COST, MOST_PIXELS = 9, 2e5  # in voxels
HOPEFUL = 1.1  # a grown plan that is this close to the plain one tends to overtake it
MOST_ROUNDS, PATIENCE = 24, 6  # a search ends after so many rounds, or so many without a gain


class AutoOptions(ctsdk.Options):
    effort: float = Field(1, ge=0, le=100, description="Scales the rounds of the search, and so its time.")


class Auto(ctsdk.Selector):
    """The views from which `inspect` finds the smallest pore, or that give the best image: whichever is the goal."""

    name = "auto"
    follows_goal = True
    options: AutoOptions

    def select(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        return _chosen(task, k, seed, self.options.effort)

    def sketch(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        return _chosen(task, k, seed, self.options.effort / (8 if task.goal == "image" else 1))


def _chosen(task: "ctsdk.Task", k: int, seed: int, effort: float) -> ctsdk.Selection:
    if task.goal == "image":
        return _search(task, k, seed, effort)
    plain = ctsdk.plain_scans(task, k)
    sizes = {name: task.cost(task.views(each)) for name, each in plain.items()}
    name = min(sizes, key=sizes.__getitem__)
    found = best_views(task, k, min(sizes[name], task.enclosure.radius), effort)
    size = task.cost(task.views(found))
    best = {"best_plain": name, "plain_smallest_visible": sizes[name] if math.isfinite(sizes[name]) else None}
    return replace(plain[name] if sizes[name] < size else found, scores=found.scores, diagnostics=best)


def _search(task: "ctsdk.Task", k: int, seed: int, effort: float) -> ctsdk.Selection:
    from ctsdk_planner.objective import Objective
    from ctsdk_planner.search import Search

    if k == len(task.candidates):
        return ctsdk.Selection(np.arange(k), diagnostics={"start": "all candidates"})
    random = np.random.default_rng(seed)
    pool = Pool(task, principal_axes(task.part), k, random)
    starts = {name: pool.plan(each) for name, each in ctsdk.plain_scans(task, k).items()}
    objective = Objective(task, k, pool, {name: plan for name, plan in starts.items() if len(set(plan)) == k}, random)
    (name, plain), search = objective.best_start(), Search(objective, k, random)
    pixels = min(math.prod(task.candidates.detector_shape), MOST_PIXELS)
    cost = k * len(objective.poses) * (task.rehearsal(k).grid.size + PIXEL_COST * pixels)
    allowed = min(WORK / cost, MOST_ROUNDS, 2 * k)
    rounds, trials = round(allowed * effort), [plain]
    if allowed >= min(8, k):
        # Swaps seldom find the way out of a circle. If time allows, a plan is therefore grown anew.
        grown, rounds = search.grown(k, plain.error), max(rounds - 2, 0)
        trials = [grown] if grown.cost < HOPEFUL * plain.cost else trials
    start, patience = name if trials[0] is plain else "greedy", round(PATIENCE * max(effort, 1))
    for _ in ctsdk.track(range(rounds), "Improving the plan"):
        trials.append(search.improved(trials[-1]))
        if len(trials) > patience and trials[-1] is trials[-1 - patience]:
            break
    start, found = (start, trials[-1]) if objective.is_better(trials[-1], plain) else (name, plain)
    diagnostics = {
        "start": start,
        "changed_views": len(np.setdiff1d(found.plan, plain.plan)),
        "rounds": len(trials) - 1,
        "photon_limited": objective.starved,
    }
    return pool.selection(objective.usable[found.plan], diagnostics)
