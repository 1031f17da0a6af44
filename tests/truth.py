"""Shapes whose line integrals are known exactly, and poses to see them from. Nothing here uses a projector."""

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk.testing import Blob, Ellipsoids, error, free_poses, rays

__all__ = ["Blob", "Ellipsoids", "assert_recovers", "circle", "error", "exact_scan", "free_poses", "rays"]


def circle(degrees, distance=150.0, pixel=1.1, shape=(80, 90), turn=(0, 0, 0), shift=0.0, offset=0.0, roll=0.0):
    """Views at a magnification of 4/3 about z, turned by the rotation vector `turn`.

    The detector is moved by `shift` mm and rolled by `roll` degrees. The beam passes the axis by `offset` mm.
    """
    turns = Rotation.from_rotvec(turn) * Rotation.from_euler("z", np.reshape(degrees, (-1, 1)), degrees=True)
    u, v = Rotation.from_euler("x", roll, degrees=True).apply([[0, pixel, 0], [0, 0, pixel]])
    vectors = [distance, offset, 0], [-distance / 3, offset + shift, 0], u, v
    return ctsdk.Trajectory.from_vectors(np.hstack([turns.apply(vector) for vector in vectors]), shape)


def exact_scan(views, shape, grid=None):
    """Of `shape`, whose value 1 is 0.02/mm."""
    return ctsdk.Scan(0.02 * shape.projections(views), views, grid=grid)


def assert_recovers(volume, shape, tolerance=0.02, values=(1, 0.3, 2.5)):
    """The mean of each uniform region, two voxels and more from its surface, is within `tolerance` of its own value."""
    truth = shape.volume(volume.grid)
    for value in values:
        inside = binary_erosion(np.isclose(truth, value), iterations=2, border_value=1)
        assert abs(volume.data[inside].mean() / (0.02 * value) - 1) < tolerance, (value, volume.data[inside].mean())
