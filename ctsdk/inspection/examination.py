"""What an inspector works from: a scan, less the model that was registered to it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ctsdk._base.filters import sample
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import perpendiculars
from ctsdk.inspection.findings import place
from ctsdk.inspection.region import SearchRegion, in_fixture
from ctsdk.registration.comparison import difference
from ctsdk.registration.model import Model
from ctsdk.registration.registration import Registration
from ctsdk.surfaces.points import moved


class Examination:
    """One scan of a part, ready to be searched. `ctsdk.examine` makes one.

    All is in mm, in the model's coordinates. A scan of one detector row is `flat`: the coordinates are then turned so
    that its plane is z = 0, and the model is the prism of its section there.

    Attributes:
        model: The defect-free part, with the walls that were fitted to the scan.
        nominal: The same as it was drawn, but for an offset of all walls of up to half the `defect_size`.
        region: Where to look.
        views: The views as they really were.
        pixel: The mm between rows and between columns, at the part.
        blur: The standard deviation by which the rig blurs a point.
        defect_size: The diameter of the pore that must be visible for a pass.
        false_alarm: The chance with which noise may cause a finding.
        backend: `backend(grid, views)` makes an `Operator`.
        to_cad: The 4 x 4 matrix to CAD coordinates.

    >>> scan, part = ctsdk.testing.InspectorContract.case()
    >>> examination = ctsdk.examine(scan, part)
    >>> indices, excess, weights = next(examination.differences())
    >>> bool(np.median(np.abs(excess)) < 0.2)
    True
    """

    def __init__(
        self, registration: Registration, regions: tuple[Ball, ...], defect_size: float, false_alarm: float,
        fixture: Part | None,
    ) -> None:  # fmt: skip
        self.registration, self._fixture, self.flat = registration, fixture, registration.axis is not None
        self.defect_size, self.false_alarm, self.backend = defect_size, false_alarm, registration.backend
        self.pixel, self.blur, self.to_cad = registration.pixel, registration.blur, np.eye(4)
        wall = float(np.clip(registration.surface.wall, -defect_size / 2, defect_size / 2))
        self.model, self.nominal = registration.model, registration.surface.applied(registration.drawn, wall)
        if (axis := registration.axis) is not None:
            center = self.model.center + axis * ((registration.views.source.mean(axis=0) - self.model.center) @ axis)
            first = perpendiculars(axis[None])[0][0]
            self.to_cad[:3] = np.column_stack([first, np.cross(axis, first), axis, center])
            self.model = self.nominal = self._prism(self.model)
        inverse = np.linalg.inv(self.to_cad)
        self.views = registration.views.transformed(inverse)
        balls = tuple(Ball.at((inverse @ (*ball.center, 1))[:3], ball.radius) for ball in regions)
        self.region = SearchRegion(self.model, self.nominal, balls, self.flat)

    def _prism(self, model: Model) -> Model:
        corners = (model.grid.corners - self.to_cad[:3, 3]) @ self.to_cad[:3, :3]
        reach = np.abs(corners).max(axis=0) * (1, 1, 0)
        section, layers = Grid.around([-reach, reach], model.voxel), 3
        places = model.grid.index(self.in_cad(section.point(np.indices(section.shape).transpose(1, 2, 3, 0))))
        grid = Grid((layers, *section.shape[1:]), (reach.max(), model.voxel, model.voxel))
        return model.mapped(lambda data: sample(data, places).repeat(layers, axis=0), grid)

    def in_cad(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) points in CAD coordinates."""
        return points @ self.to_cad[:3, :3].T + self.to_cad[:3, 3]

    def place(self, point: ArrayLike) -> str:
        """A point's CAD coordinates, for a sentence."""
        return place(self.in_cad(np.asarray(point)))

    def differences(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """A few views at a time: their indices, their (view, row, column) excess, and one over its variance.

        The excess is the mm of the main material that a ray met beyond the model, free of hardening and scatter. The
        variance is that in coarse detail, since `blur` may smooth the noise too. A dead or starved ray weighs 0.
        """
        for indices in self.registration.batches("Comparing with the model"):
            found = difference(self.registration, indices, self.registration.level(indices))
            yield indices, found.excess, found.weights

    def in_fixture(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Whether each of (n, 3) points lies within `margin` of the fixture that the user named, if any."""
        return in_fixture(self._fixture, moved(points, self.registration.pose @ self.to_cad), margin)

    @cached_property
    def survey(self) -> tuple[np.ndarray, float]:
        """Random points of the region at which a pore of `defect_size` is buried, and the mm³ of its material."""
        points, size = self.region.survey()
        depth = self.model.cover(self.defect_size / 2, float(self.pixel.max()))
        return points[self.region.buried(points, depth)], size * (4 * self.blur + self.pixel.max() if self.flat else 1)
