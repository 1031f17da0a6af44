"""Shapes whose line integrals are known exactly, and poses to see them from. Nothing here uses a projector."""

import numpy as np
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk.testing import Blob, Ellipsoids, error, free_poses, rays

__all__ = ["Blob", "Ellipsoids", "circle", "error", "free_poses", "rays"]


def circle(degrees, distance=150.0, pixel=1.1, shape=(80, 90), turn=(0, 0, 0), shift=0.0, offset=0.0, roll=0.0):
    """Views at a magnification of 4/3 about z, turned by the rotation vector `turn`.

    The detector is moved by `shift` mm and rolled by `roll` degrees. The beam passes the axis by `offset` mm.
    """
    turns = Rotation.from_rotvec(turn) * Rotation.from_euler("z", np.reshape(degrees, (-1, 1)), degrees=True)
    u, v = Rotation.from_euler("x", roll, degrees=True).apply([[0, pixel, 0], [0, 0, pixel]])
    vectors = [distance, offset, 0], [-distance / 3, offset + shift, 0], u, v
    return ctsdk.Trajectory.from_vectors(np.hstack([turns.apply(vector) for vector in vectors]), shape)
