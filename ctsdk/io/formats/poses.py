"""Tables of views or of 3 x 4 matrices, and the matrix that says how a part is mounted."""

import re
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, naming, reading
from ctsdk._base.paths import PathLike, is_path, suffix
from ctsdk._base.tables import numbers_in, read_numbers, read_table, read_text, write_table
from ctsdk.data.acquisition import ASSUMED, UNKNOWN_SHAPE, Pitch, Shape
from ctsdk.data.plan import Plan
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner

COLUMNS = [f"{vector}_{axis}" for vector in ("source", "detector", "u", "v") for axis in "xyz"]
ROBOT = [f"{tool}_{key}" for tool in ("source", "detector") for key in ("px", "py", "pz", "qw", "qx", "qy", "qz")]
MATRIX = [f"p{row}{column}" for row in "123" for column in "1234"]
SHORT = {"s": "source", "src": "source", "d": "detector", "det": "detector"}
ALIASES = {f"{short}{axis}": f"{name}_{axis}" for short, name in SHORT.items() for axis in "xyz"}
ANGLE = dict.fromkeys(("angles", "angledeg", "anglesdeg", "degrees", "deg", "theta", "phi", "rotation"), "angle")
ANGLE |= dict.fromkeys(("view", "index", "projection", "image", "frame", "number", "time"), "other")
# Formats that have no place for the detector get it as a comment.
DETECTOR = re.compile(r"ctsdk: (?:(\d+) rows and (\d+) columns of )?pixels ([\d.e+-]+) mm high and ([\d.e+-]+) mm wide")


def detector_note(plan: Plan) -> str:
    height, width = (float(np.median(np.linalg.norm(step, axis=1))) for step in (plan.views.v, plan.views.u))
    shape = "" if ASSUMED in plan.diagnostics else "{} rows and {} columns of ".format(*plan.views.detector_shape)
    return f"ctsdk: {shape}pixels {height:.12g} mm high and {width:.12g} mm wide"


def noted_detector(text: str) -> tuple[Shape, Pitch]:
    if not (note := DETECTOR.search(text)):
        return None, None
    return ((int(note[1]), int(note[2])) if note[1] else None), (float(note[3]), float(note[4]))


def known_views(plan: Plan) -> Trajectory:
    """The views, for a format that depends on the detector's shape."""
    if ASSUMED in plan.diagnostics:
        raise CtsdkError("This format needs the detector's shape, which the plan's file did not give. Add `scanner`.")
    return plan.views


def read_views(path: PathLike, detector_shape: Shape, pixel_size: Pitch = None) -> Trajectory:
    """Rows of 12 numbers as in ASTRA's `cone_vec`, or matrices. The contents tell which."""
    values, noted = _read_values(Path(path))
    with naming(path):
        return views_from(values, noted or detector_shape, pixel_size)


def views_from(values: np.ndarray, detector_shape: Shape, pixel_size: Pitch) -> Trajectory:
    if values.ndim == 3:
        if detector_shape is None:
            raise CtsdkError("Matrices do not give the detector's shape. Add `scanner`, or import their images.")
        return Trajectory.from_matrices(values, detector_shape, pixel_size and pixel_size[1])
    views = Trajectory.from_vectors(values, detector_shape or UNKNOWN_SHAPE)
    steps = np.linalg.norm(views.frames[:, :, :2], axis=1).max(axis=1)
    for view in np.flatnonzero(steps > np.linalg.norm(views.detector - views.source, axis=1) / 4)[:1]:
        raise CtsdkError(
            f"View {view} (counted from 0) has pixels of {steps[view]:.4g} mm, so the rows are not source, "
            f"detector, u and v. If they are 3 x 4 matrices, add the header {','.join(MATRIX)}."
        )
    return views


def _read_values(path: Path) -> tuple[np.ndarray, Shape]:
    if suffix(path) == ".npy":
        with reading(path, "an array of views"):
            return np.array(np.load(path, mmap_mode="r", allow_pickle=False)[:1_000_001], float, ndmin=2), None
    table = read_table(path, COLUMNS + MATRIX, ALIASES, numeric=True)
    width = mode([sum(map(bool, cells)) for _, cells in table.rows] or [0])
    if set(MATRIX) & set(table.header):
        values = numbers_in(table, MATRIX)
    elif width == 4 and not table.header:
        values = numbers_in(table, ("x", "y", "z", "t"))
        if len(values) % 3:
            raise CtsdkError(f"{path} has {len(values)} rows of 4 numbers, but each matrix needs 3 of them.")
    elif 0 <= (more := width - len(COLUMNS + ROBOT)) <= 2 and not table.header:
        values = numbers_in(table, COLUMNS + ROBOT + ["table_angle", "source_to_isocenter"][:more])
        if not np.allclose(values[:, :3], values[:, 12:15], atol=0.01):
            raise CtsdkError(f"{path} has {width} columns. Add a header that names {', '.join(COLUMNS)}.")
        return values[:, :12], None
    else:
        return numbers_in(table, COLUMNS, "mm"), None
    return values.reshape(-1, 3, 4), noted_detector(read_text(path, "a text table"))[0]


