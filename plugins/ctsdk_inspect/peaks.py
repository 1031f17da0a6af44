"""The points at which a filter's score is highest."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctsdk import Backend, BallFilter, Grid, Model, SearchRegion
from ctsdk_inspect.clutter import discounted
from ctsdk_inspect.scores import Scores

NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3)))
LOBES = 3.5  # in widths: this near to a higher peak, one may be its side lobe
MOST, FEWEST = 1000, 20  # peaks inside the material that are followed up, per filter and region
MOST_AT_SURFACE = 10


@dataclass(frozen=True, eq=False)
class Peak:
    point: np.ndarray
    score: float
    filter: BallFilter
    buried: bool


def find_peaks(scores: Scores, region: SearchRegion, backend: Backend, least: float, pixel: float) -> list[Peak]:
    """The peaks that may reach the score `least`, and the highest few in any case. `pixel` is the finest, in mm."""
    kernel, model = scores.filter, region.model
    found: list[Peak] = []
    for box in region.boxes(kernel.radius + LOBES * kernel.extent):
        grid = Grid.around(box, kernel.size)
        heights = np.abs(scores.map(grid, backend, model.faintest))
        voxels = _summits(heights, min(0.6 * least, np.sqrt(2 * np.log(heights.size + 1)) - 2.2))
        points = grid.point(voxels)
        wanted = region.holds(points, kernel.radius) & (model.at(points) > 0.005)
        voxels = _dominant(heights, voxels[wanted][: 4 * MOST], round(LOBES * kernel.extent / kernel.size))
        points, high = grid.point(voxels), heights[*voxels.T] > 0.7 * least
        buried = region.buried(points, model.cover(0.7 * kernel.radius, pixel) * 0.8)
        inner = buried & (np.cumsum(buried) <= np.where(high, MOST, FEWEST))
        kept = inner | (~buried & high & (np.cumsum(~buried) <= MOST_AT_SURFACE))
        points, values = climb(scores, model, points[kept])
        buried = buried[kept]
        kept = np.abs(values) >= least
        kept[np.argsort(np.where(buried & region.holds(points, pixel), values, 0))[:FEWEST]] = True
        values = discounted(scores, model, points[kept], values[kept])
        found += map(Peak, points[kept], values.tolist(), [kernel] * len(values), buried[kept].tolist(), strict=True)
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
    attenuation = np.repeat(model.near(points, scores.filter.width), len(NEIGHBOURS))
    for step in (0.5, 0.2):
        tried = points[:, None] + step * scores.filter.size * NEIGHBOURS * (1, 1, not scores.filter.flat)
        values = scores.at(tried.reshape(-1, 3), attenuation).reshape(tried.shape[:2])
        best = np.arange(len(points)), np.abs(values).argmax(axis=1)
        points = tried[best]
    return points, values[best]
