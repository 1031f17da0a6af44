"""Which poses a rig can reach. Everything here is in the rig's frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.sphere import azimuth_elevation, fibonacci_sphere, separation, unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner

SLACK = 1e-6  # degrees; a pose that was computed to lie on a limit keeps to it
CELLS_ACROSS = 48  # a body, when distances to it are measured
BATCH = 128


def towards(azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    """Unit vectors, from angles in degrees."""
    a, e = np.radians(azimuth), np.radians(elevation)
    return np.stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)], axis=-1)


def azimuth_span(scanner: Scanner) -> float:
    start, end = scanner.azimuth
    return end - start if end >= start else end - start + 360


def spread_directions(scanner: Scanner, count: int) -> np.ndarray:
    """Fibonacci directions, squeezed into the scanner's elevations and azimuths without changing their evenness."""
    directions, span = fibonacci_sphere(count), azimuth_span(scanner)
    if span >= 360 and scanner.elevation == (-90, 90):
        return directions
    low, high = np.sin(np.radians(scanner.elevation))
    elevation = np.degrees(np.arcsin(low + (high - low) * (directions[:, 2] + 1) / 2))
    return towards(scanner.azimuth[0] + azimuth_elevation(directions)[0] % 360 * min(span / 360, 1), elevation)


@dataclass(frozen=True, eq=False)
class Reach:
    """The limits of `scanner`, with angles taken at `center`. `bodies` are parts, each with its pose.

    `home` is some directions, and which of them lie in the area that the rig stays in, if its limits leave several.
    """

    scanner: Scanner
    center: np.ndarray
    bodies: Sequence[tuple[Part, np.ndarray]]
    home: tuple[np.ndarray, np.ndarray] | None = None

    def forbidden(self, poses: Trajectory) -> dict[str, np.ndarray]:
        """For each kind of limit, which of `poses` break it."""
        scanner, sources = self.scanner, poses.directions(self.center)
        azimuth, elevation = azimuth_elevation(sources)
        broken = {
            "elevation": (elevation < scanner.elevation[0] - SLACK) | (elevation > scanner.elevation[1] + SLACK),
            "azimuth": ((azimuth - scanner.azimuth[0] + SLACK) % 360 > azimuth_span(scanner) + 2 * SLACK)
            & (np.abs(elevation) < 90 - SLACK),
        }
        if scanner.blocked:
            cones = np.array(scanner.blocked)
            axes, ends = towards(cones[:, 0], cones[:, 1]), (sources, unit(poses.detector - self.center))
            broken["blocked"] = np.any([separation(end, axes) < cones[:, 2] for end in ends], axis=(0, 2))
        if scanner.clearance is not None:
            broken["clearance"] = np.any([_too_close(poses, *body, scanner.clearance) for body in self.bodies], axis=0)
        if self.home is not None:
            from scipy.spatial import KDTree

            elsewhere = ~self.home[1][KDTree(self.home[0]).query(sources)[1]]
            broken["having no way to the others"] = elsewhere & ~np.any(list(broken.values()), axis=0)
        return broken

    def allows(self, poses: Trajectory) -> np.ndarray:
        return ~np.any(list(self.forbidden(poses).values()), axis=0)


def _too_close(poses: Trajectory, body: Part, pose: np.ndarray, clearance: float) -> np.ndarray:
    """Whether the source or the detector's face comes nearer than `clearance`. It errs on the safe side."""
    views, close = poses.transformed(np.linalg.inv(pose)), np.zeros(len(poses), bool)
    normals = unit(np.cross(views.u, views.v))
    normals *= np.sign(np.sum(normals * (views.source - views.detector), axis=1, keepdims=True))
    # Most views leave the whole body between two planes, through the source and the detector.
    margin, doubtful = clearance + np.linalg.norm(body.grid.spacing) / 2, []
    for start in range(0, len(views), BATCH):
        batch = slice(start, start + BATCH)
        heights = body.outline @ normals[batch].T
        top, bottom = (np.sum(normals[batch] * end[batch], axis=1) for end in (views.source, views.detector))
        gap = np.minimum(top - heights.max(axis=0), heights.min(axis=0) - bottom)
        doubtful += (start + np.flatnonzero(gap < margin)).tolist()
    if doubtful:
        cells = body.coarsened(max(body.grid.extent.max() / CELLS_ACROSS, min(body.grid.voxel_size)))
        points = cells.grid.point(np.argwhere(cells.fractions.any(axis=0))).astype(np.float32)
        margin = clearance + np.linalg.norm(cells.grid.spacing) / 2
        for view in doubtful:
            close[view] = _distance(views[view], points) < margin
    return close


def _distance(view: Trajectory, points: np.ndarray) -> float:
    """From the nearest of `points` to the source or the detector's face; 0 if one lies right behind that face."""
    across, normal = unit(view.u[0]), unit(np.cross(view.u[0], view.v[0]))
    normal *= np.sign(normal @ (view.source[0] - view.detector[0]))
    axes = np.array([across, np.cross(normal, across), normal])
    halves = np.abs(axes[:2] @ np.array([view.v[0], view.u[0]]).T) @ view.detector_shape / 2
    local = (points - view.detector[0]) @ axes.T
    beside = np.square((np.abs(local[:, :2]) - halves).clip(0)).sum(axis=1)
    to_detector = beside + local[:, 2].clip(0) ** 2
    return float(np.sqrt(min(to_detector.min(), np.square(points - view.source[0]).sum(axis=1).min())))
