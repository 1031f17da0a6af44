"""What ``geometry`` names: a file, an object, or one of the paths about an axis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import is_path, suffix
from ctsdk.data.acquisition import ASSUMED, Acquisition
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.importing.projections import Projections
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import load, read_geometry
from ctsdk.io.formats.poses import Pitch, pixel_pitch, read_angles, views_from
from ctsdk.physics.scanner import Scanner

PATHS = ("circle", "parallel", "helix")


@dataclass(frozen=True)
class Circle:
    """The keywords of a scan about an axis: a circle, parallel beams or a helix."""

    source_to_isocenter: float | None
    source_to_detector: float | None
    angles: Any
    angle_step: float | None
    first_angle: float | None
    feed: float | None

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

    def views(self, path: str, source: Projections, scanner: Scanner | None, pitch: Pitch) -> Trajectory:
        distances: dict[str, Any] = {
            key: getattr(scanner, key, None) if getattr(self, key) is None else getattr(self, key)
            for key in ("source_to_isocenter", "source_to_detector")
        }
        if isinstance(distances["source_to_isocenter"], tuple):  # plain scans take the far end of a range
            distances["source_to_isocenter"] = max(distances["source_to_isocenter"])
        if (self.feed is None) == (path == "helix"):
            raise CtsdkError("`geometry='helix'` goes with `feed`, the mm by which the source rises in each turn.")
        if path == "parallel":
            if pitch is None or self.source_to_isocenter is not None or self.source_to_detector is not None:
                raise CtsdkError("Parallel beams need `pixel_size`, in mm at the part, and no distances.")
            views = Trajectory.parallel(self.degrees(source), pixel_size=pitch, detector_shape=source.shape)
        elif None in distances.values() or pitch is None:
            raise CtsdkError(f"A {path} needs `source_to_isocenter`, `source_to_detector` and `pixel_size`, in mm.")
        elif distances["source_to_detector"] > 1e6:
            raise CtsdkError("`source_to_detector` is above 1,000,000 mm. Use `geometry='parallel'`.")
        else:
            views = Trajectory.helix(
                self.degrees(source), feed=self.feed or 0, pixel_size=pitch, detector_shape=source.shape, **distances
            )
        pose = np.eye(4)
        pose[:3, 3] = getattr(scanner, "isocenter", None) or 0
        return views.transformed(pose)


def path_named(geometry: Any) -> str | None:
    """Which of `PATHS` is meant, if any."""
    name = "circle" if geometry is None else geometry.lower() if isinstance(geometry, str) else None
    return name if name in PATHS else None


def swept_box(views: Trajectory) -> Grid:
    """What the views of a helix about z see: the field of view of its circle, drawn out along its travel."""
    rise = views.source[:, 2:] - views.source[:, 2].mean()
    level = Trajectory(views.vectors - rise * [0, 0, 1, 0, 0, 1, *[0] * 6], views.detector_shape)
    box = level.field_of_view(center=level.aim)
    return box.grown(box.bounds + np.outer([rise.min(), rise.max()], [0, 0, 1]))[0]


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
    if source and (path := path_named(geometry)):
        return Acquisition(circle.views(path, source, scanner, pitch))
    for flag in circle.given[:1]:
        raise CtsdkError(f"{flag} is for `geometry='circle'`, parallel or helix; any other has its own. Leave it out.")
    if is_path(geometry) and suffix(geometry) != ".zarr":
        return read_geometry(geometry, shape, pitch, options)
    value = load(geometry, lazy=True) if is_path(geometry) else geometry
    if isinstance(value, Plan | Scan):
        goal = value.goal if isinstance(value, Plan) else value.metadata.get("goal")
        told = Acquisition(value.views, value.scanner, value.part_pose, regions=value.regions, goal=goal)
        assumed = isinstance(value, Plan) and ASSUMED in value.diagnostics
        return replace(told, views=Trajectory(value.views.vectors, shape)) if shape and assumed else told
    if isinstance(value, Trajectory | Acquisition):
        return value if isinstance(value, Acquisition) else Acquisition(value)
    if not isinstance(value, np.ndarray | list | tuple):
        raise CtsdkError(f"`geometry` needs a plan or a scan, not a {type(value).__name__.lower()}.")
    return Acquisition(views_from(np.array(value, float, ndmin=2), shape, pitch))
