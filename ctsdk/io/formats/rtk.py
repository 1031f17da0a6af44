"""RTK's geometry in XML. Its detector coordinates are in mm, and the images' centres are taken as their origin."""

import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from ctsdk._base.errors import CtsdkError, naming
from ctsdk._base.tables import read_text
from ctsdk.data.acquisition import UNKNOWN_SHAPE, Acquisition
from ctsdk.data.plan import Plan
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.formats.poses import Pitch, Shape, detector_note, noted_detector

ROOT = "RTKThreeDCircularGeometry"
RADIUS = "RadiusCylindricalDetector"
# A view's frame is turned by the angles. In it the source is at (offsets, distance), and the detector is across z.
FIELDS = (
    *("InPlaneAngle", "OutOfPlaneAngle", "GantryAngle"),
    *("SourceOffsetX", "SourceOffsetY", "SourceToIsocenterDistance"),
    *("ProjectionOffsetX", "ProjectionOffsetY", "SourceToDetectorDistance"),
)
KNOWN = {name.lower(): name for name in (*FIELDS, RADIUS)} | {"angle": "GantryAngle"}


def _frames(values: np.ndarray) -> np.ndarray:
    """(views, 3, 3): each frame's axes as rows."""
    return Rotation.from_euler("ZXY", -values[:, :3], degrees=True).as_matrix()


def _matrices(values: np.ndarray) -> np.ndarray:
    """To mm on the detector, scaled as RTK does, which checks them against the other fields."""
    frames, source = _frames(values), values[:, 3:6, None]
    camera = np.zeros((len(values), 3, 3))
    camera[:, 0, 0] = camera[:, 1, 1] = -values[:, 8]
    camera[:, :2, 2], camera[:, 2, 2] = values[:, 3:5] - values[:, 6:8], 1
    return camera @ np.concatenate([frames, -source], axis=2)


def write_rtk(path: Path, plan: Plan) -> None:
    views = plan.views
    x, y = unit(views.u), unit(views.v)
    pitches = np.linalg.norm(views.frames[:, :, :2], axis=1)
    if np.abs(np.sum(x * y, axis=1)).max() > 1e-3 or not np.allclose(pitches, pitches[0], rtol=1e-3, atol=0):
        raise CtsdkError("RTK needs u across v, and one pixel size in all views. Write matrices (.txt) instead.")
    with warnings.catch_warnings(action="ignore"):  # at gimbal lock any of the equal answers will do
        angles = -Rotation.from_matrix(np.stack([x, y, np.cross(x, y)], axis=1)).as_euler("ZXY", degrees=True) % 360
    source, detector = (np.einsum("nij,nj->ni", _frames(angles), point) for point in (views.source, views.detector))
    values = np.column_stack([angles, source, detector[:, :2], source[:, 2] - detector[:, 2]])
    lines = ['<?xml version="1.0"?>', "<!DOCTYPE RTKGEOMETRY>", f"<!-- {detector_note(plan)} -->"]
    lines.append(f'<{ROOT} version="3">')
    for row, matrix in zip(values.tolist(), _matrices(values).tolist(), strict=True):
        lines += ["  <Projection>", *(f"    <{name}>{x!r}</{name}>" for name, x in zip(FIELDS, row, strict=True))]
        lines += ["    <Matrix>", *(f"      {' '.join(map(repr, line))}" for line in matrix), "    </Matrix>"]
        lines.append("  </Projection>")
    path.write_text("\n".join([*lines, f"</{ROOT}>\n"]), encoding="utf-8")


