"""What a registered model leaves unexplained in each view."""

from dataclasses import dataclass

import numpy as np

from ctsdk._base.filters import blur
from ctsdk.registration.alignment import paths_of, shading_terms
from ctsdk.registration.level import Level
from ctsdk.registration.registration import Registration

EDGE_CAUTION = 3.0  # errors at edges run along them, so they add up faster than noise


@dataclass(frozen=True, eq=False)
class Difference:
    """`excess` is the mm of the main material that each ray met beyond the model's `paths`.

    `weights` are one over its variance, from noise and from the model's errors at edges.
    """

    paths: np.ndarray
    excess: np.ndarray
    weights: np.ndarray


def difference(registration: Registration, indices: np.ndarray, level: Level) -> Difference:
    """For the views `indices`, which `level` holds at full resolution."""
    model, curve, noise = registration.model, registration.curve, registration.noise
    paths = paths_of(level, model, registration.views[indices])
    excess, weights = np.empty_like(level.images), np.empty_like(level.images)
    for view, (image, alive) in enumerate(zip(level.images, level.alive, strict=True)):
        predicted = curve(paths[:, view])
        left = (image - predicted) * alive
        # The noise follows from the model where it can, since weights that follow the noise would bias it.
        darkness = predicted + blur(left, 1.5).clip(0)
        variance, usable = noise(darkness), alive & (darkness < noise.ceiling - 0.2)
        shading = shading_terms(predicted, level, model)
        slopes = [np.gradient(predicted, axis=axis) for axis in (0, 1) if predicted.shape[axis] > 1]
        left -= _explained(left, np.stack([*shading[1:], *slopes]), variance, usable)
        edges = blur(shading[1] ** 2, 0.7)
        variance += EDGE_CAUTION * _edge_error(left, edges, variance, usable) * edges
        slope = curve.slope(paths[:, view]).clip(1e-9)
        excess[view], weights[view] = left / slope, usable * slope**2 / variance
    return Difference(paths, excess, weights)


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
