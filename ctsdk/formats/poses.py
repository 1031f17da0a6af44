"""Tables of views, and the matrix that says how a part is mounted."""

from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.data.plan import Plan
from ctsdk.errors import CtsdkError, reading
from ctsdk.formats.tables import read_numbers, write_table
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.storage.outputs import PathLike, suffix

COLUMNS = [f"{vector}_{axis}" for vector in ("source", "detector", "u", "v") for axis in "xyz"]


def read_views(path: PathLike, detector_shape: tuple[int, int]) -> Trajectory:
    rows = read_numbers(path, COLUMNS, unit="mm")
    try:
        return Trajectory.from_vectors(rows, detector_shape)
    except CtsdkError as error:
        raise CtsdkError(f"{path}: {error}") from None


def read_plan_csv(path: Path) -> Plan:
    """A table does not give the detector's shape, so that of the default scanner stands in."""
    views = read_views(path, Scanner().detector_shape)
    return Plan(views, np.arange(len(views)))


def write_plan_csv(path: Path, plan: Plan) -> None:
    write_table(path, COLUMNS, plan.views.vectors.tolist())


def read_part_pose(source: Any) -> np.ndarray:
    """The 4 x 4 matrix from CAD to rig coordinates, given as an array, a table or a .npy file."""
    if source is None:
        return np.eye(4)
    name = "--part-pose"
    if isinstance(source, str) or hasattr(source, "__fspath__"):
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
