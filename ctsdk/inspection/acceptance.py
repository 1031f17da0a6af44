"""Applying acceptance rules to defects.

A defect answers to each zone that it reaches into, and to the general limits unless it lies wholly in one zone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.ball import Ball
from ctsdk.inspection.criteria import Criteria, Limits, Zone
from ctsdk.inspection.findings import VOIDS, Defect, place
from ctsdk.inspection.region import Mask, volume_within, within

TOLERATED = ("pore", "cluster", "inclusion")  # other kinds always fail a part
NEIGHBOURS = 16  # of a defect, the nearest by their centres, to which its gap is measured


@dataclass(frozen=True, eq=False)
class Searched:
    """What was searched: `volume` mm³ of the part with its voids, or None if that was one plane.

    It is where `in_part` holds of (n, 3) points, which is within `bounds`, and only in the `regions` if there are any.
    """

    regions: tuple[Ball, ...]
    in_part: Mask
    bounds: np.ndarray
    volume: float | None

    def volume_in(self, balls: Sequence[Ball]) -> float:
        def counts(points: np.ndarray) -> np.ndarray:
            return self.in_part(points) & (within(self.regions, points) if self.regions else True)

        return volume_within(balls, counts, self.bounds)


class Bodies:
    """Defects as points with a radius: those of its outline with none, or its centre with half its length."""

    def __init__(self, defects: Sequence[Defect]) -> None:
        self.centers = np.array([defect.position for defect in defects]).reshape(-1, 3)
        self.parts = [self.centers[i : i + 1] if d.outline is None else d.outline for i, d in enumerate(defects)]
        self.radii = np.array([defect.length / 2 * (defect.outline is None) for defect in defects])
        self._firsts = np.cumsum([0, *map(len, self.parts)])[:-1]
        self._points = np.concatenate([np.empty((0, 3)), *self.parts])

    def spans(self, ball: Ball) -> tuple[np.ndarray, np.ndarray]:
        """How near to the centre of `ball` each comes, and how far from it each reaches."""
        distances = np.linalg.norm(self._points - ball.center, axis=1)
        near, far = (extreme.reduceat(distances, self._firsts) for extreme in (np.minimum, np.maximum))
        return near - self.radii, far + self.radii

    def reaching(self, balls: Sequence[Ball]) -> np.ndarray:
        """Whether each reaches into one of the balls."""
        return np.any([self.spans(ball)[0] <= ball.radius for ball in balls], axis=0)

    def shares(self, balls: Sequence[Ball]) -> np.ndarray:
        """About how much of each lies in the balls."""
        shares = np.zeros(len(self.parts))
        for ball in balls:
            near, far = self.spans(ball)
            shares = np.maximum(shares, ((ball.radius - near) / (far - near).clip(1e-9)).clip(0, 1))
        return shares

    def gaps(self, chosen: np.ndarray, most: float) -> np.ndarray:
        """The mm from each `chosen` one to the next such, edge to edge. Beyond `most` it may be too large."""
        gaps, (numbers,) = np.full(len(self.parts), np.inf), np.nonzero(chosen)
        if len(numbers) < 2:
            return gaps
        centers = self.centers[numbers]
        reaches = self.radii[numbers] + [np.linalg.norm(self.parts[i] - self.centers[i], axis=1).max() for i in numbers]
        tree = KDTree(centers)
        nearest = tree.query(centers, min(NEIGHBOURS, len(numbers)))[0][:, -1]
        for own, number in enumerate(numbers):
            # Each pair once, from its larger defect. A small one that is crowded out here has nearer neighbours.
            others = np.array(tree.query_ball_point(centers[own], 2 * reaches[own] + min(most, nearest[own])))
            others = others[(reaches[others] <= reaches[own]) & (others != own)]
            apart = np.linalg.norm(centers[others] - centers[own], axis=1) - reaches[others] - reaches[own]
            if len(others := numbers[others[apart < most]]):
                parts = [self.parts[other] for other in others]
                distances = KDTree(self.parts[number]).query(np.concatenate(parts))[0]
                found = np.minimum.reduceat(distances, np.cumsum([0, *map(len, parts)])[:-1])
                found = (found - self.radii[others] - self.radii[number]).clip(0)
                gaps[others], gaps[number] = np.minimum(gaps[others], found), min(gaps[number], found.min())
        return gaps


class Acceptance:
    """After it is made, `defects` know the rule that they break, and `broken` has a sentence for each such rule."""

    def __init__(self, criteria: Criteria, defects: Sequence[Defect], searched: Searched) -> None:
        self.defects, self.broken, self.doubts = list(defects), list[str](), list[str]()
        self._zones, self._searched = criteria.zones(), searched
        self._bodies, self._diameters = Bodies(defects), np.array([defect.diameter for defect in defects])
        for zone in self._zones:
            if not volume_within([zone.roi], searched.in_part, searched.bounds) and searched.volume is not None:
                raise CtsdkError(f"In the `criteria`, {zone.name} ({zone.roi}) lies outside the part's material.")
            if searched.volume is not None and not searched.volume_in([zone.roi]):
                self.doubts.append(f"The rules of {zone.name} were not checked, as it lies outside the regions.")
        spans = [self._bodies.spans(zone.roi) for zone in self._zones]
        held = np.zeros(len(defects), bool)
        for zone, (_, far) in zip(self._zones, spans, strict=True):
            held |= far <= zone.roi.radius
        reached = [near <= zone.roi.radius for zone, (near, _) in zip(self._zones, spans, strict=True)]
        self._rules: list[tuple[Limits, np.ndarray]] = [
            (limits, subject & (self._diameters >= (limits.ignore_below or 0)))
            for limits, subject in ((criteria, ~held), *zip(self._zones, reached, strict=True))
        ]
        for limits, subject in self._rules:
            self._check_sizes(limits, subject & np.isin([defect.kind for defect in defects], TOLERATED))
            self._check_porosity(limits)

    @property
    def smallest(self) -> float:
        """The size of the smallest pore that alone would break a rule."""
        sizes = (
            max(size, limits.ignore_below or 0)
            for limits, _ in self._rules
            for size in (limits.max_diameter, limits.max_length)
            if size is not None
        )
        return min((size for size in sizes if size > 0), default=np.inf)

    @cached_property
    def _gaps(self) -> np.ndarray:
        counted = np.any([subject for _, subject in self._rules], axis=0)
        return self._bodies.gaps(counted, max(limits.min_spacing or 0 for limits, _ in self._rules))

    def _check_sizes(self, limits: Limits, subject: np.ndarray) -> None:
        for key, words in (
            ("max_diameter", "is {:.3g} mm across"),
            ("max_length", "is {:.3g} mm long"),
            ("min_depth", "lies {:.3g} mm deep"),
            ("min_spacing", "is {:.3g} mm from the next"),
        ):
            if (limit := getattr(limits, key)) is None or not subject.any():
                continue
            values = self._gaps if key == "min_spacing" else np.array([getattr(d, key[4:]) for d in self.defects])
            excess = np.where(subject, values - limit if key.startswith("max") else limit - values, 0)
            if len(offenders := np.flatnonzero(excess > 0)):
                rule, worst = _named(limits, key), self.defects[excess.argmax()]
                for number in offenders:
                    self.defects[number] = replace(self.defects[number], rule=self.defects[number].rule or rule)
                what = f"the {worst.kind} at {place(worst.position)} {words.format(values[excess.argmax()])}"
                self.broken.append(f"{rule} is broken: {what}" + f" (worst of {len(offenders)})" * (len(offenders) > 1))

    def _check_porosity(self, limits: Limits) -> None:
        if limits.max_porosity is None:
            return
        if self._searched.volume is None:
            self.doubts.append("One plane gives no porosity, so max_porosity was not checked.")
            return
        if isinstance(limits, Zone):
            shares, size = self._bodies.shares([limits.roi]), self._searched.volume_in([limits.roi])
        else:
            apart = [zone.roi for zone in self._zones if zone.max_porosity is not None]
            shares, size = 1 - self._bodies.shares(apart), self._searched.volume - self._searched.volume_in(apart)
        counted = self._diameters >= (limits.ignore_below or 0)
        found = porosity(self.defects, shares * counted, size) if size > 0 else 0
        if found > limits.max_porosity:
            self.broken.append(f"{_named(limits, 'max_porosity')} is broken: the porosity is {found:.3g}%")


def porosity(defects: Sequence[Defect], shares: np.ndarray, volume: float) -> float:
    """In percent, of the `shares` of the defects that lie in `volume` mm³."""
    return 100 * min(float(np.dot([defect.volume * (defect.kind in VOIDS) for defect in defects], shares)) / volume, 1)


def _named(limits: Limits, key: str) -> str:
    return f"{key} = {getattr(limits, key):g}" + (f" in {limits.name}" if isinstance(limits, Zone) else "")
