"""Views from nearer than the far end of a scanner's range of source distances."""

import numpy as np

from ctsdk._base.filters import blur_volume
from ctsdk.data.part import Part
from ctsdk.geometry.sphere import perpendiculars, unit
from ctsdk.geometry.trajectory import Trajectory

CELLS_ACROSS, MOST_POINTS = 48, 600
GRAZING = 0.3  # the cosine between a ray and a surface's normal, below which the surface casts an edge
LEAST_EDGES = 0.15  # of those that a view could show; `inspect` registers the model by them


def moved_in(poses: Trajectory, center: np.ndarray, distances: np.ndarray, aim: np.ndarray) -> Trajectory:
    """Each source at its distance from `center`, and its detector as far from it as before, straight behind `aim`."""
    source = center + distances[:, None] * poses.directions(center)
    outward = unit(source - aim)
    span, pitch = (np.linalg.norm(each, axis=1, keepdims=True) for each in (poses.source - poses.detector, poses.u))
    across, upward = perpendiculars(outward)
    return Trajectory(
        np.hstack([source, source - span * outward, pitch * across, pitch * upward]), poses.detector_shape
    )


class Edges:
    """Points on a part's surface, by which to tell whether a view shows enough of it."""

    def __init__(self, part: Part) -> None:
        cells = part.coarsened(part.grid.extent.max() / CELLS_ACROSS)
        filled = blur_volume(np.pad(cells.fractions.sum(axis=0), 2), 0.7)
        slopes = np.stack(np.gradient(filled, *cells.grid.voxel_size)[::-1], axis=-1).reshape(-1, 3)
        steepness = np.linalg.norm(slopes, axis=1).astype(float)
        chosen = np.random.default_rng(0).choice(len(slopes), MOST_POINTS, p=steepness / steepness.sum())
        self._points = cells.grid.point(np.column_stack(np.unravel_index(chosen, filled.shape)) - 2)
        self._normals, self._outline = unit(slopes[chosen]), cells.outline

    def suffice(self, views: Trajectory) -> np.ndarray:
        """Whether each view has the part in front of its source, and enough of its edges on the detector."""
        pixels = views.project(self._points)[0]
        seen = ((pixels >= 0) & (pixels <= np.array(views.detector_shape) - 1)).all(axis=2)
        grazed = np.abs((unit(self._points - views.source[:, None]) * self._normals).sum(axis=2)) < GRAZING
        ahead = (views.project(self._outline)[1] > 0).all(axis=1)
        return ahead & ((seen & grazed).sum(axis=1) >= LEAST_EDGES * grazed.sum(axis=1).clip(1))
