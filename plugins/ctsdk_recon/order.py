"""The order in which view-by-view methods visit the views."""

import numpy as np


def spread_order(directions: np.ndarray) -> np.ndarray:
    """Each next view is the least like those before it, the latest above all. Opposite views are alike."""
    likeness, order = np.zeros(len(directions)), []
    for _ in directions:
        view = int(likeness.argmin())
        order.append(view)
        likeness = 0.8 * likeness + 1 / (1.01 - np.abs(directions @ directions[view]))
        likeness[view] = np.inf
    return np.array(order)
