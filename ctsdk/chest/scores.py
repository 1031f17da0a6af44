"""How close a generated chest is to the true one."""

import numpy as np

from ctsdk.chest.anatomy import lung_mask
from ctsdk.chest.constants import HU_RANGE

BONE_THRESHOLD = 200.0


def _error(hu: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.clip(hu, *HU_RANGE, dtype=np.float64) - np.clip(truth, *HU_RANGE, dtype=np.float64)


def psnr(hu: np.ndarray, truth: np.ndarray) -> float:
    """Peak signal-to-noise ratio in dB over the whole volume, with the clipping range as its peak."""
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(np.ptp(HU_RANGE) ** 2 / np.mean(_error(hu, truth) ** 2)))


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Overlap of two masks; 0 when both are empty."""
    return float(2 * (a & b).sum() / max(a.sum() + b.sum(), 1))


def _edge_strength(hu: np.ndarray) -> float:
    return float(np.sqrt(sum(np.square(np.diff(hu.clip(*HU_RANGE), axis=axis)).mean() for axis in range(3))))


def score(hu: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in dB, mean absolute error in HU, and the Dice of the lungs and of what is as dense as bone.

    Blurring helps all of these, so `sharpness` is given too: the RMS gradient as a fraction of the truth's.
    """
    return {
        "psnr": psnr(hu, truth),
        "mean_error": float(np.abs(_error(hu, truth)).mean()),
        "lung_dice": dice(lung_mask(hu), lung_mask(truth)),
        "bone_dice": dice(hu > BONE_THRESHOLD, truth > BONE_THRESHOLD),
        "sharpness": _edge_strength(hu) / _edge_strength(truth),
    }
