"""Placing a part in a scanner, and checking that the views can show it."""

from collections.abc import Sequence

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner


def _reach(part: Part, pose: np.ndarray, isocenter: Sequence[float]) -> float:
    points = part.outline @ pose[:3, :3].T + pose[:3, 3]
    return float(np.linalg.norm(points - isocenter, axis=1).max())


def fitted(scanner: Scanner, part: Part, pose: np.ndarray) -> Scanner:
    """The scanner with the isocentre and pixel size that it left open, and its spectrum as a table."""
    isocenter = scanner.isocenter or tuple((pose @ (*part.grid.center, 1))[:3].tolist())
    reach = _reach(part, pose, isocenter)
    pitch = scanner.pixel_size or scanner.fitting_pixel_size(reach + max(part.grid.voxel_size))
    room = scanner.source_to_detector - scanner.source_distances[1]
    if reach > room and not scanner.allow_overflow and scanner.clearance is None:
        raise CtsdkError(
            f"The part reaches {reach:.0f} mm from the isocentre, and so would hit the detector at {room:g} mm. "
            "Check `units` and `part_pose`, raise the scanner's source_to_detector, or give `clearance`."
        )
    return scanner.tabulated().model_copy(update={"isocenter": isocenter, "pixel_size": pitch})


def check_views(views: Trajectory, scanner: Scanner, part: Part, pose: np.ndarray, regions: Sequence[Ball]) -> None:
    """Refuse views, given in the part's coordinates, that would crop the part or run into it."""
    inside, seen = [], []
    for start in range(0, len(views), 256):
        batch = views[start : start + 256]
        depths = batch.project(part.outline)[1]
        inside.append((depths <= 0).any(axis=1) & (depths > 0).any(axis=1))
        seen.append(batch.sees(part.outline))
    if (count := np.concatenate(inside).sum()) and not scanner.allow_overflow:
        raise CtsdkError(
            f"In {count} of {len(views)} views the part reaches back to the source. Check `units` and `part_pose`, "
            "or raise the scanner's source_to_isocenter."
        )
    count = np.count_nonzero(~np.concatenate(seen))
    # Views from nearer than the far end of a range are meant to show only some of the part.
    near, far = scanner.source_distances
    if near < far and scanner.isocenter:
        distances = np.linalg.norm(views.transformed(pose).source - scanner.isocenter, axis=1)
        count = np.count_nonzero(~np.concatenate(seen) & np.isclose(distances, far))
    if count and not scanner.allow_overflow:
        fix = "Check that the part and the views belong together, and `part_pose`."
        if scanner.isocenter and (reach := _reach(part, pose, scanner.isocenter)) < scanner.source_distances[1]:
            pitch = scanner.fitting_pixel_size(reach)
            fix = f"About the isocentre, it fits from every side with pixel_size = {pitch:g} in the scanner file."
        raise CtsdkError(
            f"The part does not fit the detector in {count} of {len(views)} views. {fix} "
            "To scan only a region of it, set allow_overflow = true there and give `roi`."
        )
    if count:
        warn(f"The part overflows the detector in {count} of {len(views)} views; only what all see is reliable.")
        for region in regions or (part.enclosure,):
            if missing := np.count_nonzero(~views.sees(region.center)):
                raise CtsdkError(
                    f"The region {region} is off the detector in {missing} views. Move the scanner's isocenter to it."
                )


def check_resolution(views: Trajectory, point: np.ndarray, defect_size: float) -> None:
    pixel_size = float(np.median(views.pixel_size_at(point).max(axis=1)))
    if defect_size < 2 * pixel_size:
        warn(
            f"The detector cannot resolve a defect of {defect_size:g} mm: a pixel spans {pixel_size:.3g} mm at the "
            f"part, so the smallest is about {2 * pixel_size:.3g} mm. Use smaller pixels or more magnification."
        )
