"""Where to look: some regions, or the whole part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.filters import sample
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.sphere import fibonacci_sphere
from ctsdk.registration.model import Model

DRAWN, FEWEST_DRAWN = 60_000, 2000  # random points, in all and in each region
KEPT = 12_000

Mask = Callable[[np.ndarray], np.ndarray]  # whether something holds of each of (n, 3) points


def within(balls: Sequence[Ball], points: np.ndarray, margin: float | np.ndarray = 0) -> np.ndarray:
    """Whether each of (n, 3) points lies in one of the balls, or within `margin` mm of one."""
    held = np.zeros(len(points), bool)
    for ball in balls:
        held |= np.linalg.norm(points - ball.center, axis=-1) <= ball.radius + margin
    return held


def volume_within(balls: Sequence[Ball], counts: Mask, bounds: np.ndarray) -> float:
    """The mm³ of the points in any of the balls for which `counts` holds. It does so nowhere beyond `bounds`."""
    total = 0.0
    for number, ball in enumerate(balls):
        box = ball.bounds.clip(*bounds)
        points = np.random.default_rng(0).uniform(box[0], box[1], (DRAWN, 3))
        points = points[within([ball], points) & ~within(balls[:number], points)]
        total += float(np.ptp(box, axis=0).prod() * counts(points).sum() / DRAWN)
    return total


def in_fixture(fixture: Part | None, points: np.ndarray, margin: float) -> np.ndarray:
    """Whether each of (n, 3) points lies within `margin` mm of the fixture, if there is one."""
    held = np.zeros(len(points), bool)
    if fixture is not None:
        filled = np.pad(fixture.fractions.sum(axis=0), 1)
        for step in np.vstack([np.zeros(3), margin * fibonacci_sphere(26)]):
            held |= sample(filled, fixture.grid.index(points + step) + 1) > 0.1
    return held


@dataclass(frozen=True, eq=False)
class SearchRegion:
    """`model` has the real part's surface, and `nominal` the intended one. No `balls` means the whole part.

    If it is `flat`, only the plane z = 0 counts.

    >>> model = ctsdk.Model.from_part(ctsdk.testing.InspectorContract.case()[1])
    >>> SearchRegion(model, model, (ctsdk.Ball(0, 0, 0, 3),)).holds(np.array([[0, 2, 0], [0, 4, 0]])).tolist()
    [True, False]
    """

    model: Model
    nominal: Model
    balls: tuple[Ball, ...]
    flat: bool = False

    def boxes(self, margin: float = 0) -> list[np.ndarray]:
        """Low and high corners that hold it all, and `margin` mm more, as far as the model reaches."""
        bounds = self.model.grid.bounds * (1, 1, not self.flat)
        boxes = np.array(
            [(ball.bounds + np.array([[-margin], [margin]])).clip(*bounds) for ball in self.balls] or [bounds]
        )
        whole = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        return list(boxes) if sum(map(self._size, boxes)) < self._size(whole) else [whole]

    def _size(self, box: np.ndarray) -> float:
        return float(np.ptp(box, axis=0)[: 2 if self.flat else 3].prod())

    def holds(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        """Whether each of (n, 3) points lies in a region, or within `margin` mm of one."""
        return within(self.balls, points, margin) if self.balls else np.ones(len(points), bool)

    def buried(self, points: np.ndarray, depth: float) -> np.ndarray:
        """Where thick walls have closed a gap, the fitted model is too unsure to look for defects."""
        return self.model.buried(points, depth) & self.nominal.buried(points, depth / 2)

    def survey(self) -> tuple[np.ndarray, float]:
        """Points in random order in its material, and the mm³ of that (mm² if flat). An empty region is refused."""
        random, found, size = np.random.default_rng(0), [], 0.0
        count = DRAWN // max(len(self.balls), 1)
        for single in [replace(self, balls=(ball,)) for ball in self.balls] or [self]:
            (box,) = single.boxes()
            points = random.uniform(box[0], box[1], (drawn := max(count, FEWEST_DRAWN), 3))
            points = points[single.holds(points) & (self.model.at(points) > 0.01)]
            if not len(points):
                where = "the plane of the scan" if self.flat else "the part's material"
                raise CtsdkError(f"`roi={single.balls[0]}` lies outside {where}. Give it in CAD coordinates.")
            found.append(points[: len(points) * count // drawn + 1])
            size += self._size(box) * len(points) / drawn
        return random.permutation(np.concatenate(found))[:KEPT], size
