"""Keeping views apart on the sphere. Spacings are great-circle distances in degrees."""

import numpy as np
from scipy.spatial import KDTree


def _chord(spacing: float) -> float:
    """Just under the straight distance, so that views exactly `spacing` apart are allowed."""
    return float(2 * np.sin(np.radians(spacing) / 2) * (1 - 1e-9))


def spread_out(directions: np.ndarray, order: np.ndarray, spacing: float) -> np.ndarray:
    """Walk through `order`, and keep each view that is far enough from those already kept."""
    if spacing <= 0:
        return order
    tree, blocked, kept = KDTree(directions), np.zeros(len(directions), bool), []
    for view in order:
        if not blocked[view]:
            kept.append(view)
            blocked[tree.query_ball_point(directions[view], _chord(spacing))] = True
    return np.array(kept)


def widest_spacing(directions: np.ndarray, order: np.ndarray, count: int, limit: float) -> float:
    """A spacing below `limit`, in tenths of a degree, at which `spread_out` still keeps `count` views."""
    low, high = 0, int(np.ceil(limit * 10))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if len(spread_out(directions, order, middle / 10)) >= count else (low, middle)
    return low / 10


def cliques(directions: np.ndarray, spacing: float) -> list[np.ndarray]:
    """Groups of views that are all too close to each other, and that together hold every such pair.

    One constraint a group bounds the program far more tightly than one a pair.
    """
    if spacing <= 0:
        return []
    close = np.zeros((len(directions),) * 2, bool)
    first, second = KDTree(directions).query_pairs(_chord(spacing), output_type="ndarray").T
    close[first, second] = close[second, first] = True
    uncovered, groups = close.copy(), []
    for view in range(len(directions)):
        while len(partners := np.flatnonzero(uncovered[view])):
            # The farthest pair has the least room, and the group grows from the middle between them.
            partner = partners[np.argmin(directions[partners] @ directions[view])]
            others = np.flatnonzero(close[view] & close[partner])
            others = others[np.argsort(-directions[others] @ (directions[view] + directions[partner]), kind="stable")]
            group = [view, partner]
            while len(others):
                group.append(others[0])
                others = others[close[others[0], others]]
            uncovered[np.ix_(group, group)] = False
            groups.append(np.array(group))
    return groups
