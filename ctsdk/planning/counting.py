"""The fewest views that show the defect: `k="auto"`."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

from ctsdk._base.errors import CtsdkError
from ctsdk._base.progress import show_progress
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.selector import Selector
from ctsdk.planning.task import Task

FEWEST = 6  # with fewer, `inspect` cannot tell a pore from the errors of its registration
DOSES = (1.2, 1.5, 2, 3, 5, 10, 20, 50, 100, 1000)
VOLTAGES = (100, 160, 225, 320, 450)  # of common tubes


def fewest_views(task: Task, selector: Selector, seed: int) -> int:
    """With which the selector's plan shows `defect_size` everywhere. If none does, the error says what would."""
    if task.goal != "inspect":
        raise CtsdkError("`k='auto'` counts the views that `inspect` needs. With `goal='image'`, give a number.")
    if not task.visibility.buried:
        raise CtsdkError(f"The regions are too thin to bury a pore of {task.defect_size:g} mm. Lower `defect_size`.")

    @cache
    def views(k: int) -> Trajectory:
        with show_progress(False):
            return task.views(selector.checked(task, k, seed))

    def suffices(k: int) -> bool:
        return task.cost(views(k)) <= task.defect_size

    most = len(task.candidates)
    low, high = min(FEWEST, most) - 1, min(FEWEST, most)
    if not suffices(high) and not suffices(most):
        raise CtsdkError(_shortfall(task, views(most)))
    while not suffices(high):
        low, high = high, min(2 * high, most)
    while high - low > 1:
        low, high = (low, middle) if suffices(middle := (low + high) // 2) else (middle, high)
    return high


def _shortfall(task: Task, views: Trajectory) -> str:
    def shows(**changes: Any) -> bool:
        scanner = Scanner(**task.rig.model_dump() | changes)
        return replace(task, scanner=scanner).cost(views) <= task.defect_size

    rig, size, ways = task.rig, task.cost(views), []
    if dose := next((dose for dose in DOSES if shows(photons=min(dose * rig.photons, 1e12))), None):
        ways.append(f"{dose:g} times the dose (photons = {dose * rig.photons:.0f})")
    higher = (each for each in VOLTAGES if rig.voltage and each > rig.voltage)
    if voltage := next((each for each in higher if shows(voltage=each, spectrum=None)), None):
        ways.append(f"voltage = {voltage} at the same photons")
    if ways:
        advice = f"They would with {', or with '.join(ways)}."
    elif shows(photons=1e12):
        advice = f"They would need over {DOSES[-1]} times the dose. Use more voltage."
    else:
        advice = "No dose would help: the pixels or the blur are too coarse. Use more magnification."
    best = f"only one of {size:.2g} mm" if math.isfinite(size) else "nor any other"
    return f"Even all {len(views)} views do not show a pore of {task.defect_size:g} mm everywhere, {best}. {advice}"