def via_path(path: Path) -> Path:
    """Where the via points of a plan's table are."""
    return path.with_suffix(f".via{path.suffix}")


def write_plan_csv(path: Path, plan: Plan) -> None:
    poses = plan.path  # all at once, so that the quaternions' signs follow on through the via points
    beam, normal = unit(poses.detector - poses.source), unit(np.cross(poses.u, poses.v))
    facing = -normal * np.sign(np.sum(normal * beam, axis=1, keepdims=True))
    rows = np.hstack([poses.vectors, poses.source, _turns(poses.u, beam), poses.detector, _turns(poses.u, facing)])
    if plan.via_after is not None:
        places = plan.via_after + 1 + np.arange(len(plan.via_after))
        via = [[*row, view] for row, view in zip(rows[places].tolist(), plan.via_after.tolist(), strict=True)]
        write_table(via_path(path), [*COLUMNS, *ROBOT, "after_view"], via)
        rows = np.delete(rows, places, axis=0)
    table = {} if plan.table_angles is None else {"table_angle": plan.table_angles}
    if table and plan.scanner and plan.scanner.isocenter and isinstance(plan.scanner.source_to_isocenter, tuple):
        table["source_to_isocenter"] = np.linalg.norm(plan.views.source - plan.scanner.isocenter, axis=1)
    write_table(path, [*COLUMNS, *ROBOT, *table], np.column_stack([rows, *table.values()]).tolist())


def _turns(across: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """Quaternions (w, x, y, z) that turn z to `forward`, and x as near to `across` as it can be."""
    from scipy.spatial.transform import Rotation

    y = unit(np.cross(forward, across))
    turns = np.roll(Rotation.from_matrix(np.stack([np.cross(y, forward), y, forward], axis=2)).as_quat(True), 1, axis=1)
    # q and -q are one turn, but a controller that interpolates between them goes the long way round.
    flips = np.where(np.sum(turns[1:] * turns[:-1], axis=1) < 0, -1, 1)
    return turns * np.cumprod([1, *flips])[:, None] + 0.0


def write_matrices(path: Path, plan: Plan) -> None:
    matrices = known_views(plan).matrices + 0.0
    if suffix(path) == ".npy":
        with path.open("wb") as file:
            np.save(file, matrices)
        return
    blocks = ("".join(" ".join(map(repr, row)) + "\n" for row in matrix) for matrix in matrices.tolist())
    title = f"# 3 x 4 matrices from (x, y, z, 1) in mm to w (column, row, 1)\n# {detector_note(plan)}\n"
    path.write_text(title + "\n".join(blocks), encoding="utf-8")


def read_part_pose(source: Any) -> np.ndarray:
    """The 4 x 4 matrix from CAD to rig coordinates, given as an array, a table or a .npy file."""
    if source is None:
        return np.eye(4)
    name = "`part_pose`"
    if is_path(source):
        name = f"{name} {source}"
        with reading(source, "a matrix"):
            is_array = suffix(source) == ".npy"
            source = np.load(source, allow_pickle=False) if is_array else read_numbers(source, ("x", "y", "z", "t"))
    pose = np.array(source, dtype=float)
    if pose.shape != (4, 4) or not np.isfinite(pose).all() or not np.allclose(pose[3], (0, 0, 0, 1)):
        raise CtsdkError(f"{name} must be a 4 x 4 matrix whose last row is 0 0 0 1, with the shift in its last column.")
    left, stretch, right = np.linalg.svd(pose[:3, :3])
    if np.abs(stretch - 1).max() > 0.01 or np.linalg.det(pose[:3, :3]) < 0:
        raise CtsdkError(f"{name} scales or mirrors the part. It may only turn and shift it.")
    pose[:3, :3] = left @ right  # a typed matrix is rounded, and no longer quite a rotation
    return pose


def read_angles(path: PathLike) -> np.ndarray:
    """In degrees: one on each line, or a column named angle."""
    if suffix(path) == ".npy":
        with reading(path, "an array of angles"):
            return np.load(path, mmap_mode="r", allow_pickle=False).astype(float).ravel()
    table = read_table(path, ["angle"], ANGLE, numeric=True)
    if table.header and "angle" not in table.header:
        raise CtsdkError(f"{path} has no column named angle. Name it so, or give only the angles, one on each line.")
    return numbers_in(table, ["angle"], "degrees")[:, 0]


def pixel_pitch(pixel_size: Any, scanner: Scanner | None, shape: Shape = None) -> Pitch:
    """The mm between rows and between columns: from `pixel_size`, else from a scanner that fits the images."""
    if pixel_size is None:
        if scanner is None or scanner.pixel_size is None:
            return None
        if "detector_shape" in scanner.model_fields_set and shape not in (None, scanner.detector_shape):
            raise CtsdkError(f"The images have the shape {shape}, but the scanner's is {scanner.detector_shape}.")
        pixel_size = scanner.pixel_size
    height, width = np.broadcast_to(np.asarray(pixel_size, float), 2).tolist()
    if not (0 < height <= 1e3 and 0 < width <= 1e3):
        raise CtsdkError(f"`pixel_size` must be above 0 and at most 1,000 mm, not {pixel_size}.")
    return height, width
