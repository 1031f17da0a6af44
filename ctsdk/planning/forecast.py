"""What a plan is expected to give, beside the plain scans of the same dose."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.progress import show_progress, track
from ctsdk.data.volume import Volume
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.planning.plain import PLAIN, plain_scans
from ctsdk.planning.rehearsal import Rehearsal
from ctsdk.planning.selector import Selector
from ctsdk.planning.task import Task

CURVE = {"inspect": (0.25, 0.5, 1, 2, 4), "image": (0.25, 0.5, 1, 2)}  # times k

Curve = dict[str, dict[int, float]]


@dataclass(frozen=True, eq=False)
class Forecast:
    """By selector, the plan's first: the trial reconstruction, and its RMSE in the regions."""

    rehearsal: Rehearsal
    volumes: dict[str, Volume]
    errors: dict[str, float]

    def summary(self) -> dict[str, Any]:
        return {"rmse": self.errors, "voxel_size": self.rehearsal.grid.voxel_size[0]}


def _plain_costs(task: Task, k: int) -> dict[str, float]:
    """Of `uniform`, and of the circle that is best for the task's goal."""
    costs = {name: task.cost(task.views(each)) for name, each in plain_scans(task, k).items()}
    return {"uniform": costs.pop("uniform"), "circle": min(costs.values())}


def forecast(task: Task, name: str, views: Trajectory, seed: int) -> Forecast:
    rehearsal, plain = task.rehearsal(len(views)), plain_scans(task, len(views))
    plans = {"": views} | {key: task.views(each) for key, each in plain.items() if not key.startswith(name)}
    scans = rehearsal.map(partial(rehearsal.scan, seed=seed), plans.values())
    volumes: dict[str, Volume] = {}
    errors: dict[str, float] = {}
    for key, (volume, error) in zip(plans, scans, strict=True):
        if error < errors.get(key := key.partition(" ")[0] or name, np.inf):
            volumes[key], errors[key] = volume, error
    return Forecast(rehearsal, volumes, errors)


def curve(task: Task, selector: Selector, views: Trajectory, seed: int) -> Curve:
    """By selector, the cost of the task's goal for the plan's `views`, and at some other numbers of them."""
    k, costs = len(views), {name: {} for name in (selector.name, *PLAIN)}  # type: ignore[var-annotated]
    counts = {int(np.clip(round(k * factor), 1, len(task.candidates))) for factor in CURVE[task.goal]}
    for count in track(sorted(counts), "Trying other numbers of views"):
        # The selector's options or its model may suit only the k that was asked for.
        with show_progress(False), suppress(CtsdkError), warnings.catch_warnings(action="ignore"):
            for name, cost in _plain_costs(task, count).items():
                costs[name][count] = cost
            own = views if count == k else task.views(selector.sketch(task, count, seed))
            costs[selector.name][count] = task.cost(own)
    return costs
