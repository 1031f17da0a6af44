"""Finding the axis: the line about which pairs of images mirror each other.

    (column, roll) = argmin Σ rho(∇a(x) - mirrored ∇b(x))

Gradients leave out the flux and the beam's profile. The robust loss rho leaves out what a cone makes differ.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ctsdk.importing.survey import FEWEST_PIXELS, Pairs, Survey, gradients, sampled

COARSE_COLUMNS = 128
MOST_ROLL = 6  # degrees
LEAST_OVERLAP = 0.05  # of the width, between the axis and the nearer edge
LEAST_AGREEMENT = 0.6  # the correlation of mirrored gradients below which there is no axis
GRAIN = 3  # columns over which blurred gradients are alike
BLUR, POINTS, PAIRS = 1.5, 12_000, 16

Start = tuple[float, float]  # column and roll


@dataclass(frozen=True)
class Axis:
    """It lands on `column`, with the detector rolled by `roll` degrees and moved if `slide`, or else the axis is.

    An error is half the change that would explain what is left of the pairs' difference, times the survey's `doubt`.
    That allows for a cone and for few views, and not only for noise.
    `coupling` is the change of the best column with the roll.
    """

    column: float
    roll: float
    slide: bool
    column_error: float
    roll_error: float
    coupling: float
    error_at_roll: float

    def at_roll(self, roll: float) -> Axis:
        column = self.column + self.coupling * (roll - self.roll)
        return replace(self, column=column, roll=roll, column_error=self.error_at_roll)


def rough_axis(survey: Survey, slopes: Pairs) -> Start | None:
    """The best of all columns and rolls, from the `slopes` along the rows of a coarse survey's pairs."""
    (a, b), (has_a, has_b) = np.nan_to_num(slopes), np.isfinite(slopes).astype(np.float32)
    _, rows, width = a.shape
    # Columns i and j mirror each other about (i + j) / 2.
    sums = (np.arange(rows)[:, None, None] * 2 * width + np.add.outer(np.arange(width), np.arange(width))).ravel()

    def by_axis(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        products = np.ascontiguousarray(left.transpose(1, 2, 0)) @ np.ascontiguousarray(right.transpose(1, 0, 2))
        return np.bincount(sums, products.ravel(), rows * 2 * width).reshape(rows, -1)

    shared, energy = -2 * by_axis(a, b), by_axis(a * a, has_b) + by_axis(has_a, b * b)
    heights = (np.arange(rows) - (rows - 1) / 2) * survey.block[0] / survey.block[1]
    leans = np.zeros(1) if rows == 1 else np.arange(-(most := math.radians(MOST_ROLL) * heights[-1] * 2 // 1), most + 1)
    leans = leans / (2 * max(heights[-1], 1)) + math.tan(math.radians(survey.orbit.roll(survey.view)))
    trials = np.arange(round(2 * width * LEAST_OVERLAP), round(2 * width * (1 - LEAST_OVERLAP)) - 1)
    places = (trials + np.rint(2 * leans[:, None, None] * heights[:, None]).astype(int)).clip(0, 2 * width - 1)
    shared, energy = (values[np.arange(rows)[:, None], places].sum(axis=1) for values in (shared, energy))
    if not energy.max() > 0:
        return None
    agreement = shared / (energy + 1e-3 * energy.max())
    # A few stripes of the detector can agree by chance, so the overlap counts too: this is Fisher's z.
    independent = np.minimum(trials, 2 * width - 2 - trials) / 2 / GRAIN
    sureness = np.arctanh(agreement.clip(-0.9, 0.995)) * np.sqrt(independent)
    worth = sureness * (1 + 0.1 * agreement - 0.1 * np.abs(leans - np.median(leans))[:, None])  # a ball fits any roll
    lean, trial = np.unravel_index(worth.argmax(), worth.shape)
    if agreement[lean, trial] < LEAST_AGREEMENT or sureness[lean, trial] < 3:
        return None
    level = survey.view.binned(*survey.block).project(survey.orbit.center)[0][0, 0, 0]  # the sources' row
    column = trials[trial] / 2 + leans[lean] * (level - (rows - 1) / 2) * survey.block[0] / survey.block[1]
    return (column + 0.5) * survey.block[1] - 0.5, math.degrees(math.atan(leans[lean]))


class _Fit:
    """Gauss-Newton steps on the steepest points of `pairs`. Its two unknowns are in pixels: the roll's at the top."""

    def __init__(self, survey: Survey, pairs: Pairs, start: Start) -> None:
        self._survey, self._lever = survey, math.radians(survey.view.detector_shape[0] / 2)
        first = gradients(pairs[0], (BLUR, BLUR))
        self._second = first if pairs[1] is pairs[0] else gradients(pairs[1], (BLUR, BLUR))
        self.free = 2 if first.shape[1] >= FEWEST_PIXELS else 1
        self._exact = survey.whole_turn  # or else level edges differ between opposite views, and must not count
        steepness = np.nan_to_num(np.abs(first if self._exact else first.real))
        rows, columns = survey.orbit.mirrored(survey.placed(*start), *np.indices(first.shape[1:]))
        rows, columns = np.rint([rows, columns]).astype(int)
        steepness *= np.isfinite(self._second[:, rows.clip(0, first.shape[1] - 1), columns.clip(0, first.shape[2] - 1)])
        count = min(POINTS, max(int(np.count_nonzero(steepness)) // 3, 1))
        self._points = np.unravel_index(np.argpartition(-steepness, count - 1, axis=None)[:count], first.shape)
        self._first = first[self._points]

    def residuals(self, place: np.ndarray, slide: bool) -> np.ndarray:
        pair, *pixels = self._points
        twins = self._survey.orbit.mirrored(self._survey.placed(place[0], place[1], slide), *pixels)
        mirrored = -sampled(self._second, pair, *twins).conj() * np.exp(-2j * math.radians(place[1]))
        return self._first - mirrored if self._exact else (self._first - mirrored).real

    def variances(self, residuals: np.ndarray) -> np.ndarray:
        """Noise, and an error of interpolation that grows with the gradient."""
        return np.nanmedian(np.abs(residuals) ** 2) * 4 + np.abs(0.2 * self._first) ** 2 + 1e-20

    def solved(self, start: Start, slide: bool) -> tuple[np.ndarray, np.ndarray] | None:
        """The column and roll, and their normal matrix over the residuals' sum of squares."""
        place, pixel = np.array(start), self._survey.block[1] * np.array([1, 1 / self._lever])
        for _ in range(20):
            residuals = self.residuals(place, slide)
            nudges = np.diag(pixel / 4)[: self.free]
            slopes = np.array([self.residuals(place + d, slide) - self.residuals(place - d, slide) for d in nudges]) * 2
            if (known := np.isfinite(residuals + slopes.sum(axis=0))).sum() < 4:
                return None
            weights = 1 / (self.variances(residuals) + np.abs(residuals) ** 2)[known]
            weighted = slopes[:, known].conj() * weights
            normal, pulls = (weighted @ slopes[:, known].T).real, (weighted * residuals[known]).real
            normal += (1e-4 * normal.trace() + 1e-20) * np.eye(self.free)
            step = np.linalg.solve(normal, -pulls.sum(axis=1)).clip(-1, 1)
            place[: self.free] += step * pixel[: self.free]
            if np.abs(step).max() < 0.003:
                break
        # Noise has slopes too, which tell nothing. Those of the part are the ones that make a shift fit worse.
        here, *beside = (np.abs(self.residuals(place + side * nudges[0], slide)) ** 2 for side in (0, -4, 4))
        scales = self.variances(residuals)
        rise, expected = (sum(beside) / 2 - here) / scales, np.abs(slopes[0]) ** 2 / scales
        normal *= np.clip(np.nansum(rise) / (np.nansum(expected) + 1e-20), 1e-3, 1)
        left = np.sum(weights * np.abs(residuals[known]) ** 2) + 1e-12
        return place, normal / np.outer(pixel[: self.free], pixel[: self.free]) / left


def fitted_axis(survey: Survey, start: Start, slide: bool) -> Axis | None:
    """From a rough `start`. `slide` is the cause of an offset to assume, unless the other fits clearly better."""

    def fit_of(level: Survey) -> _Fit:
        return _Fit(level, (level.mean[None],) * 2 if level.whole_turn else level.opposites(PAIRS), start)

    factor = math.ceil(survey.images.shape[2] / COARSE_COLUMNS)
    for level in [survey.binned(factor, factor)] * (factor > 1) + [survey]:
        if (result := (fit := fit_of(level)).solved(start, slide)) is None:
            return None
        start = tuple(result[0])
    assert result is not None
    # A slid detector still faces the axis squarely, while a moved axis meets it at a slant.
    if abs(start[0] - survey.orbit.columns(survey.view)[0]) > 1 and (other := fit.solved(start, not slide)):
        own, rival = (np.abs(fit.residuals(*trial)) for trial in ((result[0], slide), (other[0], not slide)))
        variances = fit.variances(own)
        matters = abs(other[0][0] - start[0]) > 0.1
        if matters and np.nanmean(np.log1p(rival**2 / variances)) < 0.8 * np.nanmean(np.log1p(own**2 / variances)):
            result, slide, start = other, not slide, tuple(other[0])

    normal = result[1] * (2 / survey.doubt) ** 2
    errors, at_roll = np.append(np.sqrt(np.diag(np.linalg.inv(normal))), np.inf)[:2], normal[0, 0] ** -0.5
    coupling = -normal[0, 1] / normal[0, 0] if fit.free == 2 else 0.0
    return Axis(float(start[0]), float(start[1]), slide, *map(float, (*errors, coupling, at_roll)))
