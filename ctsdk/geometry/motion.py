"""Moving a part, and the views as it then sees them."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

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
