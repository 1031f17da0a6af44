"""Where the part lay, and how far each view was off."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory


def similarity(center: Any, shift: Any = (0, 0, 0), turn: Any = (0, 0, 0), scale: Any = 1.0) -> np.ndarray:
    """4 x 4 matrices that scale and turn (a rotation vector, in radians) about `center`, and then shift."""
    linear = Rotation.from_rotvec(turn).as_matrix() * np.asarray(scale)[..., None, None]
    matrix = np.zeros((*linear.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = linear, np.add(center, shift) - linear @ center, 1
    return matrix


def seen_from(views: Trajectory, matrices: np.ndarray) -> Trajectory:
    """The views in the coordinates of a part that `matrices` moved. These broadcast against the views."""
    inverse = np.linalg.inv(matrices)
    vectors = views.vectors.reshape(-1, 4, 3) @ inverse[..., :3, :3].swapaxes(-1, -2)
    vectors[..., :2, :] += inverse[..., None, :3, 3]
    return Trajectory(vectors.reshape(-1, 12), views.detector_shape)


def view_axes(views: Trajectory, center: np.ndarray) -> np.ndarray:
    """(view, axis, xyz): two directions across the ray through `center`, and the one towards the source."""
    outward = views.directions(center)
    across = unit(np.cross(views.v, outward))
    return np.stack([across, np.cross(outward, across), outward], axis=1)


@dataclass(frozen=True, eq=False)
class Placement:
    """`matrix` takes CAD coordinates to where the part lay, in the frame in which it should have lain.

    Each row of `nudges` is one view's further motion: two shifts across its ray, a roll and a zoom. Like all turns
    and scalings in a fit, the last two count in mm of motion at `radius` from `center`.
    """

    center: np.ndarray
    radius: float
    matrix: np.ndarray
    nudges: np.ndarray

    def views(self, nominal: Trajectory) -> Trajectory:
        views = seen_from(nominal, self.matrix)
        axes, nudges = view_axes(views, self.center), self.nudges
        shifts = np.einsum("va,vax->vx", nudges[:, :2], axes[:, :2])
        rolls, zooms = axes[:, 2] * nudges[:, 2:3] / self.radius, 1 + nudges[:, 3] / self.radius
        return seen_from(views, similarity(self.center, shifts, rolls, zooms))

    def stepped(self, step: np.ndarray, nudges: np.ndarray) -> "Placement":
        """After a shift, a turn and a scaling of the part, which are the seven numbers of `step`."""
        motion = similarity(self.center, step[:3], step[3:6] / self.radius, 1 + step[6] / self.radius)
        return replace(self, matrix=self.matrix @ motion, nudges=self.nudges + nudges)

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
