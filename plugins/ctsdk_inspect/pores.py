"""The search for compact defects: follow up the highest peaks of the score, subtract each ball, and look again."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ctsdk import Ball, BallFilter, Defect, Deviation, Examination, Grid, SearchRegion, Volume, track
from ctsdk_inspect.clutter import discounted
from ctsdk_inspect.indications import FAINTEST_INCLUSION
from ctsdk_inspect.peaks import Peak, climb, find_peaks
from ctsdk_inspect.residuals import Residuals
from ctsdk_inspect.scores import Scores
from ctsdk_inspect.sizing import fitted_ball

ROUNDS, MOST_DEFECTS = 3, 500
MARKED = 0.3  # the least contrast of a pit or a bump; fainter ones are the error of the fitted surface
NEAR = 16  # pixels
MOST_POINTS = 2000  # at which the sensitivity is estimated
PICTURE = 25  # voxels across the map that is kept of each defect


class PoreSearch:
    """After it is made: `defects`, the `marks` of pits and bumps, `threshold` and `pore_score`.

    It passes over the points that are `known` to lie in a larger defect. `expected_radii` are those of the smallest
    pores that its weights promise at `points`.
    """

    def __init__(
        self, examination: Examination, octaves: list[Residuals], known: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._region, self._model, self._backend = examination.region, examination.model, examination.backend
        self._octaves, self._pixel, self._known = octaves, octaves[0].size, known
        self._filters = {
            BallFilter(w, each.size, each.blur, examination.flat): each for each in octaves for w in BallFilter.SIGMAS
        }
        self._defect_size = examination.defect_size
        self._levels: dict[BallFilter, tuple[float, float]] = {}  # the spread and the noise of each
        points, self._volume = examination.survey
        self.points = points[~known(points)][:MOST_POINTS]
        self.threshold = BallFilter.threshold(list(self._filters), self._volume, examination.false_alarm)
        self.defects: list[Defect] = []
        self.marks: list[Deviation] = []
        self.pore_score = 0.0
        self._explained: list[Ball] = []
        region = self._region
        for _ in range(ROUNDS):
            count = len(self.defects)
            for peak in sorted(self._sweep(region), key=lambda peak: -abs(peak.score)):
                if known(peak.point[None])[0]:
                    continue
                if abs(peak.score) >= self.threshold and len(self.defects) < MOST_DEFECTS:
                    self._follow(peak)
                elif peak.buried and self._region.holds(peak.point[None], self._pixel)[0]:
                    self.pore_score = max(self.pore_score, -peak.score)
            if len(self.defects) in (count, MOST_DEFECTS):
                break
            # Only near a pore can its shadow have hidden another in most views.
            around = (replace(each.ball, radius=each.diameter + NEAR * self._pixel) for each in self.defects[count:])
            region = replace(region, balls=tuple(around))

    def _cover(self, radius: float) -> float:
        return self._model.cover(radius, self._pixel)

    def _sweep(self, region: SearchRegion) -> list[Peak]:
        """The peaks of all filters."""
        points, peaks, spread = self.points, [], 1.0
        attenuation, self.expected_radii = self._model.at(points), np.full(len(points), np.inf)
        for kernel, octave in track(self._filters.items(), "Searching"):
            scores = Scores(octave, kernel)
            # Errors that the views share, such as the noise in a reconstructed model, widen the scores.
            # Too few independent points would not show that, so wide filters keep what narrow ones found.
            if (independent := min(len(points), self._volume / (4 * kernel.width) ** 3)) > 200:
                scatter = 1.4826 * np.median(np.abs(scores.at(points, attenuation)))
                spread = max(1.0, float(scatter * (1 - 2 / independent**0.5)))
            scores.spread, self._levels[kernel] = spread, (spread, scores.noise)
            peaks += find_peaks(scores, region, self._backend, self.threshold, self._pixel)
            radii = scores.visible_radii(points, attenuation, self.threshold)
            self.expected_radii = np.minimum(self.expected_radii, radii)
        return peaks

    def _scores_near(self, point: np.ndarray, kernel: BallFilter, octave: Residuals) -> Scores:
        return Scores(octave.around(Ball.at(point, 2 * kernel.extent)), kernel, *self._levels[kernel])

    def planted(self, pore: Ball) -> float:
        """The score that this pore would get if it were in the scan, from the filters that suit it best."""
        point, best = pore.center[None], 0.0
        wanted = math.hypot(pore.radius, 0.8 * self._octaves[0].blur)
        for kernel in sorted(self._filters, key=lambda kernel: abs(math.log(kernel.radius / wanted)))[:2]:
            near = self._filters[kernel].around(Ball.at(pore.center, 2 * kernel.extent))
            near.subtract(pore, float(self._model.at(point)[0]))
            scores = Scores(near, kernel, *self._levels[kernel])
            best = max(best, -float(discounted(scores, self._model, *climb(scores, self._model, point))[0]))
        return best

    def clutter_at(self, point: np.ndarray) -> float:
        kernel, octave = list(self._filters.items())[1]
        return self._scores_near(point, kernel, octave).clutter_at(point)

    def _is_explained(self, point: np.ndarray, reach: float) -> bool:
        return any(np.linalg.norm(point - ball.center) < ball.radius + reach for ball in self._explained)

    def _follow(self, peak: Peak) -> None:
        """If the peak outlasts what was subtracted since, fit a ball to it, file that, and subtract it too."""
        kernel, model = peak.filter, self._model
        if self._is_explained(peak.point, kernel.extent + self._pixel):
            return
        scores = self._scores_near(peak.point, kernel, self._filters[kernel])
        points, values = climb(scores, model, peak.point[None])
        (score,) = discounted(scores, model, points, values)
        attenuation = float((model.at(points) if peak.buried else model.near(points, kernel.radius))[0])
        response = float(scores.totals(points)[0][0])
        contrast = response / (max(attenuation, 0.01) * float(kernel.response(kernel.radius)))
        if abs(score) < self.threshold or not (peak.buried or abs(contrast) > MARKED):
            return
        guess = Ball.at(points[0], kernel.radius * min(abs(contrast), 1) ** (1 / 3))
        ball, contrast = fitted_ball(self._octaves, guess, -1 if score < 0 else max(contrast, 1), attenuation)
        self._explained.append(ball)
        for octave in self._octaves:
            octave.subtract(ball, contrast * attenuation)

        radius = ball.radius * (abs(contrast) ** (1 / 3) if contrast < 0 else 1)
        if not self._region.holds(ball.center[None], radius)[0]:
            return
        if 0 < contrast < FAINTEST_INCLUSION:
            return
        depth = max(float(model.depths(ball.center[None])[0]) - radius, 0.0)
        is_pit = depth < self._pixel / 2 and 2 * radius < self._defect_size
        if is_pit or not self._region.buried(ball.center[None], self._cover(radius))[0]:
            if radius > self._pixel and abs(contrast) > MARKED:
                self.marks.append(self._mark(ball, contrast))
            return
        # The score was capped by the defect's own power, which is now gone.
        quiet = self._scores_near(peak.point, kernel, self._filters[kernel]).totals(points)[1][0]
        score = float(max(abs(score), abs(response) * quiet**0.5))
        grid = Grid((PICTURE,) * 3, kernel.size, ball.center)
        picture = Volume(scores.map(grid, self._backend, attenuation), grid, None)
        kind = "pore" if response < 0 else "inclusion"
        x, y, z = ball.center.tolist()
        contrast = max(contrast, -1.0)
        self.defects.append(Defect(kind, (x, y, z), 2 * radius, score, contrast, picture, depth=depth, sphericity=1.0))
        self.pore_score = max(self.pore_score, score * (kind == "pore"))

    def _mark(self, ball: Ball, contrast: float) -> Deviation:
        """A ball that breaks the surface: a pit reaches as deep as the share of it that lies in the material."""
        offsets = np.random.default_rng(0).uniform(-1, 1, (400, 3))
        inside = float(np.mean(self._model.at(ball.center + ball.radius * offsets[(offsets**2).sum(axis=1) < 1]) > 0.5))
        height = 2 * ball.radius * min(abs(contrast), 1) * (inside if contrast < 0 else 1 - inside)
        return Deviation((ball.x, ball.y, ball.z), 2 * ball.radius, float(np.copysign(height, contrast)))
