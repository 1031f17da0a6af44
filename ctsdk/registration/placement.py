"""Where the part lay, and how far each view was off."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ctsdk.geometry.motion import seen_from, similarity
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory


def view_axes(views: Trajectory, center: np.ndarray) -> np.ndarray:
    """(view, axis, xyz): two directions across the ray through `center`, and the one towards the source."""
    outward = views.directions(center)
    across = unit(np.cross(views.v, outward))
    return np.stack([across, np.cross(outward, across), outward], axis=1)


@dataclass(frozen=True, eq=False)
class Placement:
    """`matrix` takes CAD coordinates to where the part lay, in the frame in which it should have lain.

    Each row of `corrections` is one view's further motion: two shifts across its ray, a roll and a zoom. Like all turns
    and scalings in a fit, the last two count in mm of motion at `radius` from `center`.
    """

    center: np.ndarray
    radius: float
    matrix: np.ndarray
    corrections: np.ndarray

    def views(self, nominal: Trajectory) -> Trajectory:
        views = seen_from(nominal, self.matrix)
        axes, corrections = view_axes(views, self.center), self.corrections
        shifts = np.einsum("va,vax->vx", corrections[:, :2], axes[:, :2])
        rolls, zooms = axes[:, 2] * corrections[:, 2:3] / self.radius, 1 + corrections[:, 3] / self.radius
        return seen_from(views, similarity(self.center, shifts, rolls, zooms))

    def stepped(self, step: np.ndarray, corrections: np.ndarray) -> Placement:
        """After a shift, a turn and a scaling of the part, which are the seven numbers of `step`."""
        motion = similarity(self.center, step[:3], step[3:6] / self.radius, 1 + step[6] / self.radius)
        return replace(self, matrix=self.matrix @ motion, corrections=self.corrections + corrections)

    @property
    def scale(self) -> float:
        return float(np.cbrt(np.linalg.det(self.matrix)))

    @property
    def shift(self) -> np.ndarray:
        return self.matrix[:3] @ (*self.center, 1) - self.center

    @property
    def turn(self) -> np.ndarray:
        """A rotation vector, in degrees."""
        return Rotation.from_matrix(self.matrix[:3, :3] / self.scale).as_rotvec(degrees=True)
