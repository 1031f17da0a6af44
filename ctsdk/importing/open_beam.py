"""Standing in for a flat field: the beam's profile and its round field, from the air that the images show.

    profile = (a + b x + c y + d r² + e r⁴) ^ (-3/2)

Without e, that is the cos³ law of a point source, with its heel effect. It is fitted to the upper envelope of the
images, since material only darkens them. Being round, it is known behind the part from the air beside it.
"""

import math

import numpy as np
from scipy import ndimage

DARK = 0.3  # of the air's level: the most that shows outside a round field
EVEN = 0.01  # a profile that varies by less is left out
STEEPEST = 3  # air's brightest over its darkest. More is no vignetting, but an image that is not of counts


def rim(field: np.ndarray) -> np.ndarray:
    """The outermost pixels of a mask. A few rows show a slice, and have no rim above or below."""
    field = ndimage.binary_fill_holes(field)
    return field & ~ndimage.binary_erosion(field, np.ones((3 if len(field) > 8 else 1, 3)))


def beam_profile(samples: np.ndarray, shape: tuple[int, ...], strides: tuple[int, int]) -> np.ndarray:
    """The open beam on a detector of `shape`, over its level at the rim, and NaN outside a round field.

    `samples` are some views' readings above the dark level, at every `strides` pixels.
    """
    profile = np.ones(shape, np.float32)
    if min(samples.shape[1:]) <= 8:
        return profile
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    levels = np.quantile(samples, 0.95, axis=(1, 2), keepdims=True)
    if not (shown := levels.ravel() > 0).any():
        return profile
    ranked = np.sort(ndimage.uniform_filter(samples[shown] / levels[shown], 3, axes=(1, 2)), axis=0)
    bright = ranked[len(ranked) * 3 // 4]
    # From the middle, in half diagonals.
    y, x = (
        (axis - (n - 1) / 2) / math.hypot(*shape) * 2
        for axis, n in zip(np.ogrid[: shape[0], : shape[1]], shape, strict=True)
    )
    few = np.broadcast_arrays(y[:: strides[0]], x[:, :: strides[1]])
    pixel = 2 * max(strides) / math.hypot(*shape)
    if circle := _round_field(ranked[-1], few[0], few[1], pixel):
        profile[np.hypot(y - circle[0], x - circle[1]) > circle[2]] = np.nan
    field = np.isfinite(profile[:: strides[0], :: strides[1]]) & (bright > 0)
    if field.mean() < 0.25:
        return np.ones(shape, np.float32)
    terms = np.stack(np.broadcast_arrays(*_terms(*(axis[field] for axis in few))), axis=1)
    weights, air = _envelope(terms, -1.5 * bright[field] ** (-2 / 3), rim(field)[field])
    depths = -sum(weight * term for weight, term in zip(weights, _terms(y, x), strict=True))
    fitted = np.maximum(depths / 1.5, 1e-3) ** -1.5
    seen, outer = fitted[:: strides[0], :: strides[1]][field], rim(field)[field]
    # A truncated part has an envelope too, but touches it only at the sides, or follows it only roughly.
    grain = np.median(np.abs(bright[:, 3:] - bright[:, :-3])[field[:, 3:]] / bright[:, 3:][field[:, 3:]])
    errors = np.abs(bright[field] / seen - 1)[air]
    is_air = air[outer].mean() > 0.25 and air.mean() > 0.1 and np.median(errors) < grain / 2 + EVEN / 2
    if is_air and 1 + EVEN < seen.max() / seen.min() < STEEPEST:
        profile *= fitted / np.median(seen[outer])
    return profile


def _terms(y: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    squared = x * x + y * y
    return [np.ones(()), x, y, squared, squared**2]


def _envelope(terms: np.ndarray, levels: np.ndarray, outer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of `terms` that follow the upper envelope of `levels`, and which of those lie on it."""
    ridge = np.diag([0, 1e-6, 1e-6, 1e-6, 1e-4])  # the air may be too narrow to tell r⁴ from r²

    def solved(say: np.ndarray) -> np.ndarray:
        weighted = terms.T * (say / say.sum())
        return np.linalg.solve(weighted @ terms + ridge, weighted @ levels)

    # First a high quantile, above all at the rim. Then least squares in what lies within the noise of that.
    base = np.where(outer, 1 / outer.mean(), 1)
    weights = solved(base)
    for _ in range(30):
        rest = levels - terms @ weights
        weights = solved(base * np.where(rest > 0, 1, 0.03) / np.maximum(np.abs(rest), 1e-3))
    for _ in range(8):
        rest = levels - terms @ weights
        noise = 1.4826 * np.median(rest[rest >= 0]) + 1e-4 if (rest >= 0).any() else 1e-4
        air = np.abs(rest) < 2.5 * noise
        weights = solved(air + 1e-12)
    return weights, air


def _round_field(brightest: np.ndarray, y: np.ndarray, x: np.ndarray, pixel: float) -> tuple[float, ...] | None:
    """The centre and radius, within its penumbra, of a circle outside which all four corners are always dark."""
    labels = ndimage.label(brightest < DARK)[0]
    if not (corners := labels[[0, 0, -1, -1], [0, -1, 0, -1]]).all():
        return None
    outside = np.isin(labels, corners)
    # Where a dense part meets the field's edge, the dark goes on inwards, and no air is near.
    border = ndimage.binary_dilation(outside) & ~outside & (ndimage.maximum_filter(brightest, 9) > 1.5 * DARK)
    points, kept = np.column_stack([y[border], x[border]]), np.ones(border.sum(), bool)
    if len(points) < 12:
        return None
    center = np.zeros(2)
    for _ in range(6):
        radii = np.linalg.norm(points - center, axis=1)
        radius = np.quantile(radii, 0.7)
        kept = np.abs(radii - radius) <= max(np.median(np.abs(radii - radius)), 1.5 * pixel)
        center = np.linalg.lstsq(
            np.column_stack([2 * points, np.ones(len(points))])[kept], np.sum(points**2, axis=1)[kept]
        )[0][:2]
    if np.median(np.abs(radii - radius)) > 2 * pixel or np.linalg.norm(center) > 0.25:
        return None
    # The penumbra ends where the air stops growing brighter by more than vignetting would.
    depth = ((radius - np.hypot(y - center[0], x - center[1])) / pixel).astype(int)
    bands = [brightest[depth == step] for step in range(1, 16)]
    levels = np.array([np.quantile(band, 0.75) for band in bands if band.size])
    return (*center, radius - pixel * (2 + np.argmax(np.append(levels[1:] < 1.02 * levels[:-1], True))))
