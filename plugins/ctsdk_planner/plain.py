"""Scans that look at the part's shape at most, and not at the defect."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field

import ctsdk

AXES = ("long", "middle", "short")
RING, PROBES = 360, 200  # directions at which the limits are tried, on a circle and on the sphere
NARROW = np.radians(4)  # in such a cone, opposite views are alike however many there are
MOST_SPREAD, LLOYD_STEPS = 4000, 60


def nearest_candidates(task: ctsdk.Task, wanted: np.ndarray, either_side: bool) -> np.ndarray:
    """A different candidate for each wanted direction, as near as they can all be."""
    from scipy.optimize import linear_sum_assignment

    ctsdk.require_memory(24 * len(wanted) * len(task.directions), "Matching the views", "Use fewer `candidates`.")
    closeness = wanted @ task.directions.T
    return linear_sum_assignment(np.abs(closeness) if either_side else closeness, maximize=True)[1]


def fan_angle(task: ctsdk.Task) -> float:
    """In radians: by how much the rays of two opposite views can differ within the part."""
    ball = task.enclosure
    distance = np.median(np.linalg.norm(task.candidates.source - ball.center, axis=1))
    return float(2 * np.arcsin(min(ball.radius / distance, 1)))


def principal_axes(part: ctsdk.Part) -> np.ndarray:
    """Rows of unit vectors, from the part's longest extent to its shortest."""
    filled, (x, y, z) = part.fractions.sum(axis=0), (axis.ravel() for axis in part.grid.coordinates())
    zy, zx, yx = (filled.sum(axis=axis, dtype=float) for axis in (2, 1, 0))
    along = yx.sum(axis=0), yx.sum(axis=1), zy.sum(axis=1)
    x, y, z = (axis - np.average(axis, weights=mass) for axis, mass in zip((x, y, z), along, strict=True))
    moments = np.diag([mass @ axis**2 for axis, mass in zip((x, y, z), along, strict=True)])
    moments[1, 0], moments[2, 0], moments[2, 1] = y @ yx @ x, z @ zx @ x, z @ zy @ y
    axes = np.linalg.eigh(moments)[1].T[::-1]
    return axes * np.sign(axes[np.arange(3), np.abs(axes).argmax(axis=1)])[:, None]


def reaches(task: ctsdk.Task, directions: np.ndarray) -> np.ndarray:
    """Whether the rig can take a view from each direction, or from a listed pose near it."""
    from scipy.spatial import KDTree

    if task.movable:
        return task.facing(directions)[1]
    tree = KDTree(task.directions)
    spacing = np.median(tree.query(task.directions, [min(2, tree.n)])[0])
    return tree.query(directions)[0] <= spacing + 1e-6


class Uniform(ctsdk.Selector):
    """The candidates nearest to k directions that are spread evenly over what the rig can reach."""

    name = "uniform"

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        # In a cone narrower than the step between views, opposite ones would repeat each other.
        half = bool(fan_angle(task) < np.sqrt(4 * np.pi / k))
        wanted = ctsdk.fibonacci_sphere(2 * k if half else k)[:k]
        probes = ctsdk.fibonacci_sphere(PROBES)
        if task.turntable and task.movable:  # what it reaches is one circle
            return ctsdk.Selection(_along(task, _rings(task)["rig"], k).indices)
        if not reaches(task, probes).all() and k < len(task.directions):
            half = bool(fan_angle(task) < _step(task.directions, k))
            wanted = _spread(task, k, half)
        return ctsdk.Selection(nearest_candidates(task, wanted, half), diagnostics={"hemisphere": half})


