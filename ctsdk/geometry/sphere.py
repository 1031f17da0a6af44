"""Directions on the unit sphere."""

import numpy as np
from numpy.typing import ArrayLike


def unit(vectors: ArrayLike) -> np.ndarray:
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def fibonacci_sphere(count: int) -> np.ndarray:
    """(count, 3) evenly spread directions, from the north pole down (Gonzalez 2010)."""
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    azimuth = np.pi * (3 - np.sqrt(5)) * index
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z])


def perpendiculars(directions: np.ndarray, up: ArrayLike = (0, 0, 1)) -> tuple[np.ndarray, np.ndarray]:
    """Two unit vectors across each of (n, 3) directions; the second is as close to `up` as it can be."""
    up = unit(up)
    across = np.cross(up, directions)
    poles = np.linalg.norm(across, axis=1) < 1e-9
    across[poles] = np.cross(np.eye(3)[np.abs(up).argmin()], directions[poles])
    across = unit(across)
    return across, np.cross(directions, across)


def separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Great-circle (haversine) distances in degrees, between each of `first` and each of `second`."""
    return np.degrees(np.arccos(np.clip(first @ second.T, -1, 1)))


def azimuth_elevation(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In degrees: about z from x towards y, and up from the xy plane."""
    x, y, z = directions.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
