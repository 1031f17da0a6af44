"""Which grey values are air, and which are material."""

from typing import NamedTuple

import numpy as np

from ctsdk._base.errors import CtsdkError

FEWEST = 20  # samples that make a class
MOST_INCLUDED = 0.1  # of the material's volume; less of something denser is in it, and not the part itself
VALLEY = 0.7  # the most that the histogram holds halfway between two classes, as a share of the lower peak


class Samples(NamedTuple):
    """Of some voxels: the smoothed `value`, the `low`est and `high`est such nearby, and its `slope`.

    `raw` is the value before smoothing, and `beside` the least of its six neighbours.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    slope: np.ndarray
    raw: np.ndarray
    beside: np.ndarray


def _otsu(values: np.ndarray) -> float | None:
    from skimage.filters import threshold_otsu

    if len(values) < 2 * FEWEST or np.ptp(values) <= 1e-4 * np.abs(values).max():
        return None
    return float(threshold_otsu(values.astype(float)))


def _valley(values: np.ndarray, threshold: float | None) -> float | None:
    """The value halfway between the classes on either side of `threshold`, if they are two peaks."""
    if threshold is None or not FEWEST <= (values > threshold).sum() <= len(values) - FEWEST:
        return None
    low, high = np.median(values[values <= threshold]), np.median(values[values > threshold])
    dark, between, bright = ((np.abs(values - at) < (high - low) / 8).sum() for at in (low, (low + high) / 2, high))
    return float(low + high) / 2 if between + 3 * np.sqrt(between + 1) < VALLEY * min(dark, bright) else None


def _split(values: np.ndarray) -> float | None:
    if (threshold := _otsu(values)) is None:
        return None
    below = values[values <= threshold]
    upper, lower = _valley(values, threshold), _valley(below, _otsu(below))
    if lower is not None and (upper is None or len(values) - len(below) < MOST_INCLUDED * (below > lower).sum()):
        return lower
    # Otsu's threshold splits the noise of the air if the part is small.
    while upper is None and threshold is not None:
        upper = _valley(values, threshold := _otsu(values[values > threshold]))
    return upper


def _unpadded(samples: Samples) -> np.ndarray:
    """Those away from the constant with which the corners beyond a round field of view are often filled.

    Unlike air, it ends without any blur, and noise begins at once.
    """
    value, low, high, _, raw, beside = samples
    floor = float(raw.min())
    near = floor + 1e-4 * (value.max() - floor)
    rim, known = (beside == floor) & (raw > floor), low > near
    if 0 < (raw == floor).mean() < 0.5 and rim.sum() >= FEWEST and (high <= near).any() and known.any():
        is_sharp = np.median((raw - floor)[rim] / (high - floor)[rim].clip(1e-30)) > 0.75
        if is_sharp and np.median(np.abs(raw - value)[known] / (value - floor)[known]) > 1e-3:
            return low - floor > 0.5 * np.median(raw[rim] - floor)
    return np.ones(value.shape, bool)


def iso_value(samples: Samples, given: float | None) -> tuple[float, np.ndarray]:
    """A value between air and material, and which samples are no padding."""
    value, known = samples.value, _unpadded(samples)
    if given is not None:
        if not FEWEST <= (value[known] > given).sum() <= known.sum() - FEWEST:
            span = f"{value.min():.4g} to {value.max():.4g}"
            raise CtsdkError(f"`iso_value={given:g}` does not part air from material: the volume spans {span}.")
        return given, known
    if (found := _split(value[known])) is not None:
        # Smoothing changes single bright voxels altogether, and material hardly.
        change = np.median(np.abs(samples.raw - value)[value > found])
        if change < found - np.median(value[known & (value <= found)]):
            return found, known
    raise CtsdkError(
        "The volume shows no part: it is uniform or only noise, with no two levels for air and material. "
        "Check that the part, and some air around it, lie in the volume."
    )