def _parse(text: str) -> tuple[np.ndarray, float]:
    """(views, fields) and the detector's radius. As in RTK, a field keeps its value until it is given again."""
    root = ElementTree.fromstring(text.lstrip())
    if root.tag != ROOT or root.get("version") not in ("2", "3"):
        raise CtsdkError(f"it is not a {ROOT} of version 2 or 3.")
    state, stated = dict.fromkeys(KNOWN.values(), 0.0), {}
    rows: list[list[float]] = []
    for child in root:
        is_view = child.tag.lower() == "projection"
        for element in child if is_view else [child]:
            name = element.tag.lower()
            if name == "matrix":
                stated[len(rows)] = np.array((element.text or "").split(), float).reshape(3, 4)
            elif name in KNOWN:
                state[KNOWN[name]] = float(element.text or "")
            else:
                raise CtsdkError(f"its {element.tag} cannot be applied. Remove it if it does not affect the images.")
        if is_view:
            rows.append([state[name] for name in FIELDS])
    values = np.array(rows)
    if not rows or not np.isfinite([*values.ravel(), state[RADIUS]]).all():
        raise CtsdkError("it holds no Projection, or a number that is not finite.")
    if not values[:, 8].all():
        raise CtsdkError("its SourceToDetectorDistance is 0, which means parallel beams. They are not supported.")
    matrices = _matrices(values)
    for view in (view for view in stated if not np.allclose(stated[view], matrices[view], rtol=1e-5, atol=0.01)):
        raise CtsdkError(f"the Matrix of Projection {view} (counted from 0) contradicts its other fields.")
    return values, state[RADIUS]


def read_rtk(path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
    text = read_text(path, "an RTK geometry")
    noted, pitch = noted_detector(text)
    with naming(path):
        values, radius = _parse(text)
        if (pitch := pixel_size or pitch) is None:
            raise CtsdkError("RTK's files do not give the size of a pixel. Add `pixel_size` MM, or a `scanner`.")
        shape = (detector_shape or noted if pixel_size else noted or detector_shape) or UNKNOWN_SHAPE
        return _flattened(values, radius, shape, pitch) if radius else Acquisition(_views(values, shape, pitch))


def _views(values: np.ndarray, shape: tuple[int, int], pitch: tuple[float, float]) -> Trajectory:
    detector = np.column_stack([values[:, 6:8], values[:, 5] - values[:, 8]])
    steps = np.broadcast_to([[pitch[1], 0, 0], [0, pitch[0], 0]], (len(values), 2, 3))
    local = np.concatenate([values[:, None, 3:6], detector[:, None], steps], axis=1)
    return Trajectory.from_vectors((local @ _frames(values)).reshape(-1, 12), shape)


def _flattened(values: np.ndarray, radius: float, shape: tuple[int, int], pitch: tuple[float, float]) -> Acquisition:
    """A cylindrical detector as the flat one that touches it, onto which each image is resampled."""
    from scipy.ndimage import map_coordinates

    rows, columns = (np.arange(count) - (count - 1) / 2 for count in shape)
    arcs = values[:, 6:7] + columns * pitch[1]  # (views, columns)
    source_x, distance = values[:, 3:4], values[:, 8:9]
    shrink = 1 - radius * (1 - np.cos(arcs / radius)) / distance  # the depths of the pixels
    flat_x = source_x + (radius * np.sin(arcs / radius) - source_x) / shrink
    if not ((shrink > 0.5).all() and (np.diff(flat_x) > 0).all()):
        raise CtsdkError(f"with this {RADIUS} the fan is too wide for a flat detector. Check `pixel_size`.")
    count = int(np.ptp(flat_x, axis=1).min() / pitch[1]) + 1
    flat = values.copy()
    flat[:, 6] = (flat_x[:, 0] + flat_x[:, -1]) / 2

    def resample(view: int, image: np.ndarray) -> np.ndarray:
        x = flat[view, 6] + (np.arange(count) - (count - 1) / 2) * pitch[1]
        column, depth = (np.interp(x, flat_x[view], known) for known in (np.arange(shape[1]), shrink[view]))
        above = (values[view, 7] - values[view, 4]) / pitch[0]  # the detector's centre over the source, in rows
        row = (rows[:, None] + above) * depth - above - rows[0]
        found = map_coordinates(image, [row, np.broadcast_to(column, row.shape)], order=1, mode="nearest")
        return np.where(np.abs(row + rows[0]) <= shape[0] / 2, found, np.float32("nan"))

    return Acquisition(_views(flat, (shape[0], count), pitch), resample=resample)