def _scattered(directions: np.ndarray, k: int, either_side: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each as far from those before as it can be, and the cosine from every direction to the nearest of them."""
    chosen, closeness = [], np.full(len(directions), -1.0)
    for _ in range(k):
        chosen.append(closeness.argmin())
        cosines = directions @ directions[chosen[-1]]
        closeness = np.maximum(closeness, np.abs(cosines) if either_side else cosines)
    return directions[chosen], closeness


def _step(directions: np.ndarray, k: int) -> float:
    """About the radians between `k` evenly spread of `directions`."""
    return float(1.5 * np.arccos(_scattered(directions, k, False)[1].min().clip(-1, 1)))


def _spread(task: ctsdk.Task, k: int, either_side: bool) -> np.ndarray:
    """`k` directions that each stand for as large a share of the candidates: Lloyd's algorithm."""
    directions = task.directions[:: 1 + len(task.directions) // max(MOST_SPREAD, 4 * k)]
    # A line that the rig reaches from both ends must not count twice.
    weights = 1 / (1 + reaches(task, -directions)) if either_side else np.ones(len(directions))
    centers = _scattered(directions, k, either_side)[0]
    for _ in range(LLOYD_STEPS):
        cosines = directions @ centers.T
        owners = (np.abs(cosines) if either_side else cosines).argmax(axis=1)
        signs = np.sign(cosines[np.arange(len(owners)), owners]) if either_side else np.ones(len(owners))
        centers = 1e-3 * centers
        np.add.at(centers, owners, (signs * weights)[:, None] * directions)
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    return centers


class CircleOptions(ctsdk.Options):
    axis: Literal["best", "long", "middle", "short", "rig", "x", "y", "z"] = Field(
        "best", description="A principal axis, the rig's z, a CAD axis, or the one of the first four best for the goal."
    )
    rival: bool = Field(False, description="Refuse an axis that another matches, or of which the limits leave little.")


class Circle(ctsdk.Selector):
    """k even steps about a principal axis of the part, or along the arcs that the rig's limits leave of that circle."""

    name = "circle"
    variants: ClassVar = {axis: {"axis": axis, "rival": True} for axis in (*AXES, "rig")}
    options: CircleOptions

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        rings, name = _rings(task), self.options.axis
        if name == "best":
            scans = [_along(task, each, k) for each in rings.values()]
            return min(scans, key=lambda each: task.cost(task.views(each))) if scans[1:] else scans[0]
        if name in rings:
            return _along(task, rings[name], k)
        if self.options.rival:
            raise ctsdk.CtsdkError(f"The circle about the {name} axis is out of reach, or the same as another.")
        return _along(task, Ring.about(task, name, principal_axes(task.part)), k)


def _along(task: ctsdk.Task, circle: Ring, k: int) -> ctsdk.Selection:
    fan, usable, angles = fan_angle(task), circle.usable, np.arange(RING) * 2 * np.pi / RING
    # An odd number of steps to the turn has no opposites. Half a turn has none either, and suffices if
    # the cone is narrow; otherwise an even k leaves one step of k + 1 out.
    narrow = not circle.height and fan < max(2 * np.pi / k, NARROW)
    step = np.pi / k if narrow and k % 2 == 0 else 2 * np.pi / (k if circle.height else k | 1)
    chosen = step * np.arange(k)
    if usable.any() and not usable.all():
        # A rig that cannot reach a view may reach the opposite one, which has nearly the same rays.
        first = np.argmax(usable & ~np.roll(usable, 1))
        angles, usable = angles + angles[first], np.roll(usable, -first)
        lines = usable[: RING // 2] | usable[RING // 2 :]
        arcs = (angles[: RING // 2] + np.pi * ~usable[: RING // 2])[lines] if narrow else angles[usable]
        places, step = (np.arange(k) + 0.5) * len(arcs) / k, 2 * np.pi / RING * len(arcs) / k
        chosen = arcs[places.astype(int)] + (places % 1 - 0.5) * 2 * np.pi / RING
    wanted = circle.at(chosen)
    indices = nearest_candidates(task, wanted, narrow and not task.movable)
    diagnostics = {"axis": circle.axis.round(6).tolist(), "step_degrees": float(np.degrees(step))}
    return ctsdk.Selection(indices, diagnostics=diagnostics, directions=wanted)


@dataclass(frozen=True, eq=False)
class Ring:
    """The directions about `axis` whose cosine with it is `height`. `usable` says which of `RING` the rig reaches."""

    axis: np.ndarray
    start: np.ndarray
    height: float
    usable: np.ndarray

    @classmethod
    def about(cls, task: ctsdk.Task, name: str, own: np.ndarray) -> Ring:
        """`own` are the part's principal axes."""
        height = 0.0
        axis = (dict(zip(AXES, own, strict=True)) | dict(zip("xyz", np.eye(3), strict=True))).get(name)
        if axis is None:
            axis = task.part_pose[2, :3]
            heights = task.directions @ axis
            limits = np.sin(np.radians(task.rig.elevation)) if task.movable else (heights.min(), heights.max())
            height = float(np.clip(0, *limits).round(12))
        # From a principal axis, a view runs along the faces of most parts.
        start = own[np.abs(own @ axis).round(6).argmin()]
        start = start - (start @ axis) * axis
        circle = cls(axis, start / np.linalg.norm(start), height, np.zeros(0))
        return replace(circle, usable=reaches(task, circle.at(np.arange(RING) * 2 * np.pi / RING)))

    def at(self, angles: np.ndarray) -> np.ndarray:
        around = np.cos(angles)[:, None] * self.start + np.sin(angles)[:, None] * np.cross(self.axis, self.start)
        return np.sqrt(1 - self.height**2) * around + self.height * self.axis

    @property
    def share(self) -> float:
        """Of a full circle's lines, those that the rig reaches from either end."""
        lines = self.usable if self.height else self.usable | np.roll(self.usable, RING // 2)
        return float(lines.mean())


_known_rings: WeakKeyDictionary[ctsdk.Task, dict[str, Ring]] = WeakKeyDictionary()


def _rings(task: ctsdk.Task) -> dict[str, Ring]:
    """Those that differ, and of which the limits leave at least half as much as of any."""
    if task not in _known_rings:
        own = principal_axes(task.part)
        rings = {name: Ring.about(task, name, own) for name in (*AXES, "rig")}
        if task.turntable:
            rings = {"rig": rings["rig"]}
        elif not rings["rig"].height and any(abs(rings[name].axis @ rings["rig"].axis) > 1 - 1e-9 for name in AXES):
            del rings["rig"]
        most = max(each.share for each in rings.values())
        _known_rings[task] = {name: each for name, each in rings.items() if each.share >= most / 2}
    return _known_rings[task]


def ring(axis: np.ndarray, step: float, count: int) -> np.ndarray:
    """Directions about `axis`, `step` radians apart."""
    first, second = ctsdk.perpendiculars(axis[None])
    angles = step * np.arange(count)[:, None]
    return np.cos(angles) * first + np.sin(angles) * second
