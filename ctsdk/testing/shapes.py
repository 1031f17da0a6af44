"""Shapes whose line integrals are known exactly, and poses to see them from. Nothing here uses a projector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory

# Value, centre, half axes and rotation vector, in a cube from -1 to 1. No two sides of it look alike.
ELLIPSOIDS = [
    (1.0, (0.02, -0.03, 0.01), (0.85, 0.7, 0.6), (0.2, 0.1, 0.4)),
    (-0.7, (0.3, 0.1, -0.1), (0.25, 0.15, 0.3), (0.5, -0.3, 0.0)),
    (1.5, (-0.35, -0.2, 0.15), (0.12, 0.2, 0.1), (0.0, 0.7, 0.2)),
]


def free_poses(
    count: int,
    seed: int = 0,
    distance: float = 3000.0,
    pixel: float = 0.54,
    shape: tuple[int, int] = (375, 375),
    tilt: float = 0.0,
    center: ArrayLike = (0, 0, 0),
) -> Trajectory:
    """Views from random directions with random rolls, at a magnification of 4/3.

    Args:
        count: The number of views.
        seed: The seed of all random draws.
        distance: From the source to `center`, in mm.
        pixel: The detector's pitch, in mm.
        shape: The detector's rows and columns.
        tilt: Above 0, each detector is also tilted by up to this many radians about each axis, shifted, and perhaps
            mirrored.
        center: The point that the views face, in mm.

    Returns:
        The views.

    >>> ctsdk.testing.free_poses(4, shape=(12, 16)).shape
    (4, 12, 16)
    """
    random = np.random.default_rng(seed)
    turns = Rotation.random(count, random)
    tilted = turns * Rotation.from_rotvec(tilt * random.uniform(-1, 1, (count, 3)))
    u, v = tilted.apply([0, pixel, 0]), tilted.apply([0, 0, pixel])
    if tilt:
        u *= random.choice([-1, 1], (count, 1))
    shift = tilt * (u * shape[1] * random.uniform(-0.3, 0.3, (count, 1)) + v * shape[0] * 0.2)
    source, detector = turns.apply([distance, 0, 0]) + center, turns.apply([-distance / 3, 0, 0]) + center + shift
    return Trajectory.from_vectors(np.hstack([source, detector, u, v]), shape)


def rays(views: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's ray, from the documented formula for a pixel's place.

    Args:
        views: The views.

    Returns:
        The (view, 1, 1, 3) sources in mm, and the (view, row, column, 3) unit directions.

    >>> sources, directions = ctsdk.testing.rays(ctsdk.testing.free_poses(4, shape=(12, 16)))
    >>> sources.shape, directions.shape
    ((4, 1, 1, 3), (4, 12, 16, 3))
    """
    rows, cols = views.detector_shape
    source, detector, u, v = (views.vectors[:, None, None, i : i + 3] for i in (0, 3, 6, 9))
    r, c = np.arange(rows)[:, None, None], np.arange(cols)[:, None]
    towards = detector + (c - (cols - 1) / 2) * u + (r - (rows - 1) / 2) * v - source
    return source, towards / np.linalg.norm(towards, axis=-1, keepdims=True)


class Ellipsoids:
    """A phantom of ellipsoids with sharp edges, whose line integrals are known exactly.

    Args:
        scale: They lie within this many mm of `center`.
        center: As x, y, z in mm.
        parts: Each one's value, centre, half axes and rotation vector, in a cube from -1 to 1. Default: three.

    >>> ball = ctsdk.testing.Ellipsoids(5, parts=[(1, (0, 0, 0), (1, 1, 1), (0, 0, 0))])
    >>> round(float(ball.projections(ctsdk.testing.free_poses(1, shape=(1, 1)))[0, 0, 0]), 3)
    10.0
    """

    def __init__(self, scale: float, center: ArrayLike = (0, 0, 0), parts: Sequence[Any] = ELLIPSOIDS) -> None:
        self.parts = [
            (value, np.multiply(at, scale) + center, Rotation.from_rotvec(turn).as_matrix() / np.multiply(axes, scale))
            for value, at, axes, turn in parts
        ]

    def volume(self, grid: Grid) -> np.ndarray:
        """With partial volumes, from each voxel's distance to the surface."""
        volume, (x, y, z) = np.zeros(grid.shape, np.float32), grid.coordinates()
        plane = np.stack(np.broadcast_arrays(x[0], y[0], 0.0), axis=-1)
        for value, middle, to_ball in self.parts:
            for index, height in enumerate(z.ravel()):
                inside = (plane + np.array([0, 0, height]) - middle) @ to_ball
                radius = np.linalg.norm(inside, axis=-1) + 1e-12
                per_voxel = np.linalg.norm(inside @ to_ball.T * grid.spacing, axis=-1) / radius + 1e-12
                volume[index] += value * np.clip(0.5 - (radius - 1) / per_voxel, 0, 1)
        return volume

    def projections(self, views: Trajectory) -> np.ndarray:
        """The exact (view, row, column) line integrals, from the source onwards."""
        (source, direction), total = rays(views), np.zeros(views.shape)
        for value, middle, to_ball in self.parts:
            start, step = (source - middle) @ to_ball, direction @ to_ball
            speed = (step**2).sum(axis=-1)
            nearest = -(start * step).sum(axis=-1) / speed
            half = np.sqrt((nearest**2 - ((start**2).sum(axis=-1) - 1) / speed).clip(0))
            total = total + value * ((nearest + half).clip(0) - (nearest - half).clip(0))
        return total.astype(np.float32)


class Blob:
    """A Gaussian phantom, whose line integrals are known exactly.

        value = exp(-r² / 2 w²),    line integral = √(2π) w exp(-d² / 2 w²)

    Here r is a point's distance from the centre, and d a ray's.

    Args:
        width: The standard deviation w, in mm.
        center: As x, y, z in mm.

    >>> blob = ctsdk.testing.Blob(2, (0, 0, 0))
    >>> round(float(blob.projections(ctsdk.testing.free_poses(1, shape=(1, 1)))[0, 0, 0]), 2)
    5.01
    """

    def __init__(self, width: float, center: ArrayLike) -> None:
        self.width, self.center = width, np.array(center)

    def volume(self, grid: Grid) -> np.ndarray:
        """The values at the voxel centres: the case in which a second interpolation costs the most."""
        x, y, z = (
            np.exp(-(((a - c) / self.width) ** 2) / 2) for a, c in zip(grid.coordinates(), self.center, strict=True)
        )
        return (x * y).astype(np.float32) * z.astype(np.float32)

    def projections(self, views: Trajectory) -> np.ndarray:
        """The exact (view, row, column) line integrals."""
        source, direction = rays(views)
        miss = np.linalg.norm(np.cross(self.center - source, direction), axis=-1)
        return np.sqrt(2 * np.pi) * self.width * np.exp(-((miss / self.width) ** 2) / 2)


def error(values: Any, truth: Any) -> float:
    """The relative L2 error, ‖values - truth‖ / ‖truth‖.

    Args:
        values: An array.
        truth: What it should be.

    Returns:
        0 for equal arrays, and 1 for values that are all 0.

    >>> ctsdk.testing.error(np.array([3, 5]), np.array([3, 4]))
    0.2
    """
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))
