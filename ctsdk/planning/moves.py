"""The moves between a plan's poses, which keep the rig's limits too. Everything here is in the rig's frame.

A robot moves source and detector in straight lines, and turns each evenly. A turntable turns about z.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ctsdk.geometry.sphere import azimuth_elevation, unit
from ctsdk.geometry.trajectory import Trajectory, revolved
from ctsdk.planning.reach import Reach, spread_directions
from ctsdk.planning.route import short_order

STEP, COARSE = 0.25, 6  # degrees between the poses at which a move is checked, and so many of those for the clearance
WAYPOINTS, NEIGHBOURS = 1500, 10


@dataclass(frozen=True, eq=False)
class Route:
    """The `order` of the views, and a turntable's angles or a robot's via points, each `after` a view of that order."""

    order: np.ndarray
    table_angles: np.ndarray | None = None
    via: Trajectory | None = None
    after: np.ndarray | None = None


def route(views: Trajectory, reach: Reach, turntable: bool) -> Route | Reach:
    """The way through `views`. If the limits part them, the `reach` of the largest area that hangs together."""
    if reach.scanner.clearance is None:
        touching = replace(reach, scanner=reach.scanner.model_copy(update={"clearance": 0.0}))
        guard = touching if touching.allows(views).all() else reach
    else:
        guard = reach
    found = _turned(views, guard) if turntable else _driven(views, guard)
    return found if isinstance(found, Route) else replace(reach, home=found)


def _free(starts: Trajectory, ends: Trajectory, reach: Reach, turns: np.ndarray | None = None) -> np.ndarray:
    """Whether each move keeps the limits. A turntable `turns` by so many degrees."""
    from scipy.spatial.transform import Rotation

    first, last = (views.vectors.reshape(-1, 4, 3) - np.outer((1, 1, 0, 0), reach.center) for views in (starts, ends))
    degrees = np.degrees(np.arccos((unit(first[:, 0]) * unit(last[:, 0])).sum(axis=1).clip(-1, 1)))
    counts = COARSE * np.ceil((degrees if turns is None else turns) / STEP / COARSE + 1).astype(int)
    moves = np.repeat(np.arange(len(counts)), counts)
    shares = ((np.concatenate([np.arange(count) for count in counts]) + 0.5) / counts[moves])[:, None]
    if turns is None:
        before, after = (Rotation.from_matrix(_axes(each)) for each in (first, last))
        turning = Rotation.from_rotvec((after * before.inv()).as_rotvec()[moves] * shares).as_matrix()
        places = first[moves, :2] + shares[..., None] * (last - first)[moves, :2]
        poses = np.hstack([places, first[moves, 2:] @ turning.mT])
    else:
        ahead, back = (
            Rotation.from_euler("z", turns[moves, None] * each, degrees=True).as_matrix().mT
            for each in (shares, shares - 1)
        )
        poses = (1 - shares[..., None]) * (first[moves] @ ahead) + shares[..., None] * (last[moves] @ back)
    passed = Trajectory((poses + np.outer((1, 1, 0, 0), reach.center)).reshape(-1, 12), starts.detector_shape)
    kept = replace(reach, scanner=reach.scanner.model_copy(update={"clearance": None}), home=None).allows(passed)
    kept[COARSE // 2 :: COARSE] &= replace(reach, home=None).allows(passed[COARSE // 2 :: COARSE])
    return np.bincount(moves, ~kept, len(counts)) == 0


def _axes(vectors: np.ndarray) -> np.ndarray:
    across, normal = unit(vectors[:, 2]), unit(np.cross(vectors[:, 2], vectors[:, 3]))
    return np.stack([across, np.cross(normal, across), normal], axis=2)


def _turned(views: Trajectory, reach: Reach) -> Route | tuple[np.ndarray, np.ndarray]:
    """One turn with rising angles, which leaves out the step that the limits forbid, or else the longest."""
    directions, start = views.directions(reach.center), reach.scanner.azimuth[0]
    angles = start + (azimuth_elevation(directions)[0] - start + 1e-6) % 360 - 1e-6
    order = np.argsort(angles, kind="stable")
    angles = angles[order]
    steps = np.diff(angles, append=angles[0] + 360)
    closed = ~_free(views[order], views[np.roll(order, -1)], reach, steps)
    if closed.sum() > 1:
        return _longest_arc(views[order[0]], reach)
    last = closed.argmax() if closed.any() else np.flatnonzero(steps > steps.max() - 1e-6)[-1]
    angles[: (first := (last + 1) % len(order))] += 360
    return Route(np.roll(order, -first), np.roll(angles, -first))


def _longest_arc(view: Trajectory, reach: Reach) -> tuple[np.ndarray, np.ndarray]:
    shift = np.eye(4)
    shift[:3, 3] = reach.center
    ring = revolved(
        view.transformed(np.linalg.inv(shift)).vectors.reshape(4, 3), np.arange(0, 360, STEP), view.detector_shape
    ).transformed(shift)
    allowed = reach.allows(ring)
    arcs = np.cumsum(~allowed) % max((~allowed).sum(), 1)
    return ring.directions(reach.center), allowed & (arcs == np.bincount(arcs, allowed).argmax())


def _driven(views: Trajectory, reach: Reach) -> Route | tuple[np.ndarray, np.ndarray]:
    """A short path. A move that would break a limit takes the shortest way over a map of allowed poses."""
    order = short_order(views)
    stops = views[order]
    broken = np.flatnonzero(~_free(stops[:-1], stops[1:], reach)).tolist() if len(stops) > 1 else []
    if not broken:
        return Route(order)
    roadmap, ways = _Roadmap(stops, reach), []
    for move in broken:
        if (way := roadmap.way(move, move + 1)) is None:
            return roadmap.largest_area()
        ways += [(pose, move) for pose in way]
    via, after = np.array(ways).T
    return Route(order, None, roadmap.poses[via], after)


class _Roadmap:
    """The stops, and poses all over what the rig reaches, each joined to its neighbours. Moves are checked on use."""

    def __init__(self, stops: Trajectory, reach: Reach) -> None:
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        spread = Trajectory.facing(
            spread_directions(reach.scanner, WAYPOINTS),
            source_distance=np.linalg.norm(stops.source - reach.center, axis=1).max(),
            detector_distance=np.median(np.linalg.norm(stops.source - stops.detector, axis=1)),
            pixel_size=np.median(np.linalg.norm(stops.u, axis=1)),
            detector_shape=stops.detector_shape,
            center=reach.center,
        )
        spread = spread.vectors[reach.allows(spread)]
        self.poses, self._reach = Trajectory(np.vstack([stops.vectors, spread]), stops.detector_shape), reach
        self._directions, count = self.poses.directions(reach.center), len(self.poses)
        lengths, others = KDTree(self._directions).query(self._directions, list(range(1, min(NEIGHBOURS, count) + 1)))
        graph = csr_array((lengths.ravel() + 1e-9, (np.indices(others.shape)[0].ravel(), others.ravel())), (count,) * 2)
        self._graph = graph.maximum(graph.T)

    def _are_free(self, moves: np.ndarray) -> np.ndarray:
        return _free(self.poses[moves[:, 0]], self.poses[moves[:, 1]], self._reach)

    def way(self, start: int, end: int) -> list[int] | None:
        """The poses between two others, as few as will do."""
        from scipy.sparse.csgraph import dijkstra

        while True:
            towards, path = dijkstra(self._graph, indices=end, return_predecessors=True)[1], [start]
            if towards[start] < 0:
                return None
            while path[-1] != end:
                path.append(towards[path[-1]])
            moves = np.array(list(pairwise(path)))
            if not len(closed := moves[~self._are_free(moves)]):
                break
            self._graph[*closed.T] = self._graph[*closed.T[::-1]] = 0
            self._graph.eliminate_zeros()
        kept = [0]
        while kept[-1] < len(path) - 1:
            free = self._are_free(np.array([(path[kept[-1]], later) for later in path[kept[-1] + 1 :]]))
            kept.append(kept[-1] + 1 + np.flatnonzero(free)[-1])
        return [path[place] for place in kept[1:-1]]

    def largest_area(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy.sparse.csgraph import connected_components

        areas = connected_components(self._graph)[1]
        return self._directions, areas == np.bincount(areas).argmax()
