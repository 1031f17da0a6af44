"""The units and the orientation in which the networks see chests and radiographs.

A volume is a density, 0 for air and 1 for water, shaped (n, 1, z, y, x). A view is a radiograph turned upside
down, so that its rows follow z: the PA is (n, 1, z, x) and the lateral (n, 1, z, y).
"""

import numpy as np
import torch
from torch import Tensor

import ctsdk

WATER = -ctsdk.chest.AIR
DENSEST = ctsdk.chest.HU_RANGE[1] / WATER + 1
RAY_AXES = (-2, -1)  # of a volume, for the PA and the lateral


def to_density(hu: np.ndarray) -> Tensor:
    """(..., z, y, x) in HU -> (n, 1, z, y, x)."""
    return (torch.tensor(hu, dtype=torch.float32) / WATER + 1).reshape(-1, 1, *hu.shape[-3:])


def to_hu(density: Tensor) -> np.ndarray:
    """(n, 1, z, y, x) -> (n, z, y, x) in HU, within the scored range."""
    return ((density[:, 0].float().clamp(0, DENSEST) - 1) * WATER).cpu().numpy()


def to_view(radiograph: np.ndarray) -> Tensor:
    """(..., row, col) -> (n, 1, z, col)."""
    return torch.tensor(radiograph.copy(), dtype=torch.float32).flip(-2).reshape(-1, 1, *radiograph.shape[-2:])


def to_views(pa: np.ndarray, lateral: np.ndarray | None, device: torch.device) -> list[Tensor]:
    """A generator's inputs as one view or two."""
    size = ctsdk.chest.SIZE
    images = [pa] if lateral is None else [pa, lateral]
    for name, image in zip(("PA", "lateral"), images, strict=False):
        if image.shape != (size, size) or not (image.min() >= 0 and 0 < image.max() <= 1.001):
            raise ctsdk.CtsdkError(
                f"The {name} is not a prepared radiograph: {size} x {size} values from 0 to 1, not all 0. "
                "`ctsdk.generate` prepares other images."
            )
    return [to_view(image).to(device) for image in images]


def to_radiograph(view: Tensor) -> np.ndarray:
    """(n, 1, z, col) -> (n, row, col)."""
    return view[:, 0].float().clamp(0, 1).flip(-2).cpu().numpy()


def total(view: Tensor) -> Tensor:
    """Each view's mean. Radiographs have no absolute scale, so this is what is matched before comparing them."""
    return view.mean((-2, -1), keepdim=True).clamp(min=1e-4)
