"""What a plan is expected to give, beside the plain scans of the same dose."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, CtsdkWarning
from ctsdk._base.progress import show_progress, track
from ctsdk.data.volume import Volume
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.registry import create_plugin
from ctsdk.planning.rehearsal import Rehearsal
from ctsdk.planning.selector import Selector
from ctsdk.planning.task import Task

PLAIN = ("uniform", "circle")
CURVE = (0.25, 0.5, 2)  # times k

Curve = dict[str, dict[int, float]]


@dataclass(frozen=True, eq=False)
class Forecast:
    """By selector, the plan's first: the trial reconstruction, and its RMSE in the regions."""

    rehearsal: Rehearsal
    volumes: dict[str, Volume]
    errors: dict[str, float]

    def summary(self) -> dict[str, Any]:
        return {"rmse": self.errors, "voxel_size": self.rehearsal.grid.voxel_size[0]}


def _plain(task: Task, name: str, k: int) -> dict[str, Trajectory]:
    others = (other for other in PLAIN if other != name)
    return {other: task.views(create_plugin("selector", other).checked(task, k)) for other in others}


def forecast(task: Task, name: str, views: Trajectory, seed: int) -> Forecast:
    rehearsal, plans = task.rehearsal(len(views)), {name: views} | _plain(task, name, len(views))
    scans = dict(zip(plans, rehearsal.map(partial(rehearsal.scan, seed=seed), plans.values()), strict=True))
    return Forecast(rehearsal, {key: scan[0] for key, scan in scans.items()}, {key: s[1] for key, s in scans.items()})


def error_curve(task: Task, selector: Selector, k: int, known: Forecast, seed: int) -> Curve:
    """By selector, the predicted error at `k` and at some other numbers of views."""
    curve = {name: {k: error} for name, error in known.errors.items()}
    counts = {int(np.clip(round(k * factor), 1, len(task.candidates))) for factor in CURVE} - {k}
    for count in track(sorted(counts), "Trying other numbers of views"):
        with show_progress(False):
            plans = _plain(task, selector.name, count)
            # The selector's options or its model may suit only the k that was asked for.
            with suppress(CtsdkError), warnings.catch_warnings(action="ignore", category=CtsdkWarning):
                plans[selector.name] = task.views(selector.sketch(task, count, seed))
        scans = known.rehearsal.map(partial(known.rehearsal.scan, seed=seed), plans.values())
        for name, (_, error) in zip(plans, scans, strict=True):
            curve[name][count] = error
    return {name: dict(sorted(errors.items())) for name, errors in curve.items()}
