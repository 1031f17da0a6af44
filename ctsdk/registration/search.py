"""Finding the part when its mounting is not known: try rotations, and refine the most promising."""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from ctsdk._base.filters import blur
from ctsdk.geometry.motion import seen_from, similarity
from ctsdk.geometry.trajectory import Trajectory, meeting_point
from ctsdk.registration.alignment import Fit, align, first_fit, prediction
from ctsdk.registration.level import Level, bands
from ctsdk.registration.model import Model
from ctsdk.registration.placement import Placement

ROTATIONS, SPINS = 3000, 120
RATED_VIEWS, REFINED_VIEWS = 5, 8
BATCH_PIXELS = 2**21
TIE = 0.03  # in cost: such poses differ by a symmetry of the part, and the one nearest to the nominal wins

Stage = tuple[Level, Model]


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices."""
    return np.unique(np.arange(most) * count // most)


def _towards(views: Trajectory, pixels: np.ndarray, default: np.ndarray) -> np.ndarray:
    """The point that lands on one of `pixels` in each view."""
    rays = np.einsum("vij,vj->vi", views.frames, np.column_stack([pixels, np.ones(len(views))]))
    return meeting_point(views.source, rays, default)


def _centroid(data: np.ndarray) -> np.ndarray:
    data = data.clip(0) + 1e-9
    return np.array([np.average(index, weights=data) for index in np.indices(data.shape)])


def all_rotations(count: int) -> np.ndarray:
    """Evenly spread rotation vectors: a super-Fibonacci spiral (Alexa 2022)."""
    index = np.arange(count) + 0.5
    first, second = (np.exp(2j * np.pi * index / ratio) for ratio in (2**0.5, 1.533751168755204))
    first, second = first * np.sqrt(index / count), second * np.sqrt(1 - index / count)
    return Rotation.from_quat(np.column_stack([first.real, first.imag, second.real, second.imag])).as_rotvec()


def anywhere(stage: Stage, axis: np.ndarray | None) -> np.ndarray:
    """Poses in all orientations, or in all about `axis`, with the part where the scan has its weight."""
    level, model = stage
    middle = model.grid.point(_centroid(model.solid))
    shift = _towards(level.views, np.array([_centroid(image) for image in level.images]), middle) - middle
    if axis is None:
        return similarity(middle, shift, np.vstack([np.zeros(3), all_rotations(ROTATIONS)]))
    return similarity(middle, shift - axis * (shift @ axis), np.outer(np.arange(SPINS) * 2 * np.pi / SPINS, axis))


def lookalikes(model: Model, matrix: np.ndarray) -> np.ndarray:
    """Poses that a nearly symmetric part may be taken for: spun about a principal axis, and also turned over."""
    points = model.grid.point(np.argwhere(model.solid > 0.5 * model.solid.max()))
    moments, axes = np.linalg.eigh(np.cov(points.T, bias=True))
    axis, other = (axes[:, 0], axes[:, 2]) if moments[1] ** 2 > moments[0] * moments[2] else (axes[:, 2], axes[:, 0])
    spins = similarity(points.mean(axis=0), turn=np.outer(np.arange(SPINS) * 2 * np.pi / SPINS, axis))
    return matrix @ np.concatenate([spins, spins @ similarity(points.mean(axis=0), turn=np.pi * other)])


def _outlines(images: np.ndarray) -> np.ndarray:
    """The spectra of edges, all of about one strength, so that a dense fixture does not outweigh the part."""
    fine = bands(images)[0]
    fine /= np.sqrt(blur(fine**2, 2.0) + np.mean(fine**2, axis=(-2, -1), keepdims=True) + 1e-20)
    return fft.rfft2(fine / (np.linalg.norm(fine, axis=(-2, -1), keepdims=True) + 1e-20))


def promising(stage: Stage, matrices: np.ndarray, count: int, apart: float) -> list[np.ndarray]:
    """The poses whose images are most like the scan's at any shift, `apart` degrees from each other, and so shifted."""
    level, model = stage[0][evenly(len(stage[0].views), RATED_VIEWS)], stage[1]
    wanted, (views, *shape) = _outlines(level.images), level.images.shape
    likeness, peaks = [], []
    for batch in np.array_split(matrices, 1 + len(matrices) * level.images.size // BATCH_PIXELS):
        paths = level.project(model.channels[0], model.grid, seen_from(level.views, batch[:, None]))
        overlap = fft.irfft2(wanted * _outlines(paths.reshape(-1, views, *shape)).conj(), shape)
        overlap = fft.fftshift(overlap, (-2, -1)).reshape(len(batch), views, -1)
        likeness.append(overlap.max(axis=2).sum(axis=1))
        peaks.append(overlap.argmax(axis=2))
    shifts = np.stack(np.unravel_index(np.concatenate(peaks), shape), axis=-1) - np.array(shape) // 2
    turns, scores = Rotation.from_matrix(matrices[:, :3, :3]).as_quat(), np.concatenate(likeness)
    found: list[np.ndarray] = []
    while len(found) < count and np.isfinite(scores.max()):
        best = scores.argmax()
        scores[np.abs(turns @ turns[best]) > np.cos(np.radians(apart / 2))] = -np.inf
        middle = matrices[best, :3] @ (*model.center, 1)
        pixels = level.views.project(middle)[0][:, 0] + shifts[best]
        # One view may have locked on to something else, so the point is also tried without each.
        subsets = [np.arange(views) != left for left in range(views if views > 3 else 0)] + [np.ones(views, bool)]
        points = np.array([_towards(level.views[kept], pixels[kept], middle) for kept in subsets])
        misses = np.linalg.norm(level.views.project(points)[0] - pixels[:, None], axis=2).clip(max=2).sum(axis=0)
        found.append(similarity(middle, points[np.nan_to_num(misses, nan=np.inf).argmin()] - middle) @ matrices[best])
    return found


def best_of(stages: list[Stage], start: Placement, matrices: list[np.ndarray], free: np.ndarray, ceiling: float) -> Fit:
    """Refine each pose on a few views, keeping a quarter of them from one stage to the next."""
    for whole, model in stages:
        level, rated = whole[evenly(len(whole.views), REFINED_VIEWS)], []
        for matrix in matrices:
            placement = replace(start, matrix=matrix, corrections=np.zeros((len(level.views), 4)))
            fit = align(level, model, first_fit(level, model, placement, ceiling), free, 6)
            rated.append((level.cost(prediction(level, model, fit)), fit))
        lowest = min(cost for cost, _ in rated)
        rated.sort(key=lambda pair: (max(pair[0], lowest + TIE), np.linalg.norm(pair[1].placement.turn)))
        matrices = [fit.placement.matrix for _, fit in rated[: max(4, len(rated) // 4)]]
    return Fit(replace(start, matrix=matrices[0]), rated[0][1].curve)
