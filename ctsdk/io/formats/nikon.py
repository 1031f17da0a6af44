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
from ctsdk.io.formats.images import MAX_IMAGES, image_files, in_order, irregularity
from ctsdk.io.formats.poses import Shape
from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner

GEOMETRIC = re.compile("offset|tilt|roll|yaw|pitch|skew|slant|shift|rotat|angle|helix|helical|flip|mirror")
# These say where Nikon's own software puts its volume and looks for the axis, not where the rays go.
HARMLESS = re.compile("offset[xyz]|automatic.*|virtual.*")
UNCORRECTED = {"coefx4": 0, "coefx3": 0, "coefx2": 0, "coefx1": 1, "coefx0": 0, "scattering": 0}


class Fields:
    """The file's keys in any letter case. It remembers which were asked for."""

    def __init__(self, text: str) -> None:
        self.values: dict[str, tuple[str, str]] = {}
        self.unused: set[str] = set()
        section = "[xtekct]"
        for line in (line.strip() for line in text.splitlines() if not line.lstrip().startswith(("#", ";"))):
            name, equals, value = (part.strip().strip('"') for part in line.partition("="))
            section = line.lower() if line.startswith("[") else section
            if equals and section in ("[xtekct]", "[xrays]"):  # the others are the state of its software
                if self.values.get(name.lower(), (name, value))[1] != value:
                    raise CtsdkError(f"it gives {name} twice. Remove one.")
                self.values[name.lower()] = name, value
                self.unused.add(name.lower())
            elif equals:
                self.values.setdefault(name.lower(), (name, value))

    def text(self, key: str) -> str:
        return self.values.get(key.lower(), ("", ""))[1]

    def number(self, key: str, default: float | None = None) -> float:
        """Without a default it must be there, and but for the step be above 0."""
        self.unused.discard(key.lower())
        text = self.text(key)
        if not text and default is not None:
            return default
        if not text:
            raise CtsdkError(f"it does not give {key}. Copy the whole file again.")
        with suppress(ValueError):
            value = float({"true": "1", "false": "0"}.get(text.lower(), text).replace(",", "."))
            if math.isfinite(value) and (value > 0 or default is not None or key == "AngularStep"):
                return value
        raise CtsdkError(f"its {key} is '{text[:40]}', but must be a number{' above 0' if default is None else ''}.")

    def count(self, key: str, most: int, default: float | None = None) -> int:
        if (value := self.number(key, default)) % 1 or not 0 <= value <= most:
            raise CtsdkError(f"its {key} is {self.text(key)}, but must be a whole number up to {most:,}.")
        return int(value)


def read_nikon(path: Path, detector_shape: Shape) -> Acquisition:
    text = read_text(path, "a Nikon parameter file")
    with naming(path):
        fields = Fields(text)
        shape = fields.count("DetectorPixelsY", 16384), fields.count("DetectorPixelsX", 16384)
        if detector_shape not in (None, shape):
            sizes = [" x ".join(map(str, size)) for size in (shape, detector_shape)]
            raise CtsdkError("it describes images of {} pixels, but these have {}.".format(*sizes))
        rig, centered = _rig(fields, shape)
        if fields.number("AngleFile_Use", 0):
            raise CtsdkError("its AngleFile_Use cannot be applied. Set it to False to take even steps of AngularStep.")
        steps = fields.number("AngularStep") * np.arange(fields.count("Projections", MAX_IMAGES))
        views = revolved(rig, fields.number("InitialAngle", 0) + steps - 180, shape)
        window = _region(fields, "Y", shape[0]), _region(fields, "X", shape[1])
        for key in sorted(fields.unused):
            if GEOMETRIC.search(key) and not HARMLESS.fullmatch(key) and fields.number(fields.values[key][0], 0):
                raise CtsdkError(
                    "its {}={} cannot be applied. Give the geometry as a table.".format(*fields.values[key])
                )
        if any(fields.number(key, plain) != plain for key, plain in UNCORRECTED.items()):
            warn(f"{path} asks for Nikon's beam-hardening or scatter correction. The images are imported without it.")
        return Acquisition(
            views.cropped(*window),
            _scanner(fields),
            images=_without_closing(_images(fields, path.parent), len(views), fields.number("AngularStep")),
            flat=fields.number("WhiteLevel", 0) or None,
            resample=lambda _, image: image[window],
            find_axis=not centered and bool(fields.number("AutomaticCentreOfRotation", 0)),
        )


def _rig(fields: Fields, shape: tuple[int, int]) -> tuple[np.ndarray, bool]:
    """Source, detector, u and v in the frame of the turntable, and whether the file placed its axis."""
    from scipy.spatial.transform import Rotation

    if (mm := MM_PER_UNIT.get(fields.text("Units").lower() or "mm")) is None:
        raise CtsdkError(f"its Units are '{fields.text('Units')}'. Give the lengths in mm.")
    near, far = fields.number("SrcToObject"), fields.number("SrcToDetector")
    if far <= near:
        raise CtsdkError(f"its SrcToDetector ({far:g}) must be larger than its SrcToObject ({near:g}).")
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
    """The tube, if the file describes one that ctsdk can model."""
    with suppress(ValueError):
        material, thickness = fields.text("Filter_Material"), fields.number("Filter_ThicknessMM", 0)
        filters = {str(Material.parse(material).formula): thickness} if thickness else {}
        return Scanner(voltage=fields.number("XraykV"), filters=filters)
    return None


def _without_closing(images: tuple[Path, ...], count: int, step: float) -> tuple[Path, ...]:
    """A full turn may end with one more frame, at 360 degrees, that repeats the first and is not counted."""
    if abs(count * abs(step) - 360) > abs(step) / 2 or len(images) not in (count, count + 1):
        return images
    if problem := irregularity(images):  # or the closing frame would make up for a lost one
        raise CtsdkError(f"its images are not all there: {problem}. Copy them again.")
    return images[:count]


def _images(fields: Fields, folder: Path) -> tuple[Path, ...]:
    """NAME_0001.tif and so on; the folder often also holds shading images and slices."""
    inner = folder / PureWindowsPath(fields.text("InputFolderName")).name
    files = image_files(inner if inner.is_dir() else folder)
    stem = fields.text("InputName") or fields.text("Name")
    name = re.compile(re.escape(stem + (fields.text("InputSeparator") or "_")) + r"\d+", re.IGNORECASE)
    return tuple(in_order(file for file in files if name.fullmatch(file.stem)))
