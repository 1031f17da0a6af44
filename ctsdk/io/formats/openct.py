"""OpenCT's JSON for free trajectories, which VGSTUDIO reconstructs from. It has a matrix for each view."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, naming
from ctsdk._base.tables import read_text
from ctsdk.data.acquisition import Acquisition
from ctsdk.data.plan import Plan
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.formats.poses import known_views

CENTERED = "OriginAtDetectorCenter.VerticalAxisRunningDownwards"
# Where the origin is, in widths and heights from the top left corner, and whether the second coordinate runs down.
FRAMES = {
    CENTERED: (0.5, 0.5, 1),
    "OriginAtDetectorCenter.VerticalAxisRunningUpwards": (0.5, 0.5, -1),
    "OriginAtDetectorTopLeftCorner": (0, 0, 1),
    "OriginAtDetectorBottomLeftCorner": (0, 1, -1),
}


def _to_pixels(frame: str, counts: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """The 3 x 3 matrix from detector coordinates to columns and rows."""
    left, top, down = FRAMES[frame]
    origin = counts * (left, top) - 0.5
    return np.array([[1 / pitch[0], 0, origin[0]], [0, down / pitch[1], origin[1]], [0, 0, 1]])


def write_openct(path: Path, plan: Plan) -> None:
    views = known_views(plan)
    counts = np.array(views.detector_shape[::-1])
    pitch = np.median(np.linalg.norm([views.u, views.v], axis=2), axis=1)
    aim = np.array(plan.scanner.isocenter) if plan.scanner and plan.scanner.isocenter else views.aim
    matrices = np.linalg.inv(_to_pixels(CENTERED, counts, pitch)) @ views.matrices
    if ((depths := matrices[:, 2:, 3:]) > 1e-6).all():
        matrices = matrices / depths
    box = views.field_of_view(center=aim)
    near, far = (float(np.median(np.linalg.norm(ends - aim, axis=1))) for ends in (views.source, views.detector))
    images = {"dataType": "UInt16", "fileType": "TIFF", "skipBytes": 0, "endianness": "Little", "directory": "."}
    description = {
        "version": {"major": 1, "minor": 0},
        "OpenCTJSON": {"versionMajor": 1, "versionMinor": 0, "revisionNumber": 0, "variant": "FreeTrajectoryCBCTScan"},
        "hints": None,
        "units": {"length": "Millimeter", "angle": "Degree"},
        "volumeName": path.stem,
        "projections": {
            "numProjections": len(views),
            "intensityDomain": True,
            "images": images | {"files": [f"projection_{view:04}.tif" for view in range(len(views))]},
            "detectorCoordinateFrame": CENTERED,
            "detectorCoordinateDimension": "Length",
            "matrices": matrices.tolist(),
        },
        "geometry": {
            "detectorPixel": counts.tolist(),
            "detectorSize": (counts * pitch).tolist(),
            "distanceSourceObject": near,
            "distanceObjectDetector": far,
            "mirrorDetectorAxis": "",
            "skipAngle": 0,
            "totalAngle": None,
            "objectBoundingBox": {"centerXYZ": list(box.center), "sizeXYZ": box.extent.tolist()},
        },
        "corrections": None,
    }
    path.write_text(json.dumps(description, indent=1), encoding="utf-8")


def read_openct(path: Path) -> Acquisition:
    description = json.loads(read_text(path, "OpenCT JSON"))
    with naming(path):
        try:
            return _acquisition(description, path.parent)
        except KeyError as error:
            raise CtsdkError(f"as OpenCT JSON it lacks {error}, or that value is unknown.") from None


def _acquisition(description: dict[str, Any], folder: Path) -> Acquisition:
    projections, geometry = description["projections"], description["geometry"]
    if (length := (description.get("units") or {}).get("length", "Millimeter")).strip().lower() != "millimeter":
        raise CtsdkError(f"its lengths are in {length}. Export it in Millimeter.")
    if not projections.get("matrices"):
        raise CtsdkError("it has no matrices. Export the free-trajectory variant, or use `geometry='circle'`.")
    matrices = np.array(projections["matrices"], float).reshape(-1, 3, 4)
    if (count := int(projections.get("numProjections") or 0)) not in (0, len(matrices)):
        raise CtsdkError(f"it declares {count} projections, but has {len(matrices)} matrices.")
    counts, size = np.array(geometry["detectorPixel"], int), np.array(geometry["detectorSize"], float)
    if not counts.shape == size.shape == (2,) or not ((counts > 0) & (size > 0) & np.isfinite(size)).all():
        raise CtsdkError("its detectorPixel and detectorSize must each be two numbers above 0.")
    pitch = size / counts
    step = {"Length": pitch, "PixelCount": np.ones(2)}[projections.get("detectorCoordinateDimension", "Length")]
    matrices = _to_pixels(projections.get("detectorCoordinateFrame", CENTERED), counts, step) @ matrices
    for axis in ({"U": 0, "V": 1}[letter] for letter in geometry.get("mirrorDetectorAxis") or ""):
        matrices[:, axis] = (counts[axis] - 1) * matrices[:, 2] - matrices[:, axis]

    def files(entry: dict[str, Any] | None) -> tuple[Path, ...]:
        entry = entry or {}
        names = entry.get("files") or filter(None, [entry.get("file")])
        return tuple(folder / PureWindowsPath(entry.get("directory") or "", name).as_posix() for name in names)

    corrections = description.get("corrections") or {}
    flat, dark, dead = (files(corrections.get(key)) or None for key in ("brightImages", "darkImage", "badPixelMask"))
    return Acquisition(
        Trajectory.from_matrices(matrices, (counts[1], counts[0]), pitch[0]),
        images=files(projections.get("images")),
        flat=flat,
        dark=dark,
        dead=dead,
        line_integrals=not projections.get("intensityDomain", True),
    )
