"""What a registered model leaves unexplained in each view."""

from dataclasses import dataclass

import numpy as np

from ctsdk._base.filters import blur
from ctsdk.registration.alignment import paths_of, shading_terms
from ctsdk.registration.level import Level
from ctsdk.registration.registration import Registration
from ctsdk.registration.response import Exposure, unbiased

EDGE_CAUTION = 3.0  # errors at edges run along them, so they add up faster than noise
LEAST_PRIMARY = 0.1  # of a ray's signal; the scatter is not known better than this


@dataclass(frozen=True, eq=False)
class Difference:
    """`excess` is the mm of the main material that each ray met beyond the model's `paths`.

    `weights` are one over its variance, from noise and from the model's errors at edges. `doubt` is the share of
    the second.
    """

    paths: np.ndarray
    excess: np.ndarray
    weights: np.ndarray
    doubt: np.ndarray


def difference(registration: Registration, indices: np.ndarray, level: Level) -> Difference:
    """For the views `indices`, which `level` holds at full resolution."""
    model, curve, noise = registration.model, registration.curve, registration.noise
    paths, offsets = paths_of(level, model, registration.views[indices]), registration.offsets[indices]
    exposure = Exposure(
        level, registration.response, unbiased(curve(paths), level, model.voxel), curve.ceiling, offsets
    )
    (excess, weights, doubt), primaries = (np.empty_like(level.images) for _ in range(3)), exposure.primary
    for view, (image, alive, predicted) in enumerate(zip(level.images, level.alive, exposure.predicted, strict=True)):
        left = (image - predicted - np.float32(offsets[view])) * alive
        # The noise follows from the model where it can, since weights that follow the noise would bias it.
        smooth = blur(left, 1.5)
        darkness = predicted + smooth.clip(0)
        variance, usable = noise(darkness), alive & (darkness < noise.ceiling - 0.2)
        shading = shading_terms(predicted, level, model)
        slopes = [np.gradient(predicted, axis=axis) for axis in (0, 1) if predicted.shape[axis] > 1]
        left -= _explained(left, np.stack([*shading[1:], *slopes]), variance, usable)
        edges = blur(shading[1] ** 2, 0.7)
        at_edges = EDGE_CAUTION * _edge_error(left, edges, variance, usable) * edges
        variance = registration.coarse_noise(darkness) + at_edges
        doubt[view] = at_edges / variance
        # Halfway to the measured value, which keeps large differences in proportion.
        primary = (1 - (1 - primaries[view]) * np.exp(smooth / 2)).clip(LEAST_PRIMARY)
        slope = primary * curve.slope(paths[:, view]).clip(1e-9)
        slope = primary * curve.slope(paths[:1, view] + smooth / (2 * slope)).clip(1e-9)
        excess[view], weights[view] = left / slope, usable * slope**2 / variance
    return Difference(paths, excess, weights, doubt)


def _explained(left: np.ndarray, terms: np.ndarray, variance: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The part of a view's difference that is a change of sharpness or a last small shift."""
    rows, fine = terms.reshape(len(terms), -1), left - blur(left, 3.0)
    sharp = (terms - blur(terms, 3.0)).reshape(len(terms), -1)
    weighted = sharp * (usable / (variance + blur(fine**2, 2.0))).ravel()
    amounts = np.linalg.solve(weighted @ sharp.T + np.eye(len(terms)), weighted @ fine.ravel())
    return (amounts.astype(np.float32) @ rows).reshape(left.shape)


def _edge_error(left: np.ndarray, edges: np.ndarray, variance: np.ndarray, usable: np.ndarray) -> np.float32:
    """The power of a view's errors at edges, over that of the edges."""
    marked = usable & (edges > variance)
    ratios = ((left - blur(left, 1.5))[marked] ** 2 - variance[marked]) / edges[marked]
    return np.float32(np.clip(ratios.clip(max=4).sum() / max(len(ratios), 1), 0.01, 1))
