"""The default selector."""

import math
from dataclasses import replace

from pydantic import Field

import ctsdk
from ctsdk_planner import least_error, worst_place
from ctsdk_planner.orbit import best_orbit


class AutoOptions(ctsdk.Options):
    effort: float = Field(1, ge=0, le=100, description="Scales the rounds of the search, and so its time.")


class Auto(ctsdk.Selector):
    """The views from which `inspect` finds the smallest pore, or that give the best image: whichever is the goal."""

    name = "auto"
    follows_goal = True
    options: AutoOptions

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        return _chosen(task, k, seed, self.options.effort)

    def sketch(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        return _chosen(task, k, seed, self.options.effort / (8 if task.goal == "image" else 1))


def _chosen(task: ctsdk.Task, k: int, seed: int, effort: float) -> ctsdk.Selection:
    if task.path == "orbit":
        return best_orbit(task, k, effort)
    if task.goal == "image":
        return least_error.best_views(task, k, seed, effort)
    plain = ctsdk.plain_scans(task, k)
    sizes = {name: task.cost(task.views(each)) for name, each in plain.items()}
    name = min(sizes, key=sizes.__getitem__)
    found = worst_place.best_views(task, k, min(sizes[name], task.enclosure.radius), effort)
    size = task.cost(task.views(found))
    best = {"best_plain": name, "plain_smallest_visible": sizes[name] if math.isfinite(sizes[name]) else None}
    return replace(plain[name] if sizes[name] < size else found, scores=found.scores, diagnostics=best)
