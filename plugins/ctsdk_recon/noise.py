"""Measuring a scan's noise in its own projections."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls

import ctsdk
from ctsdk_recon import rays

SAMPLE_PIXELS, GROUPS = 2**20, 12
DARKEST = 12.0  # no detector measures a larger line integral
STARVED = 0.05  # a variance above which the logarithm is no longer linear in the noise


@dataclass(frozen=True)
class Noise:
    """A ray's variance is `constant + factor / counts`. `typical` is that of the rays through the part."""

    constant: float
    factor: float
    typical: float
    counted: bool  # whether the scan's weights are counts

    @classmethod
    def of(cls, scan: "ctsdk.Scan", floor: float) -> "Noise":
        """With `floor` added to every variance. The dose need not be known, nor the scanner's be right."""
        count = min(max(SAMPLE_PIXELS // math.prod(scan.views.detector_shape), 3), len(scan), 200)
        values, weights = rays.read(scan, np.linspace(0, len(scan) - 1, count).astype(int).tolist(), "cpu")
        counted = scan.scanner is not None
        constant, factor = _fit(values.numpy(), _counts(values, weights, counted).numpy(), floor, counted)
        precision = cls(constant + floor, factor, 1, counted).weights(values, weights)
        # Weighted by the material on each ray, this is the mean over the part's voxels.
        mass = values.clamp(min=0).square_() + 1e-12
        mean = float((precision * mass).sum() / mass.sum())
        return cls(constant + floor, factor, 1 / mean if mean > 0 else floor, counted)

    def weights(self, values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The typical variance over each ray's."""
        counts = _counts(values, weights, self.counted)
        return self.typical * counts / (self.constant * counts + self.factor + 1e-30)


def _counts(values: torch.Tensor, weights: torch.Tensor, counted: bool) -> torch.Tensor:
    """Without a scanner the counts are known but for a factor."""
    return weights if counted else weights * torch.exp(-values.clamp(0, DARKEST))


def _fit(values: np.ndarray, counts: np.ndarray, floor: float, counted: bool) -> tuple[float, float]:
    if values.shape[1] > values.shape[2]:
        values, counts = values.swapaxes(1, 2), counts.swapaxes(1, 2)
    width = max(values.shape[2] - 4, 0)
    p, n = ([images[..., shift : shift + width] for shift in range(5)] for images in (values, counts))
    # Second differences, of pixels two apart, since a scintillator blurs the noise of neighbours.
    # The pixels between them say how many photons to expect.
    usable = np.minimum.reduce(n) > 0
    if counted:
        usable &= n[1] + n[3] > 2 / STARVED
    if usable.sum() < 10 * GROUPS:
        return 0.0, float(counted)
    roughness, expected = np.abs(p[0] - 2 * p[2] + p[4])[usable], 2 / (n[1] + n[3])[usable].astype(float)
    # Groups even in the logarithm, or air would fill nearly all. Their medians ignore the part's edges.
    logs = np.log(expected)
    low, high = np.quantile(logs, [0.01, 0.99])
    group = np.digitize(logs, np.linspace(low, high, GROUPS + 1)[1:-1])
    members = [group == index for index in np.flatnonzero(np.bincount(group) >= 10)]
    measured = np.array([(1.4826 * np.median(roughness[member])) ** 2 / 6 for member in members], float)
    predicted = np.array([(1, np.median(expected[member])) for member in members])
    say = np.sqrt([member.sum() for member in members]).clip(0, 30) / (measured + floor)
    constant, factor = nnls(predicted * say[:, None], measured * say)[0]
    return float(constant), float(factor)
