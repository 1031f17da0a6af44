"""The model's errors can agree between views, as a defect does. But they also show around a peak."""

import numpy as np

from ctsdk import Model, fibonacci_sphere
from ctsdk_inspect.scores import Scores

# All in extents of the filter.
SHELLS = np.vstack([radius * fibonacci_sphere(80) for radius in (3.5, 5)])
WIDE_SHELLS = np.vstack([4.5 * fibonacci_sphere(200), 7.5 * fibonacci_sphere(400)])
RINGS = np.exp(-((fibonacci_sphere(1200)[:600] @ WIDE_SHELLS.T) ** 2) / (2 * 0.6**2))  # (plane, point)
RINGS /= RINGS.sum(axis=1, keepdims=True)

BEYOND_NOISE, RING_NOISE = 3.3, 0.6  # standard deviations that noise alone reaches in the shells, and along a ring
OWN_RING = 0.08  # of a ball's score is in the ring that lies in the plane of a circular scan
SHEET_GAIN = 1.4  # a ring is thicker than a sheet, and so shows less than its height
# At most, deep inside and near a surface, of the response to a pore of the filter's size. Such a pore thus stands out.
STREAK_ERROR, SURFACE_ERROR = 0.035, 0.1


def discounted(scores: Scores, model: Model, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The scores `values` of peaks at `points`, less what the model's errors may have added."""
    high, values = np.abs(values) > BEYOND_NOISE, values.copy()
    points, heights = points[high], np.abs(values[high])
    response, weights = scores.totals(points)
    sheets = 0 if scores.filter.flat else _sheets(scores, points, response, weights)
    errors = _errors(scores, model, points) / (np.abs(response) + 1e-20)
    values[high] *= (1 - sheets) / np.hypot(1, heights * errors)
    return values


def _around(scores: Scores, points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(2, point, offset): responses, and one over their variances."""
    places = points[:, None] + scores.filter.extent * offsets
    return np.reshape(scores.totals(places.reshape(-1, 3)), (2, *places.shape[:2]))


def _sheets(scores: Scores, points: np.ndarray, response: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of each response that a whole plane through its point has.

    A face that is a little off, and that many views see edge-on, raises such a sheet. Noise on top of it would pass
    the threshold far more often than elsewhere.
    """
    shares = (_around(scores, points, WIDE_SHELLS)[0] / response[:, None]).clip(-1, 1)  # a neighbour is no sheet
    chance = RING_NOISE / (np.abs(response) * np.sqrt(weights))
    return (SHEET_GAIN * ((shares @ RINGS.T).max(axis=1) - OWN_RING - chance)).clip(0, 0.9)


def _errors(scores: Scores, model: Model, points: np.ndarray) -> np.ndarray:
    """By how much each response may be off, judged by what is more than noise close to it."""
    kernel, (around, weights) = scores.filter, _around(scores, points, SHELLS)
    beyond_noise = (np.abs(around) - BEYOND_NOISE / np.sqrt(weights)).max(axis=1, initial=0)
    most = np.where(model.buried(points, 6 * kernel.extent), STREAK_ERROR, SURFACE_ERROR)
    return np.minimum(0.4 * beyond_noise, most * kernel.response(kernel.radius) * model.near(points, kernel.width))
