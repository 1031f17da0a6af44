"""What `--geometry` names: a file, an object, or a circle."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.data.acquisition import ASSUMED, Acquisition
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.errors import CtsdkError, reading
from ctsdk.formats.files import load, reader
from ctsdk.formats.poses import Pitch, Shape, read_angles, views_from
from ctsdk.formats.projections import Projections
from ctsdk.geometry.circle import revolved
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.registry import Settings
from ctsdk.storage.outputs import PathLike, is_path, suffix


@dataclass(frozen=True)
class Circle:
    """The flags of `--geometry circle`."""

    source_to_isocenter: float | None
    source_to_detector: float | None
    angles: Any
    angle_step: float | None
    first_angle: float | None

    @property
    def given(self) -> list[str]:
        return [f"--{key.replace('_', '-')}" for key, value in vars(self).items() if value is not None]

    def degrees(self, source: Projections) -> np.ndarray:
        count = len(source.images)
        if count == 1:
            raise CtsdkError(f"{source.name} holds 1 image. Give one for each view, or a sinogram as a 2D .npy file.")
        if (self.angles is None) == (self.angle_step is None):
            raise CtsdkError(
                f"A circle needs either --angles FILE or --angle-step DEGREES; {count} images over a whole turn "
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
            raise CtsdkError("A circle needs --source-to-isocenter, --source-to-detector and --pixel-size, in mm.")
        if not 0 < near < far <= 1e6:
            raise CtsdkError(
                f"--source-to-isocenter ({near:g}) must be above 0 and below --source-to-detector ({far:g})."
            )
        rig = [[0, -near, 0], [0, far - near, 0], [pitch[1], 0, 0], [0, 0, -pitch[0]]]
        pose = np.eye(4)
        pose[:3, 3] = getattr(scanner, "isocenter", None) or 0
        return revolved(rig, self.degrees(source), source.shape).transformed(pose)


def pixel_pitch(pixel_size: Any, scanner: Scanner | None, shape: Shape = None) -> Pitch:
    """The mm between rows and between columns: from --pixel-size, else from a scanner that fits the images."""
    if pixel_size is None:
        if scanner is None or scanner.pixel_size is None:
            return None
        if "detector_shape" in scanner.model_fields_set and shape not in (None, scanner.detector_shape):
            raise CtsdkError(f"The images have the shape {shape}, but the scanner's is {scanner.detector_shape}.")
        pixel_size = scanner.pixel_size
    height, width = np.broadcast_to(np.asarray(pixel_size, float), 2).tolist()
    if not (0 < height <= 1e3 and 0 < width <= 1e3):
        raise CtsdkError(f"--pixel-size must be above 0 and at most 1,000 mm, not {pixel_size}.")
    return height, width


def read_geometry(path: PathLike, shape: Shape, pitch: Pitch, options: Settings = None) -> Acquisition:
    plugin = reader(path, "plan", options)
    with reading(path, f"a geometry in the format {plugin.name}"):
        told = plugin.read_geometry(Path(path), shape, pitch)
    if not isinstance(told, Acquisition):
        raise plugin.fault(f"a {type(told).__name__}, not a ctsdk.Acquisition")
    return told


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
        raise CtsdkError(f"{flag} is for --geometry circle; any other geometry has its own. Leave it out.")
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
        raise CtsdkError(f"--geometry needs a plan or a scan, not a {type(value).__name__.lower()}.")
    return Acquisition(views_from(np.array(value, float, ndmin=2), shape, pitch))
