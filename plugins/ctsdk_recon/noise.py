"""Measuring a scan's noise in its own projections."""

import math
from dataclasses import dataclass

import numpy as np
import torch

import ctsdk
from ctsdk_recon import rays

MODEL_ERROR = 0.1  # voxels of material by which the projections of a perfect volume are off
SAMPLE_PIXELS = 2**20
DARKEST = 12.0  # no detector measures a larger line integral


@dataclass(frozen=True)
class Noise:
    """A ray's variance is `constant + factor / counts`. `typical` is that of the rays through the part."""

    constant: float
    factor: float
    typical: float
    counted: bool  # whether the scan's weights are counts

    @classmethod
    def of(cls, scan: ctsdk.Scan, floor: float) -> Noise:
        """With `floor` added to every variance. The dose need not be known, nor the scanner's be right."""
        count = min(max(SAMPLE_PIXELS // math.prod(scan.views.detector_shape), 3), len(scan), 200)
        values, weights = rays.read(scan, np.linspace(0, len(scan) - 1, count).astype(int).tolist(), "cpu")
        counted = scan.scanner is not None
        constant, factor = ctsdk.fit_noise(values.numpy(), _counts(values, weights, counted).numpy(), floor, counted)
        precision = cls(constant + floor, factor, 1, counted).weights(values, weights)
        # Weighted by the material on each ray, this is the mean over the part's voxels.
        mass = values.clamp(min=0).square_() + 1e-12
        mean = float((precision * mass).sum() / mass.sum())
        return cls(constant + floor, factor, 1 / mean if mean > 0 else floor, counted)

    @classmethod
    def for_volume(cls, scan: ctsdk.Scan, operator: ctsdk.Operator, attenuation: float) -> Noise:
        """With what voxels of that attenuation cannot explain."""
        length = MODEL_ERROR * min(operator.grid.voxel_size) / min(rays.pixel_in_voxels(operator), 1)
        return cls.of(scan, (attenuation * length) ** 2)

    def weights(self, values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The typical variance over each ray's."""
        counts = _counts(values, weights, self.counted)
        return self.typical * counts / (self.constant * counts + self.factor + 1e-30)


def _counts(values: torch.Tensor, weights: torch.Tensor, counted: bool) -> torch.Tensor:
    """Without a scanner the counts are known but for a factor."""
    return weights if counted else weights * torch.exp(-values.clamp(0, DARKEST))
