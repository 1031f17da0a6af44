"""What ``geometry`` names: a file, an object, or a circle."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import is_path, suffix
from ctsdk.data.acquisition import ASSUMED, Acquisition
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.geometry.circle import revolved
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.importing.projections import Projections
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import load, read_geometry
from ctsdk.io.formats.poses import Pitch, pixel_pitch, read_angles, views_from
from ctsdk.physics.scanner import Scanner


@dataclass(frozen=True)
class Circle:
    """The keywords of a circular scan."""

    source_to_isocenter: float | None
    source_to_detector: float | None
    angles: Any
    angle_step: float | None
    first_angle: float | None

    @property
    def given(self) -> list[str]:
        return [f"`{key}`" for key, value in vars(self).items() if value is not None]

    def degrees(self, source: Projections) -> np.ndarray:
        count = len(source.images)
        if count == 1:
            raise CtsdkError(f"{source.name} holds 1 image. Give one for each view, or a sinogram as a 2D .npy file.")
        if (self.angles is None) == (self.angle_step is None):
            raise CtsdkError(
                f"A circle needs either `angles` FILE or `angle_step` DEGREES; {count} images over a whole turn "
                f"are {360 / count:.12g} degrees apart."
            )
        if self.angle_step is None:
            degrees = read_angles(self.angles) if is_path(self.angles) else np.ravel(self.angles).astype(float)
        elif source.irregularity:
            raise CtsdkError(f"The images in {source.name} are not one whole series: {source.irregularity}.")
        else:
            degrees = self.angle_step * np.arange(count)
        if not np.isfinite(degrees := degrees + (self.first_angle or 0)).all() or not len(degrees):
            raise CtsdkError("The angles must be finite numbers, in degrees.")
        if len(degrees) > 3 and np.ptp(degrees) < 6.3:
            raise CtsdkError(f"The angles span only {np.ptp(degrees):.3g} degrees. If they are radians, convert them.")
        return degrees

    def views(self, source: Projections, scanner: Scanner | None, pitch: Pitch) -> Trajectory:
        """At 0 degrees the source is on -y. Images are as seen from there, with z up and their first row on top."""
        near, far = (
            getattr(scanner, key, None) if getattr(self, key) is None else getattr(self, key)
            for key in ("source_to_isocenter", "source_to_detector")
        )
        if near is None or far is None or pitch is None:
            raise CtsdkError("A circle needs `source_to_isocenter`, `source_to_detector` and `pixel_size`, in mm.")
        if not 0 < near < far <= 1e6:
            raise CtsdkError(
                f"`source_to_isocenter` ({near:g}) must be above 0 and below `source_to_detector` ({far:g})."
            )
        rig = [[0, -near, 0], [0, far - near, 0], [pitch[1], 0, 0], [0, 0, -pitch[0]]]
        pose = np.eye(4)
        pose[:3, 3] = getattr(scanner, "isocenter", None) or 0
        return revolved(rig, self.degrees(source), source.shape).transformed(pose)


def acquisition_of(
    geometry: Any,
    source: Projections | None,
    *,
    circle: Circle,
    scanner: Scanner | None,
    pixel_size: Any,
    options: Settings,
) -> Acquisition:
    """Without a `source`, the geometry's file must say by itself what its images are."""
    shape = source.shape if source else None
    pitch = pixel_pitch(pixel_size, scanner, shape)
    if source and (geometry is None or (isinstance(geometry, str) and geometry.lower() == "circle")):
        return Acquisition(circle.views(source, scanner, pitch))
    for flag in circle.given[:1]:
        raise CtsdkError(f"{flag} is for `geometry='circle'`; any other geometry has its own. Leave it out.")
    if is_path(geometry) and suffix(geometry) != ".zarr":
        return read_geometry(geometry, shape, pitch, options)
    value = load(geometry, lazy=True) if is_path(geometry) else geometry
    if isinstance(value, Plan | Scan):
        told = Acquisition(value.views, value.scanner, value.part_pose, regions=value.regions)
        assumed = isinstance(value, Plan) and ASSUMED in value.diagnostics
        return replace(told, views=Trajectory(value.views.vectors, shape)) if shape and assumed else told
    if isinstance(value, Trajectory | Acquisition):
        return value if isinstance(value, Acquisition) else Acquisition(value)
    if not isinstance(value, np.ndarray | list | tuple):
        raise CtsdkError(f"`geometry` needs a plan or a scan, not a {type(value).__name__.lower()}.")
    return Acquisition(views_from(np.array(value, float, ndmin=2), shape, pitch))
