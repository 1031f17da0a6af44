"""Parallel-ray radiographs of a chest, hung as radiologists hang them."""

from typing import Any, Literal

import numpy as np

from ctsdk.chest.constants import AIR, VOXEL_SIZE

View = Literal["pa", "lateral"]
VIEWS: tuple[View, View] = ("pa", "lateral")

WATER_ATTENUATION = 0.0193  # 1/mm at 70 keV, about the mean energy of a chest radiograph's beam


def ray_sums[Array: Any](hu: Array, view: View) -> Array:
    """Project a chest with parallel rays. Gradients pass through.

        ray sum = Σ (HU + 1024), over the voxels on the ray

    Args:
        hu: (..., z, y, x) values in HU, as a NumPy array or a tensor.
        view: "pa" or "lateral".

    Returns:
        (..., row, column) sums. Row 0 is the head. In the PA the patient's left is on the right; the lateral faces
        left.

    >>> ctsdk.chest.ray_sums(np.zeros((1, 2, 3)), "pa").tolist()
    [[2048.0, 2048.0, 2048.0]]
    """
    sums = (hu - AIR).sum({"pa": -2, "lateral": -1}[view])
    return np.flip(sums, -2).copy() if isinstance(sums, np.ndarray) else sums.flip(-2)  # type: ignore[return-value]


def radiograph[Array: Any](hu: Array, view: View) -> Array:
    """The radiograph that a generator gets: the `ray_sums`, scaled to the image's maximum and rounded to 8 bits.

    Args:
        hu: (..., z, y, x) values in HU, as a NumPy array or a tensor.
        view: "pa" or "lateral".

    Returns:
        (..., row, column) values in [0, 1], with bone bright.

    >>> ctsdk.chest.radiograph(np.array([[[-1024.0, 0.0]]]), "pa").tolist()
    [[0.0, 1.0]]
    """
    sums = ray_sums(hu, view)
    peak = sums.max((-2, -1), keepdims=True) if isinstance(sums, np.ndarray) else sums.amax((-2, -1), True)
    return (sums / peak.clip(min=1e-6) * 255).round() / 255


def transmission(hu: np.ndarray, view: View) -> np.ndarray:
    """The fraction of the beam that passes, by Beer-Lambert: exp(-sum of attenuation times length)."""
    return np.exp(-ray_sums(hu, view) / -AIR * WATER_ATTENUATION * VOXEL_SIZE)
