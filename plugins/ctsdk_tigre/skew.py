"""Detectors whose rows and columns are not perpendicular, as calibrated matrices often give. TIGRE has none."""

import math

import numpy as np
import torch
from torch import Tensor

import ctsdk

NEGLIGIBLE = 0.02  # pixels


def shifts(views: ctsdk.Trajectory) -> np.ndarray:
    """The columns by which each row is shifted against the one before."""
    return (views.u * views.v).sum(axis=1) / (views.u**2).sum(axis=1)


def is_skewed(views: ctsdk.Trajectory) -> np.ndarray:
    return np.abs(shifts(views)) * views.detector_shape[0] / 2 > NEGLIGIBLE


def squared(views: ctsdk.Trajectory) -> ctsdk.Trajectory:
    """Rectangular detectors with the same rows, wide enough to hold them."""
    (rows, cols), shift = views.detector_shape, shifts(views)
    margin = math.ceil(np.abs(shift).max() * rows / 2) if is_skewed(views).any() else 0
    vectors = np.hstack([views.vectors[:, :9], views.v - shift[:, None] * views.u])
    return ctsdk.Trajectory(vectors, (rows, cols + 2 * margin))


def sheared(image: Tensor, shift: float, cols: int) -> Tensor:
    """(1, rows, `cols`) around the same middle, each row read `shift` columns further on than the one before."""
    _, rows, known = image.shape
    starts = shift * (torch.arange(rows)[:, None] - (rows - 1) / 2)
    places = (starts + torch.arange(cols) + (known - cols) / 2 + 1).clamp(0, known + 1)
    padded, left = torch.nn.functional.pad(image[0], (1, 2)), places.long()
    return padded.gather(1, left).lerp(padded.gather(1, left + 1), places - left)[None]
