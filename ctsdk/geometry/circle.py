"""Circular scans: the circle that their sources lie on, and moving their axis."""

from dataclasses import dataclass

import numpy as np

from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory


@dataclass(frozen=True)
class Orbit:
    """The circle on which the sources lie. `angles` are in radians, anticlockwise about `axis`."""

    center: np.ndarray
    axis: np.ndarray
    angles: np.ndarray

    @classmethod
    def of(cls, views: Trajectory) -> Orbit | None:
        """None unless the views are those of a circular scan whose axis runs down the images."""
        if len(views) < 3 or not np.ptp(views.source, axis=0).any():
            return None
        mean = views.source.mean(axis=0)
        x, y, _ = np.linalg.eigh(np.cov(views.source.T, ddof=0))[1].T[::-1]
        y = y if np.cross(x, y) @ views.v[0] > 0 else -y
        flat = (views.source - mean) @ np.stack([x, y], axis=1)
        middle = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), np.sum(flat**2, axis=1))[0][:2]
        orbit = cls(mean + middle @ [x, y], np.cross(x, y), np.arctan2(*(flat - middle).T[::-1]))
        # Seen from the turning rig, a circular scan stands still.
        rig = orbit._turned(views, -orbit.angles).vectors.reshape(-1, 4, 3) - np.outer([1, 1, 0, 0], orbit.center)
        still = (np.ptp(rig, axis=0) <= 0.01 * np.linalg.norm(rig[0], axis=1, keepdims=True)).all()
        return orbit if still and unit(views.v[0]) @ orbit.axis > 0.9 else None

    def _turned(self, views: Trajectory, radians: np.ndarray) -> Trajectory:
        points = np.outer([1, 1, 0, 0], self.center)
        vectors, turn = views.vectors.reshape(-1, 4, 3) - points, radians[:, None, None]
        along = (vectors @ self.axis)[..., None] * self.axis
        vectors = along + (vectors - along) * np.cos(turn) + np.cross(self.axis, vectors) * np.sin(turn)
        return Trajectory((vectors + points).reshape(-1, 12), views.detector_shape)

    def reversed(self, views: Trajectory) -> Trajectory:
        """The views that run the other way from the first."""
        return self._turned(views, 2 * (self.angles[0] - self.angles))

    def columns(self, views: Trajectory) -> np.ndarray:
        """For each view, the column on which the axis lands, at the height of the sources."""
        return views.project(self.center)[0][:, 0, 1]

    def roll(self, views: Trajectory) -> float:
        """The degrees by which the detector is `rolled` from having its columns along the axis."""
        return float(np.degrees(np.arctan2(*(unit(step[0]) @ self.axis for step in (views.u, views.v)))))

    def with_axis_at(self, views: Trajectory, column: float, slide: bool = False) -> Trajectory:
        """The views with the axis moved sideways until it lands on `column`, or with `slide` the detector."""
        across = unit(np.cross(self.axis, np.cross(views.u, views.v)))
        step = np.hstack([across * (not slide), across, np.zeros((len(views), 6))])
        here, there = (self.columns(Trajectory(views.vectors + mm * step, views.detector_shape)) for mm in (0, 1))
        return Trajectory(views.vectors + step * (column - here.mean()) / (there - here).mean(), views.detector_shape)

    def fan_angles(self, view: Trajectory) -> np.ndarray:
        """For each column of one view, the radians from the axis to its rays, anticlockwise about `axis`."""
        rows, columns = view.detector_shape
        rays = view.frames[0] @ np.stack([np.full(columns, (rows - 1) / 2), np.arange(columns), np.ones(columns)])
        inward = self.center - view.source[0]
        return np.arctan2(np.cross(inward, rays.T) @ self.axis, inward @ rays)

    def mirrored(self, view: Trajectory, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the rays of one view's pixels land when they are mirrored in the plane of its source and the axis."""
        normal, frame = unit(np.cross(self.axis, self.center - view.source[0])), view.frames[0]
        matrix = np.linalg.solve(frame, frame - 2 * np.outer(normal, normal @ frame))
        row, column, depth = (line[0] * rows + line[1] * columns + line[2] for line in matrix)
        return row / depth, column / depth


def rolled(views: Trajectory, degrees: float) -> Trajectory:
    """The views with each detector turned about its centre, from u towards v."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    aspect = np.linalg.norm(views.u, axis=1, keepdims=True) / np.linalg.norm(views.v, axis=1, keepdims=True)
    u, v = cosine * views.u + sine * aspect * views.v, cosine * views.v - sine / aspect * views.u
    return Trajectory(np.hstack([views.source, views.detector, u, v]), views.detector_shape)


def slid(views: Trajectory, along_u: float, along_v: float) -> Trajectory:
    """The views with each detector moved in its plane, in mm."""
    middle = views.detector + along_u * unit(views.u) + along_v * unit(views.v)
    return Trajectory(np.hstack([views.source, middle, views.u, views.v]), views.detector_shape)
