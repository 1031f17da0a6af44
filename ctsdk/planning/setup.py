"""A part or a scan, its regions, and the poses that the rig offers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.reach import Reach
from ctsdk.simulation.scene import Fixture


@dataclass(frozen=True, eq=False)
class Setup:
    """`subject` is a sound part, or a scan of all candidates. No `regions` means the whole part.

    `offered` are poses in the rig's frame, and the `candidates` those of them that `reach` allows. All else is in
    the part's coordinates. `backend(grid, views)` makes an operator. `movable` says whether the rig reaches the
    directions between the candidates too, which it does unless the user listed them. `steered` says whether a
    nearer view may aim at the regions instead of the isocentre.
    """

    subject: Part | Scan
    regions: tuple[Ball, ...]
    defect_size: float
    scanner: Scanner | None
    offered: Trajectory
    part_pose: np.ndarray
    backend: Backend
    movable: bool = False
    fixture: Fixture | None = None
    reach: Reach | None = None
    goal: str = "inspect"
    steered: bool = False
    path: str = "free"

    @property
    def part(self) -> Part:
        """The subject, for a selector that needs a model. A scan is refused."""
        if not isinstance(self.subject, Part):
            raise CtsdkError("This selector needs the part's model as `object`. `ranking` and `uniform` take a scan.")
        return self.subject

    @property
    def materials(self) -> tuple[Material, ...]:
        """Those in the beam: the part's, then the fixture's."""
        return self.part.materials + (self.fixture.part.materials if self.fixture else ())

    @property
    def rig(self) -> Scanner:
        """The scanner, or the default one for a scan that has none."""
        return self.scanner or Scanner()

    @cached_property
    def reachable(self) -> np.ndarray:
        """For each candidate, its index among the offered poses."""
        return np.flatnonzero(self.reach.allows(self.offered)) if self.reach else np.arange(len(self.offered))

    @cached_property
    def poses(self) -> Trajectory:
        """The candidates in the rig's frame."""
        return self.offered[self.reachable]

    @cached_property
    def candidates(self) -> Trajectory:
        """The views to choose from, in the part's coordinates."""
        return self.poses.transformed(np.linalg.inv(self.part_pose))

    @cached_property
    def turntable(self) -> bool:
        """Whether the rig only turns about z: its source has one elevation, or all the listed poses have."""
        if self.movable or self.reach is None:
            return self.rig.elevation[0] == self.rig.elevation[1]
        return len(self.poses) > 2 and bool(np.ptp(self.poses.directions(self.reach.center)[:, 2]) < 1e-6)

    @cached_property
    def enclosure(self) -> Ball:
        """A ball around the part; for a scan, the largest about its centre that fits the detector."""
        if isinstance(self.subject, Part):
            return self.subject.enclosure
        x, y, z = center = (self.subject.grid or self.candidates.field_of_view()).center
        widths = self.candidates.pixel_size_at(center) * self.candidates.detector_shape
        return Ball(x, y, z, float(np.median(widths.min(axis=1))) / 2)

    @property
    def targets(self) -> tuple[Ball, ...]:
        """The regions, or else the enclosure."""
        return self.regions or (self.enclosure,)

    @cached_property
    def directions(self) -> np.ndarray:
        """(candidates, 3) unit vectors from each detector's centre to its source."""
        return unit(self.candidates.source - self.candidates.detector)
