"""What a geometry file says about a scan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctsdk.data.plan import Plan
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner

UNKNOWN_SHAPE = (1, 1)  # what a reader gives if neither its file nor any images tell the detector's
ASSUMED = "detector_shape_assumed"  # in the diagnostics of a plan that was read so


@dataclass(frozen=True, eq=False)
class Acquisition:
    """What a geometry file says about a scan, as a format's `read_geometry` gives it.

    Only the views are needed. The keywords of `import_scan` go before the rest.

    Attributes:
        views: One for each image, in the rig's frame.
        scanner: The tube and the detector.
        part_pose: The 4 x 4 matrix from CAD to rig coordinates.
        images: The files that it lists, in the order of the views.
        flat: Flat-field images, or one level for all pixels.
        dark: Dark-field images, or one level for all pixels.
        dead: A mask of the dead pixels.
        line_integrals: Whether the images are line integrals already, and not counts.
        resample: If the views' pixels are not the images', as on a curved detector, `resample(view, image)` gives
            theirs.
        find_axis: Whether the scanner left the centre of rotation to be estimated.
        regions: The regions of interest.
        goal: That of the plan that it followed.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> len(ctsdk.Acquisition(views, flat=60000).plan())
    4
    """

    views: Trajectory
    scanner: Scanner | None = None
    part_pose: np.ndarray | None = field(default=None, repr=False)
    images: tuple[Path, ...] = field(default=(), repr=False)
    flat: Path | tuple[Path, ...] | float | None = None
    dark: Path | tuple[Path, ...] | float | None = None
    dead: Path | tuple[Path, ...] | None = None
    line_integrals: bool = False
    resample: Callable[[int, np.ndarray], np.ndarray] | None = None
    find_axis: bool = False
    regions: tuple[Ball, ...] = ()
    goal: str | None = None

    def matched_scanner(self) -> Scanner | None:
        """The scanner with the views' detector, and with their distances unless it states its own."""
        if self.scanner is None:
            return None
        views, stated = self.views, self.scanner.model_fields_set
        pitch = float(np.median(np.linalg.norm(views.u, axis=1)))
        update = {"detector_shape": views.detector_shape, "pixel_size": float(f"{pitch:.12g}")}
        near, far = (np.median(np.linalg.norm(views.source - end, axis=1)) for end in (views.aim, views.detector))
        if not stated & {"source_to_isocenter", "source_to_detector"} and 0 < near < 0.999 * far < 1e5:
            update |= {"source_to_isocenter": float(near), "source_to_detector": float(far)}
        return self.scanner.model_copy(update=update)

    def plan(self) -> Plan:
        """The views as a plan. Where the detector's shape is unknown, that of the default scanner stands in."""
        views, unknown = self.views, self.views.detector_shape == UNKNOWN_SHAPE
        return Plan(
            Trajectory(views.vectors, Scanner().detector_shape) if unknown else views,
            np.arange(len(views)),
            self.matched_scanner(),
            np.eye(4) if self.part_pose is None else self.part_pose,
            diagnostics={ASSUMED: True} if unknown else {},
            regions=self.regions,
        )


Shape = tuple[int, int] | None


Pitch = tuple[float, float] | None
