"""The noise of a scan, measured in its own projections."""

import numpy as np
from scipy.optimize import nnls

GROUPS = 12
STARVED = 0.05  # a variance above which the logarithm is no longer linear in the noise


def fit_noise(values: np.ndarray, counts: np.ndarray, floor: float, counted: bool, lag: int = 2) -> tuple[float, float]:
    """The `constant` and `factor` of a scan's noise, measured in some of its views.

        variance of a line integral = constant + factor / counts

    Args:
        values: (view, row, column) line integrals.
        counts: The photons of each ray, or any multiple of them. 0 marks a dead pixel.
        floor: A variance below which differences do not matter to the fit.
        counted: Whether `counts` are true numbers of photons, so that starved rays can be left out.
        lag: The pixels between those that are compared. At 2 a scintillator's blur hides less of the noise, and at 1
            less of the part's shape is taken for noise.

    Returns:
        The constant and the factor.

    >>> values = np.random.default_rng(0).normal(0, 0.01, (4, 99, 99))
    >>> constant, factor = fit_noise(values, np.ones_like(values), 0, False)
    >>> round((constant + factor) ** 0.5, 3)
    0.01
    """
    if values.shape[1] > values.shape[2]:
        values, counts = values.swapaxes(1, 2), counts.swapaxes(1, 2)
    width = max(values.shape[2] - 2 * lag, 0)
    p, n = ([images[..., shift : shift + width] for shift in range(2 * lag + 1)] for images in (values, counts))
    # Second differences. The middle pixel's neighbours say how many photons to expect.
    beside = n[lag - 1] + n[lag + 1]
    usable = np.minimum.reduce(n) > 0
    if counted:
        usable &= beside > 2 / STARVED
    if usable.sum() < 10 * GROUPS:
        return 0.0, float(counted)
    roughness, expected = np.abs(p[0] - 2 * p[lag] + p[-1])[usable], 2 / beside[usable].astype(float)
    # Groups even in the logarithm, or air would fill nearly all. Their medians ignore the part's edges.
    logs = np.log(expected)
    low, high = np.quantile(logs, [0.01, 0.99])
    group = np.digitize(logs, np.linspace(low, high, GROUPS + 1)[1:-1])
    members = [group == index for index in np.flatnonzero(np.bincount(group) >= 10)]
    measured = np.array([(1.4826 * np.median(roughness[member])) ** 2 / 6 for member in members], float)
    predicted = np.array([(1, np.median(expected[member])) for member in members])
    say = np.sqrt([member.sum() for member in members]).clip(0, 30) / (measured + floor)
    constant, factor = nnls(predicted * say[:, None], measured * say)[0]
    return float(constant), float(factor)
