"""Directions on the unit sphere."""

import numpy as np
from numpy.typing import ArrayLike


def unit(vectors: ArrayLike) -> np.ndarray:
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def fibonacci_sphere(count: int) -> np.ndarray:
    """Evenly spread directions, from the north pole down (Gonzalez 2010).

        z_i = 1 - (2 i + 1) / count,    azimuth_i = π (3 - √5) i

    Args:
        count: How many.

    Returns:
        (count, 3) unit vectors.

    >>> ctsdk.fibonacci_sphere(4)[:, 2].tolist()
    [0.75, 0.25, -0.25, -0.75]
    """
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    azimuth = np.pi * (3 - np.sqrt(5)) * index
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z])


def perpendiculars(directions: np.ndarray, up: ArrayLike = (0, 0, 1)) -> tuple[np.ndarray, np.ndarray]:
    """Two unit vectors across each direction, such as the axes of a detector that faces it.

    Args:
        directions: (n, 3) unit vectors.
        up: The second vector is as close to this as it can be.

    Returns:
        The (n, 3) vectors across, and the (n, 3) vectors upward.

    >>> across, upward = ctsdk.perpendiculars(np.array([[1.0, 0, 0]]))
    >>> across.tolist(), upward.tolist()
    ([[0.0, 1.0, 0.0]], [[0.0, 0.0, 1.0]])
    """
    up = unit(up)
    across = np.cross(up, directions)
    poles = np.linalg.norm(across, axis=1) < 1e-9
    across[poles] = np.cross(np.eye(3)[np.abs(up).argmin()], directions[poles])
    across = unit(across)
    return across, np.cross(directions, across)


def separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The great-circle angle between directions, arccos(a · b).

    Args:
        first: (m, 3) unit vectors.
        second: (n, 3) unit vectors.

    Returns:
        (m, n) angles in degrees.

    >>> ctsdk.separation(np.eye(3)[:1], np.eye(3)).tolist()
    [[0.0, 90.0, 90.0]]
    """
    return np.degrees(np.arccos(np.clip(first @ second.T, -1, 1)))


def azimuth_elevation(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In degrees: about z from x towards y, and up from the xy plane."""
    x, y, z = directions.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
