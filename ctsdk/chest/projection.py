"""Parallel-ray radiographs of a chest, hung as radiologists hang them."""

from typing import Any, Literal, TypeVar

import numpy as np

from ctsdk.chest.constants import AIR, VOXEL_SIZE

View = Literal["pa", "lateral"]
Array = TypeVar("Array", bound=Any)  # a NumPy array or a torch tensor

WATER_ATTENUATION = 0.0193  # 1/mm at 70 keV, about the mean energy of a chest radiograph's beam


def ray_sums(hu: Array, view: View) -> Array:
    """Sums of HU + 1024 along the rays, (..., z, y, x) -> (..., row, column). Gradients pass through.

    Row 0 is the head. In the PA the patient's left is on the right; the lateral faces left.
    """
    sums = (hu - AIR).sum({"pa": -2, "lateral": -1}[view])
    return np.flip(sums, -2).copy() if isinstance(sums, np.ndarray) else sums.flip(-2)  # type: ignore[return-value]


def radiograph(hu: Array, view: View) -> Array:
    """What a generator gets: the ray sums, each image scaled to its own maximum and rounded to 8 bits."""
    sums = ray_sums(hu, view)
    peak = sums.max((-2, -1), keepdims=True) if isinstance(sums, np.ndarray) else sums.amax((-2, -1), True)
    return (sums / peak.clip(min=1e-6) * 255).round() / 255


def transmission(hu: np.ndarray, view: View) -> np.ndarray:
    """The fraction of the beam that passes, by Beer-Lambert: exp(-sum of attenuation times length)."""
    return np.exp(-ray_sums(hu, view) / -AIR * WATER_ATTENUATION * VOXEL_SIZE)
