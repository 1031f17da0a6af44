"""Nikon's .xtekct files. Nikon publishes no definition; the signs are those that CIL checked on real scans."""

import math
import re
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import numpy as np

from ctsdk._base.errors import CtsdkError, naming, warn
from ctsdk._base.tables import read_text
from ctsdk.data.acquisition import Acquisition
from ctsdk.geometry.grid import MM_PER_UNIT
from ctsdk.geometry.trajectory import revolved
from ctsdk.io.formats.images import MAX_IMAGES
from ctsdk.io.formats.parameters import Fields, numbered_images, tube, without_closing
from ctsdk.io.formats.poses import Shape
from ctsdk.physics.scanner import Scanner

GEOMETRIC = re.compile("offset|tilt|roll|yaw|pitch|skew|slant|shift|rotat|angle|helix|helical|flip|mirror")
# These say where Nikon's own software puts its volume and looks for the axis, not where the rays go.
HARMLESS = re.compile("offset[xyz]|automatic.*|virtual.*")
UNCORRECTED = {"coefx4": 0, "coefx3": 0, "coefx2": 0, "coefx1": 1, "coefx0": 0, "scattering": 0}


def read_nikon(path: Path, detector_shape: Shape) -> Acquisition:
    text = read_text(path, "a Nikon parameter file")
    with naming(path):
        fields = Fields(text, ("xtekct", "xrays"))  # the others are the state of its software
        shape = fields.shape("DetectorPixelsY", "DetectorPixelsX", detector_shape)
        rig, centered = _rig(fields, shape)
        if fields.number("AngleFile_Use", 0):
            raise CtsdkError("its AngleFile_Use cannot be applied. Set it to False to take even steps of AngularStep.")
        step, count = fields.number("AngularStep", signed=True), fields.count("Projections", MAX_IMAGES)
        views = revolved(rig, fields.number("InitialAngle", 0) + step * np.arange(count) - 180, shape)
        window = _region(fields, "Y", shape[0]), _region(fields, "X", shape[1])
        for key in sorted(fields.unused):
            if GEOMETRIC.search(key) and not HARMLESS.fullmatch(key) and fields.number(fields.values[key][0], 0):
                fields.refuse(fields.values[key][0])
        if any(fields.number(key, plain) != plain for key, plain in UNCORRECTED.items()):
            warn(f"{path} asks for Nikon's beam-hardening or scatter correction. The images are imported without it.")
        images, whole_turn = _images(fields, path.parent), abs(count * abs(step) - 360) <= abs(step) / 2
        return Acquisition(
            views.cropped(*window),
            _scanner(fields),
            images=without_closing(images, count) if whole_turn else images,
            flat=fields.number("WhiteLevel", 0) or None,
            resample=lambda _, image: image[window],
            find_axis=not centered and bool(fields.number("AutomaticCentreOfRotation", 0)),
        )


def _rig(fields: Fields, shape: tuple[int, int]) -> tuple[np.ndarray, bool]:
    """Source, detector, u and v in the frame of the turntable, and whether the file placed its axis."""
    from scipy.spatial.transform import Rotation

    if (mm := MM_PER_UNIT.get(fields.text("Units").lower() or "mm")) is None:
        raise CtsdkError(f"its Units are '{fields.text('Units')}'. Give the lengths in mm.")
    near, far = fields.distances("SrcToObject", "SrcToDetector")
    height, width = fields.number("DetectorPixelSizeY"), fields.number("DetectorPixelSizeX")
    # Older files give the axis by where it crosses the detector's top and bottom edges.
    top, bottom = fields.number("CentreOfRotationTop", 0), fields.number("CentreOfRotationBottom", 0)
    older = np.array([(top + bottom) / 2 * near / far, -math.degrees(math.atan2(top - bottom, shape[0] * height))])
    newer = np.array([fields.number("ObjectOffsetX", 0), fields.number("ObjectRoll", 0)])
    if older.any() and newer.any() and not np.allclose(older, newer, rtol=0.02, atol=1e-3):
        raise CtsdkError("its CentreOfRotationTop and Bottom contradict ObjectOffsetX and ObjectRoll. Keep one pair.")
    offset, roll = newer if newer.any() else older
    # The beam runs along y. Images are as seen from behind the detector, with their first row at the top.
    detector = [-fields.number("DetectorOffsetX", 0), far - near, fields.number("DetectorOffsetY", 0)]
    rig = np.array([[0, -near, 0], detector, [-width, 0, 0], [0, 0, -height]])
    rig[:2, 0] += offset
    lean = Rotation.from_euler("XY", [-fields.number("ObjectTilt", 0), roll], degrees=True)
    return mm * lean.inv().apply(rig), bool(offset or roll)


def _region(fields: Fields, axis: str, size: int) -> slice:
    start = fields.count(f"RegionStart{axis}", size - 1, 0)
    # A file whose detector was made smaller by hand often keeps the old region.
    return slice(start, min(start + (fields.count(f"RegionPixels{axis}", 16384, 0) or size), size))


def _scanner(fields: Fields) -> Scanner | None:
    with suppress(ValueError):
        thickness = fields.number("Filter_ThicknessMM", 0)
        return tube(fields, "XraykV", [(fields.text("Filter_Material"), thickness)] if thickness else [])
    return None


def _images(fields: Fields, folder: Path) -> tuple[Path, ...]:
    inner = folder / PureWindowsPath(fields.text("InputFolderName")).name
    stem = (fields.text("InputName") or fields.text("Name")) + (fields.text("InputSeparator") or "_")
    return numbered_images(inner if inner.is_dir() else folder, stem)
