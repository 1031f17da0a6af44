"""The smallest pore that the search would find, measured by planting pores in the scan."""

import numpy as np

import ctsdk
from ctsdk_inspect.pores import PoreSearch

PLACES, WORST_SHARE = 24, 0.1
# A planted pore has exactly the fitted blur, and a real one has not. A small pore's score falls with the fourth power
# of the blur, so the few percent by which that is off need this much room.
ROOM = 1.1
TRIES, RISE = 5, 2.5  # a small pore's score rises with its volume, and that of a resolved one with its area


def smallest_visible(search: PoreSearch) -> tuple[float | None, np.ndarray | None]:
    """The diameter from which a pore is found 9 times in 10 at the worst place, and that place.

    The search's weights say where pores show worst, and how their sizes compare. Pores planted there, in the scan's own
    noise and clutter and with its blur, tell by what factor those expected sizes are off.
    """
    points, expected = search.points, search.expected_radii
    if not len(points):
        return None, None
    order = np.argsort(-expected)
    if not np.isfinite(worst := expected[order[0]]):
        return None, points[order[0]]
    places = order[
        np.unique(np.linspace(0, max(WORST_SHARE * len(order), min(PLACES, len(order)) - 1), PLACES).astype(int))
    ]
    factors = [_least_radius(search, points[place], expected[place]) / expected[place] for place in places]
    # This order statistic is expected to lie above that share of all such factors.
    factor = np.sort(factors)[min(int(np.ceil(ctsdk.BallFilter.DETECTED * (len(factors) + 1))), len(factors)) - 1]
    return (2 * float(factor * worst) if np.isfinite(factor) else None), points[order[0]]


def _least_radius(search: PoreSearch, point: np.ndarray, radius: float) -> float:
    """At which a pore there reaches the threshold, found by the secant method on logarithms."""
    missed, found = (0.0, 0.0), (np.inf, 0.0)  # each a radius, and the log of its score over the threshold
    for _ in range(TRIES):
        margin = float(np.log(max(search.planted(ctsdk.Ball.at(point, radius)), 1) / (ROOM * search.threshold)))
        missed, found = (missed, (radius, margin)) if margin >= 0 else ((radius, margin), found)
        if missed[0] and np.isfinite(found[0]):
            radius = missed[0] * (found[0] / missed[0]) ** (missed[1] / (missed[1] - found[1]))
            if found[0] < 1.3 * missed[0]:
                return radius
        else:
            radius *= np.exp(np.clip(-margin / RISE - 0.08 * np.sign(margin), -0.6, 0.6))
        if 0 <= margin < 0.05:
            break
    return found[0]
