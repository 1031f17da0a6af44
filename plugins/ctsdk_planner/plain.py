"""Scans that look at the part's shape at most, and not at the defect."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

import ctsdk

AXES = ("long", "middle", "short")


def nearest_candidates(task: "ctsdk.Task", wanted: np.ndarray, either_side: bool) -> np.ndarray:
    """A different candidate for each wanted direction, as near as they can all be."""
    from scipy.optimize import linear_sum_assignment

    ctsdk.require_memory(24 * len(wanted) * len(task.directions), "Matching the views", "Use fewer `candidates`.")
    closeness = wanted @ task.directions.T
    return linear_sum_assignment(np.abs(closeness) if either_side else closeness, maximize=True)[1]


def fan_angle(task: "ctsdk.Task") -> float:
    """In radians: by how much the rays of two opposite views can differ within the part."""
    ball = task.enclosure
    distance = np.median(np.linalg.norm(task.candidates.source - ball.center, axis=1))
    return float(2 * np.arcsin(min(ball.radius / distance, 1)))


def principal_axes(part: "ctsdk.Part") -> np.ndarray:
    """Rows of unit vectors, from the part's longest extent to its shortest."""
    filled, (x, y, z) = part.fractions.sum(axis=0), (axis.ravel() for axis in part.grid.coordinates())
    zy, zx, yx = (filled.sum(axis=axis, dtype=float) for axis in (2, 1, 0))
    along = yx.sum(axis=0), yx.sum(axis=1), zy.sum(axis=1)
    x, y, z = (axis - np.average(axis, weights=mass) for axis, mass in zip((x, y, z), along, strict=True))
    moments = np.diag([mass @ axis**2 for axis, mass in zip((x, y, z), along, strict=True)])
    moments[1, 0], moments[2, 0], moments[2, 1] = y @ yx @ x, z @ zx @ x, z @ zy @ y
    axes = np.linalg.eigh(moments)[1].T[::-1]
    return axes * np.sign(axes[np.arange(3), np.abs(axes).argmax(axis=1)])[:, None]


class Uniform(ctsdk.Selector):
    """The candidates nearest to k evenly spread directions."""

    name = "uniform"

    def select(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        # In a cone narrower than the step between views, opposite ones would repeat each other.
        half = bool(fan_angle(task) < np.sqrt(4 * np.pi / k))
        wanted = ctsdk.fibonacci_sphere(2 * k if half else k)[:k]
        return ctsdk.Selection(nearest_candidates(task, wanted, half), diagnostics={"hemisphere": half})


class CircleOptions(ctsdk.Options):
    axis: Literal["best", "long", "middle", "short", "x", "y", "z"] = Field(
        "best", description="A principal axis, a CAD axis, or the principal axis that gives the least noise."
    )


class Circle(ctsdk.Selector):
    """k even steps about a principal axis of the part, with no two views opposite."""

    name = "circle"
    variants: ClassVar = {axis: {"axis": axis} for axis in ("long", "middle", "short")}
    options: CircleOptions

    def select(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        axes = dict(zip(AXES, principal_axes(task.part), strict=True))
        name: str = self.options.axis
        if name == "best":
            # The noise of a reconstruction is the sum of its views' variances, so the worst views count most.
            rings = {name: np.abs(ring(axis, np.pi / 45, 45) @ task.directions.T) for name, axis in axes.items()}
            reach = {name: closeness.max(axis=1).mean() for name, closeness in rings.items()}
            reachable = [name for name in axes if reach[name] > max(reach.values()) - 0.01]
            name = min(reachable, key=lambda name: np.sum(1 / task.detectability[rings[name].argmax(axis=1)]))
        axis = (axes | dict(zip("xyz", np.eye(3), strict=True)))[name]
        # An odd number of steps to the turn has no opposites. Half a turn has none either, and suffices if
        # the cone is narrow; otherwise an even k leaves one step of k + 1 out.
        half_turn = k % 2 == 0 and fan_angle(task) < max(2 * np.pi / k, np.radians(4))
        step = np.pi / k if half_turn else 2 * np.pi / (k | 1)
        wanted = ring(axis, step, k)
        either_side = half_turn or fan_angle(task) < np.radians(4)
        if task.movable and either_side:
            # A rig that cannot reach a view may reach the opposite one, which has nearly the same rays.
            wanted[~task.facing(wanted)[1] & task.facing(-wanted)[1]] *= -1
        diagnostics = {"axis": axis.round(6).tolist(), "step_degrees": float(np.degrees(step))}
        return ctsdk.Selection(
            nearest_candidates(task, wanted, either_side), diagnostics=diagnostics, directions=wanted
        )


def ring(axis: np.ndarray, step: float, count: int) -> np.ndarray:
    """Directions about `axis`, `step` radians apart."""
    first, second = ctsdk.perpendiculars(axis[None])
    angles = step * np.arange(count)[:, None]
    return np.cos(angles) * first + np.sin(angles) * second
