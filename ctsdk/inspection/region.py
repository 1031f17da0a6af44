"""Where to look: some regions, or the whole part."""

from dataclasses import dataclass, replace

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.ball import Ball
from ctsdk.registration.model import Model

DRAWN, KEPT = 40_000, 2000  # random points, per region


@dataclass(frozen=True, eq=False)
class SearchRegion:
    """`model` has the real part's surface, and `nominal` the intended one. No `regions` means the whole part."""

    model: Model
    nominal: Model
    regions: tuple[Ball, ...]

    def boxes(self, margin: float = 0) -> list[np.ndarray]:
        """Low and high corners that hold it all, and `margin` mm more, as far as the model reaches."""
        bounds = self.model.grid.bounds
        return [(region.bounds + np.array([[-margin], [margin]])).clip(*bounds) for region in self.regions] or [bounds]

    def holds(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        near = [np.linalg.norm(points - region.center, axis=-1) <= region.radius + margin for region in self.regions]
        return np.any(near, axis=0) if near else np.ones(len(points), bool)

    def buried(self, points: np.ndarray, depth: float) -> np.ndarray:
        """Where thick walls have closed a gap, the fitted model is too unsure to look for defects."""
        return self.model.buried(points, depth) & self.nominal.buried(points, depth / 2)

    def survey(self) -> tuple[np.ndarray, float]:
        """Points spread over the material in it, and the mm³ of that. A region that holds none is refused."""
        random, found, volume = np.random.default_rng(0), [], 0.0
        for box, region in zip(self.boxes(), self.regions or [None], strict=True):
            points = random.uniform(box[0], box[1], (DRAWN, 3))
            points = points[replace(self, regions=(region,) if region else ()).holds(points)]
            points = points[self.model.at(points) > 0.01]
            if not len(points):
                raise CtsdkError(f"`roi={region}` lies outside the part's material. Give it in CAD coordinates.")
            found.append(points[:KEPT])
            volume += np.ptp(box, axis=0).prod() * len(points) / DRAWN
        return np.concatenate(found), volume
