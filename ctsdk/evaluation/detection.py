"""The statistics of detection: hit/miss analysis, and the bound on a rate of false calls.

The probability of detecting a defect of size a is logistic in ln a, as in MIL-HDBK-1823A:

    logit POD(a) = slope (ln a - ln a50)
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize
from scipy.special import betaincinv, expit, log_expit, logit, ndtri

CONFIDENCE = 0.95
# The log likelihood falls by this at a one-sided bound: half the 90% point of χ² with one degree of freedom.
DROP = float(ndtri(CONFIDENCE)) ** 2 / 2
FURTHEST = math.log(100)  # a size this far beyond the largest one tried is no answer


@dataclass(frozen=True, eq=False)
class Curve:
    """The maximum-likelihood curve through `hits` at the log sizes `logs`. `middle` is ln a50."""

    logs: np.ndarray
    hits: np.ndarray
    middle: float
    slope: float

    def probability(self, sizes: ArrayLike) -> np.ndarray:
        return expit(self.slope * (np.log(sizes) - self.middle))

    def size(self, probability: float) -> float | None:
        """The size that is found with this probability, or None if that lies far from all that were tried."""
        log = self.middle + float(logit(probability)) / self.slope
        return math.exp(log) if self.logs.min() - FURTHEST < log < self.logs.max() + FURTHEST else None

    def bound(self, probability: float) -> float | None:
        """The upper 95% bound on `size`: the largest that a likelihood-ratio test does not reject, if any is."""
        if (size := self.size(probability)) is None:
            return None
        least = _likelihood(self.slope * (self.logs - self.middle), self.hits) - DROP
        far = float(self.logs.max()) + FURTHEST
        if self._profile(far, probability) >= least:
            return None
        return math.exp(brentq(lambda log: self._profile(log, probability) - least, math.log(size), far))

    def _profile(self, log: float, probability: float) -> float:
        """The greatest log likelihood of the rising curves that reach `probability` at this log size."""
        offsets, level = self.logs - log, logit(probability)

        def derivative(slope: float) -> float:
            return float(offsets @ (self.hits - expit(level + slope * offsets)))

        high = self.slope
        while derivative(high) > 0:  # it ends, since hits and misses overlap
            high *= 2
        return _likelihood(level + offsets * (brentq(derivative, 0, high) if derivative(0) > 0 else 0), self.hits)


@dataclass(frozen=True)
class Analysis:
    """A size is None where the data do not give it, and then the `note` says why."""

    a50: float | None = None
    a90: float | None = None
    a90_95: float | None = None
    note: str = ""
    curve: Curve | None = None


def hit_miss(sizes: ArrayLike, found: ArrayLike) -> Analysis:
    """Fit the probability of detection to pores of `sizes` mm, each of which was `found` or not.

    >>> fit = hit_miss([1, 1, 1, 1, 4, 4, 4, 4], [0, 0, 0, 1, 0, 1, 1, 1])
    >>> round(fit.a50, 2), round(fit.a90, 2)
    (2.0, 8.0)
    >>> hit_miss([1, 2, 3, 4], [0, 0, 1, 1]).note
    'Hits and misses are separated: ...'
    """
    sizes, hits = np.asarray(sizes, float), np.asarray(found, bool)
    if hits.all():
        return Analysis(note=f"Every pore was found, from {sizes.min():.3g} mm, so no curve fits. Try smaller `sizes`.")
    if not hits.any():
        return Analysis(note=f"No pore was found, up to {sizes.max():.3g} mm, so no curve fits. Try larger `sizes`.")
    logs = np.log(sizes)
    # The fitted slope has the sign of this difference.
    if logs[hits].mean() - logs[~hits].mean() < 1e-9:
        return Analysis(note="Larger pores were found no more often than smaller ones. Try a wider range of `sizes`.")
    if (missed := sizes[~hits].max()) <= (hit := sizes[hits].min()):
        return Analysis(
            note=f"Hits and misses are separated: the largest miss is {missed:.3g} mm and the smallest hit {hit:.3g} "
            "mm, so no curve fits. Try `sizes` close around those, or more `scans`."
        )
    curve = _fitted(logs, hits)
    bound, note = curve.bound(0.9), ""
    if bound is None:
        note = "The data cannot bound a90. Try larger `sizes`, or more `scans`."
    elif bound > sizes.max():
        note = f"a90/95 is extrapolated beyond the largest pore, of {sizes.max():.3g} mm. Try larger `sizes`."
    return Analysis(curve.size(0.5), curve.size(0.9), bound, note, curve)


def _likelihood(logits: np.ndarray, hits: np.ndarray) -> float:
    return float(log_expit(np.where(hits, logits, -logits)).sum())


def _fitted(logs: np.ndarray, hits: np.ndarray) -> Curve:
    terms = np.column_stack([np.ones(len(logs)), (logs - logs.mean()) / logs.std()])
    level, slope = minimize(
        lambda weights: -_likelihood(terms @ weights, hits),
        np.zeros(2),
        method="trust-exact",
        jac=lambda weights: terms.T @ (expit(terms @ weights) - hits),
        hess=lambda weights: terms.T * (expit(terms @ weights) * expit(-terms @ weights)) @ terms,
        options={"gtol": 1e-10, "maxiter": 1000},
    ).x
    return Curve(logs, hits, float(logs.mean() - level / slope * logs.std()), float(slope / logs.std()))


def rate_bound(events: int, trials: int) -> float:
    """Clopper and Pearson's upper 95% bound on a chance.

    >>> round(rate_bound(0, 59), 3)
    0.05
    """
    return float(betaincinv(events + 1, trials - events, CONFIDENCE)) if events < trials else 1.0
