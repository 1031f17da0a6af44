"""Finding the circle on which the sources of a scan lie."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

import ctsdk

WOBBLE = 0.005  # of the radius: how far a source may lie off the circle
DRIFT = 0.03  # of the detector's width: how far the views may then move along the axis, as those of a helix do
TILT = 5  # degrees by which the views may look out of the circle's plane, if that misses the detector


def refuse(cause: str) -> NoReturn:
    raise ctsdk.CtsdkError(f"fdk needs a circular scan of half a turn or more, but {cause}. Use `method='art'` or tv.")


@dataclass(frozen=True)
class Circle:
    """`angles` are those of the sources, in radians, anticlockwise about `axis`."""

    center: np.ndarray
    axis: np.ndarray
    angles: np.ndarray

    @classmethod
    def through(cls, views: ctsdk.Trajectory) -> Circle:
        """Any other path is refused."""
        if len(views) < 3:
            refuse("this one has fewer than 3 views")
        middle = views.source.mean(axis=0)
        first, second, _ = np.linalg.svd(views.source - middle, full_matrices=False)[2]
        plane, axis = np.array([first, second]), np.cross(first, second)
        flat = (views.source - middle) @ plane.T
        fit = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), (flat**2).sum(axis=1))[0][:2]
        radii = np.linalg.norm(flat - fit, axis=1)
        circle = cls(middle + fit @ plane, axis, np.arctan2(*(flat - fit).T[::-1]) % (2 * np.pi))

        if np.ptp(views.source, axis=0).max() < np.linalg.norm(views.u, axis=1).min() / 1000:
            refuse("the source does not move")
        off = np.hypot(radii - radii.mean(), (views.source - middle) @ axis).max()
        astray = f"the sources lie up to {off:.3g} mm off any circle"
        if off > WOBBLE * radii.mean():
            refuse(astray)
        ahead = views.detector - views.source
        rise = ahead @ axis / np.linalg.norm(np.cross(ahead, axis), axis=1).clip(1e-9)
        tilt = np.degrees(np.arctan(np.median(np.abs(rise))))
        if tilt > TILT and np.median(circle._plane_meets(views)) < 1:
            refuse(f"the views look {tilt:.0f} degrees out of the circle's plane, as in laminography")
        # Only now is the circle's centre known to be in the beam, where a pixel has a size.
        heights = (views.source - circle.center) @ axis + rise * radii
        pixel = np.median(views.pixel_size_at(circle.center))
        if off > pixel / 2 and np.ptp(heights) > DRIFT * pixel * max(views.detector_shape):
            refuse(astray)
        return circle

    def _plane_meets(self, views: ctsdk.Trajectory) -> np.ndarray:
        reach = np.abs(np.column_stack([views.v @ self.axis, views.u @ self.axis])) @ views.detector_shape / 2
        return np.abs((views.detector - self.center) @ self.axis) <= reach

    def fan_angles(self, sources: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """In the circle's plane, from the axis to `rays`; positive in the sense in which `angles` grow."""
        inward = self.center - sources
        inward = inward - (inward @ self.axis)[..., None] * self.axis
        return np.arctan2((rays * np.cross(inward, self.axis)).sum(axis=-1), (rays * inward).sum(axis=-1))

    def edge_angles(self, views: ctsdk.Trajectory) -> np.ndarray:
        """(views, 2): the fan angles at which each detector ends, low and high."""
        across = self.across(views)
        halves = np.abs(np.linalg.solve(views.frames, across[..., None])[:, :2, 0]).clip(1e-12)
        reach = (np.array(views.detector_shape) / 2 / halves).min(axis=1, keepdims=True) * across
        ahead = views.detector - views.source
        return np.sort([self.fan_angles(views.source, ahead + side * reach) for side in (-1, 1)], axis=0).T

    def across(self, views: ctsdk.Trajectory) -> np.ndarray:
        """Unit vectors in each detector that are parallel to the circle's plane."""
        across = np.cross(np.cross(views.u, views.v), self.axis)
        return across / np.linalg.norm(across, axis=1, keepdims=True).clip(1e-30)
