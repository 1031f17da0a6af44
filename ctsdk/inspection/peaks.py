"""The points at which a filter's score is highest."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctsdk.backend import Backend
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import fibonacci_sphere
from ctsdk.inspection.scores import Filter, Scores
from ctsdk.inspection.territory import Territory
from ctsdk.prior.model import Model

NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3)))
LOBES = 3.5  # in widths: this near to a higher peak, one may be its side lobe
MOST, FEWEST = 1000, 20  # peaks inside the material that are followed up, per filter and region
MOST_AT_SURFACE = 10
SHELLS = np.vstack([radius * fibonacci_sphere(80) for radius in (LOBES, 5)])
BEYOND_NOISE = 3.3  # standard deviations; noise alone seldom gets further in the shells
# At most, deep inside and near a surface, of the response to a pore of the filter's size. Such a pore thus stands out.
STREAK_ERROR, SURFACE_ERROR = 0.035, 0.1


@dataclass(frozen=True, eq=False)
class Peak:
    point: np.ndarray
    score: float
    filter: Filter
    buried: bool


def cover(model: Model, radius: float, pixel: float) -> float:
    """How deep the centre of a ball must lie for it to be told from a change of the surface."""
    return max(0.75 * radius, model.fuzz * model.voxel, 1.5 * pixel)


def attenuation_near(model: Model, points: np.ndarray, reach: float) -> np.ndarray:
    """The model's at the points or, at a surface, in the material next to them."""
    return model.at(points[:, None] + reach * NEIGHBOURS).max(axis=1, initial=0.01)


def find_peaks(scores: Scores, territory: Territory, backend: Backend, least: float, pixel: float) -> list[Peak]:
    """The peaks that may reach the score `least`, and the highest few in any case. `pixel` is the finest, in mm."""
    kernel, model = scores.filter, territory.model
    found: list[Peak] = []
    for box in territory.boxes(kernel.radius + LOBES * kernel.width):
        grid = Grid.around(box, kernel.size)
        heights = np.abs(scores.map(grid, backend, model.faintest))
        voxels = _summits(heights, min(0.6 * least, np.sqrt(2 * np.log(heights.size + 1)) - 2.2))
        points = grid.point(voxels)
        wanted = territory.holds(points, kernel.radius) & (model.at(points) > 0.005)
        voxels = _dominant(heights, voxels[wanted][: 4 * MOST], round(LOBES * kernel.width / kernel.size))
        points, high = grid.point(voxels), heights[*voxels.T] > 0.7 * least
        buried = territory.buried(points, cover(model, 0.7 * kernel.radius, pixel) * 0.8)
        inner = buried & (np.cumsum(buried) <= np.where(high, MOST, FEWEST))
        kept = inner | (~buried & high & (np.cumsum(~buried) <= MOST_AT_SURFACE))
        points, values = climb(scores, model, points[kept])
        found += map(Peak, points, values.tolist(), [kernel] * len(points), buried[kept].tolist())
    return found


def _summits(heights: np.ndarray, lowest: float) -> np.ndarray:
    """(n, 3) voxels above `lowest` and their neighbours, the highest first."""
    voxels = np.column_stack(np.unravel_index(np.flatnonzero(heights > lowest), heights.shape))
    for step in NEIGHBOURS[np.abs(NEIGHBOURS).sum(axis=1).argsort()][1:]:
        voxels = voxels[heights[*voxels.T] >= heights[*(voxels + step).clip(0, np.array(heights.shape) - 1).T]]
    return voxels[np.argsort(-heights[*voxels.T])]


def _dominant(heights: np.ndarray, voxels: np.ndarray, reach: int) -> np.ndarray:
    sides = np.minimum(2 * reach + 1, heights.shape)
    around = sliding_window_view(heights, sides.tolist())[*(voxels - reach).clip(0, heights.shape - sides).T]
    return voxels[heights[*voxels.T] >= around.max(axis=(1, 2, 3), initial=0)]


def climb(scores: Scores, model: Model, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest points between the voxels near `points`, with their scores."""
    attenuation = np.repeat(attenuation_near(model, points, scores.filter.width), len(NEIGHBOURS))
    for step in (0.5, 0.2):
        tried = points[:, None] + step * scores.filter.size * NEIGHBOURS
        values = scores.at(tried.reshape(-1, 3), attenuation).reshape(tried.shape[:2])
        best = np.arange(len(points)), np.abs(values).argmax(axis=1)
        points = tried[best]
    return points, _discounted(scores, model, points, values[best])


def _discounted(scores: Scores, model: Model, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The model's errors can agree between views, as a defect does. But they also show in a shell around the peak."""
    kernel, values = scores.filter, values.copy()
    high = np.abs(values) > BEYOND_NOISE
    around, weights = scores.totals((points[high, None] + kernel.width * SHELLS).reshape(-1, 3))
    beyond_noise = (np.abs(around) - BEYOND_NOISE / np.sqrt(weights)).reshape(-1, len(SHELLS)).max(axis=1, initial=0)
    most = np.where(model.buried(points[high], 6 * kernel.width), STREAK_ERROR, SURFACE_ERROR)
    most *= kernel.response(kernel.radius) * attenuation_near(model, points[high], kernel.width)
    ratios = np.minimum(0.4 * beyond_noise, most) / (np.abs(scores.totals(points[high])[0]) + 1e-20)
    values[high] /= np.hypot(1, values[high] * ratios)
    return values
