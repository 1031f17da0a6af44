"""Searching a registered scan: follow up the highest peaks, subtract what is found, and look again."""

import numpy as np

from ctsdk._base.progress import track
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball, ball_at
from ctsdk.geometry.grid import Grid
from ctsdk.inspection import limits
from ctsdk.inspection.clutter import discounted
from ctsdk.inspection.findings import Defect, Deviation
from ctsdk.inspection.peaks import Peak, climb, cover, find_peaks
from ctsdk.inspection.region import SearchRegion
from ctsdk.inspection.residuals import Residuals, pyramid
from ctsdk.inspection.scores import WIDTHS, Filter, Scores
from ctsdk.inspection.sizing import fitted_ball
from ctsdk.registration.registration import Registration

ROUNDS, MOST_DEFECTS = 3, 500
MARKED = 0.3  # the least contrast of a pit or a bump; fainter ones are the error of the fitted surface
PICTURE = 25  # voxels across the map that is kept of each defect


class Search:
    """After it is made: `defects`, the `marks` of pits and bumps, and the figures that `Inspection` describes."""

    def __init__(self, registration: Registration, search_region: SearchRegion, defect_size: float, false_alarm: float):
        self._search_region, self._model, self._backend = search_region, search_region.model, registration.backend
        self._octaves = pyramid(registration, search_region)
        self._filters = {Filter(width, octave.size): octave for octave in self._octaves for width in WIDTHS}
        self._spreads = dict.fromkeys(self._filters, 1.0)
        self._pixel = self._octaves[0].size
        points, self._volume = search_region.survey()
        self._points = points[search_region.buried(points, self._cover(defect_size / 2))]
        self.threshold = limits.threshold(list(self._filters), self._volume, false_alarm)
        self.defects: list[Defect] = []
        self.marks: list[Deviation] = []
        self.pore_score = 0.0
        self.smallest_visible: float | None = None
        self._explained: list[Ball] = []
        for _ in range(ROUNDS):
            known = len(self.defects)
            for peak in sorted(self._sweep(), key=lambda peak: -abs(peak.score)):
                if abs(peak.score) >= self.threshold and len(self.defects) < MOST_DEFECTS:
                    self._follow(peak)
                elif peak.buried and search_region.holds(peak.point[None], self._pixel)[0]:
                    self.pore_score = max(self.pore_score, -peak.score)
            if len(self.defects) in (known, MOST_DEFECTS):
                break
        self.defects.sort(key=lambda defect: -defect.score)

    @property
    def has_interior(self) -> bool:
        return len(self._points) > 0

    def _cover(self, radius: float) -> float:
        return cover(self._model, radius, self._pixel)

    def _sweep(self) -> list[Peak]:
        """The peaks of all filters. On the way it finds the smallest pore that they would show."""
        points, peaks, spread = self._points, [], 1.0
        attenuation, radii = self._model.at(points), np.full(len(points), np.inf)
        for kernel, octave in track(self._filters.items(), "Searching"):
            scores = Scores(octave, kernel)
            # Errors that the views share, such as the noise in a reconstructed model, widen the scores.
            # Too few independent points would not show that, so wide filters keep what narrow ones found.
            if (independent := min(len(points), self._volume / (4 * kernel.width) ** 3)) > 200:
                scatter = 1.4826 * np.median(np.abs(scores.at(points, attenuation)))
                spread = max(1.0, float(scatter * (1 - 2 / independent**0.5)))
            scores.spread = self._spreads[kernel] = spread
            peaks += find_peaks(scores, self._search_region, self._backend, self.threshold, self._pixel)
            unseen = radii > 0.3 * kernel.radius
            found = limits.visible_radii(scores, points[unseen], attenuation[unseen], self.threshold)
            radii[unseen] = np.minimum(radii[unseen], found)
        self.smallest_visible = 2 * float(radii.max()) if len(radii) and np.isfinite(radii).all() else None
        return peaks

    def _scores_near(self, point: np.ndarray, kernel: Filter, octave: Residuals) -> Scores:
        return Scores(octave.around(ball_at(point, kernel.radius)), kernel, self._spreads[kernel])

    def _is_explained(self, point: np.ndarray, reach: float) -> bool:
        return any(np.linalg.norm(point - ball.center) < ball.radius + reach for ball in self._explained)

    def _follow(self, peak: Peak) -> None:
        """If the peak outlasts what was subtracted since, fit a ball to it, file that, and subtract it too."""
        kernel, model = peak.filter, self._model
        if self._is_explained(peak.point, kernel.width + self._pixel):
            return
        scores = self._scores_near(peak.point, kernel, self._filters[kernel])
        points, values = climb(scores, model, peak.point[None])
        (score,) = discounted(scores, model, points, values)
        attenuation = float((model.at(points) if peak.buried else model.near(points, kernel.radius))[0])
        response = float(scores.totals(points)[0][0])
        contrast = response / (max(attenuation, 0.01) * float(kernel.response(kernel.radius)))
        if abs(score) < self.threshold or not (peak.buried or abs(contrast) > MARKED):
            return
        guess = ball_at(points[0], kernel.radius * min(abs(contrast), 1) ** (1 / 3))
        ball, contrast = fitted_ball(self._octaves, guess, -1 if score < 0 else max(contrast, 1), attenuation)
        self._explained.append(ball)
        for octave in self._octaves:
            octave.subtract(ball, contrast * attenuation)

        radius = ball.radius * (abs(contrast) ** (1 / 3) if contrast < 0 else 1)
        if not self._search_region.holds(ball.center[None], radius)[0]:
            return
        if not self._search_region.buried(ball.center[None], self._cover(radius))[0]:
            if radius > self._pixel and abs(contrast) > MARKED:
                self.marks.append(self._mark(ball, contrast))
            return
        # The score was capped by the defect's own power, which is now gone.
        quiet = self._scores_near(peak.point, kernel, self._filters[kernel]).totals(points)[1][0]
        score = float(max(abs(score), abs(response) * quiet**0.5))
        grid = Grid((PICTURE,) * 3, kernel.size, ball.center)
        picture = Volume(scores.map(grid, self._backend, attenuation), grid, None)
        kind = "pore" if response < 0 else "inclusion"
        self.defects.append(Defect(kind, (ball.x, ball.y, ball.z), 2 * radius, score, max(contrast, -1.0), picture))
        self.pore_score = max(self.pore_score, score * (kind == "pore"))

    def _mark(self, ball: Ball, contrast: float) -> Deviation:
        """A ball that breaks the surface: a pit reaches as deep as the share of it that lies in the material."""
        offsets = np.random.default_rng(0).uniform(-1, 1, (400, 3))
        inside = float(np.mean(self._model.at(ball.center + ball.radius * offsets[(offsets**2).sum(axis=1) < 1]) > 0.5))
        height = 2 * ball.radius * min(abs(contrast), 1) * (inside if contrast < 0 else 1 - inside)
        return Deviation((ball.x, ball.y, ball.z), 2 * ball.radius, float(np.copysign(height, contrast)))
