"""A short path through a plan's views."""

import numpy as np

from ctsdk.geometry.trajectory import Trajectory

MOST_PAIRS = 3e7  # looked at while improving a path, which keeps one of thousands of views to seconds


def short_order(views: Trajectory) -> np.ndarray:
    """Nearest neighbour, then 2-opt. The result does not depend on the order of `views`."""
    stops = views.source
    path = np.lexsort(stops.round(6).T)
    for index in range(1, len(path)):
        nearest = index + np.square(stops[path[index:]] - stops[path[index - 1]]).sum(axis=1).argmin()
        path[[index, nearest]] = path[[nearest, index]]
    for _ in range(int(MOST_PAIRS / len(path) ** 2)):
        if not _untangle(path, stops):
            break
    # A path that closes to a loop is better opened at its gap, which no reversal does.
    steps = np.linalg.norm(stops[path] - np.roll(stops[path], 1, axis=0), axis=1)
    return np.roll(path, -steps.argmax()) if steps[0] < 1.01 * steps.min() < steps.max() / 1.5 else path


def _untangle(path: np.ndarray, stops: np.ndarray) -> bool:
    """Reverse each stretch whose reversal shortens the path. Its two ends are free."""
    improved = False
    for first in range(len(path) - 1):
        rest = stops[path[first:]]
        gain = np.append(np.linalg.norm(np.diff(rest, axis=0), axis=1) - np.linalg.norm(rest[1:] - rest[0], axis=1), 0)
        if first:
            entries = np.linalg.norm(rest - stops[path[first - 1]], axis=1)
            gain += entries[0] - entries
        if gain[last := gain.argmax()] > 1e-6:
            path[first : first + last + 1] = path[first : first + last + 1][::-1]
            improved = True
    return improved
