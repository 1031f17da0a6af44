"""Which grey values are air, and which are material."""

import numpy as np

from ctsdk._base.errors import CtsdkError

FEWEST = 20  # samples that make a class
MOST_INCLUDED = 0.1  # of the material's volume; less of something denser is in it, and not the part itself
VALLEY = 0.7  # the most that the histogram holds halfway between two classes, as a share of the lower peak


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


def iso_value(value: np.ndarray, low: np.ndarray, high: np.ndarray, given: float | None) -> tuple[float, np.ndarray]:
    """A value between air and material, and which samples are not the padding around a round field of view.

    `low` and `high` are the extremes around each sample.
    """
    everything, floor = np.ones(value.shape, bool), value.min() + 1e-5 * np.ptp(value)
    if given is not None:
        if not FEWEST <= (value > given).sum() <= value.size - FEWEST:
            span = f"{value.min():.4g} to {value.max():.4g}"
            raise CtsdkError(f"`iso_value={given:g}` does not part air from material: the volume spans {span}.")
        return given, everything
    # Padding is constant, fills no more than a cube's corners do, and leaves both noisy air and material.
    if 0 < (high <= floor).mean() < 0.5 and (found := _split(value[known := low > floor])) is not None:
        air = known & (high < found)
        if 0.05 < air.sum() / known.sum() < 1 - MOST_INCLUDED / 10 and (high > low)[air].mean() > 0.9:
            return found, known
    if (found := _split(value.ravel())) is None:
        raise CtsdkError(
            "The volume shows no part: it is uniform or only noise, with no two levels for air and material. "
            "Check that the part, and some air around it, lie in the volume."
        )
    return found, everything
