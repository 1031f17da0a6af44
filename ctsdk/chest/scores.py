"""How close a generated chest is to the true one."""

import numpy as np

from ctsdk.chest.anatomy import lung_mask
from ctsdk.chest.constants import HU_RANGE

BONE_THRESHOLD = 200.0


def _error(hu: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.clip(hu, *HU_RANGE, dtype=np.float64) - np.clip(truth, *HU_RANGE, dtype=np.float64)


def psnr(hu: np.ndarray, truth: np.ndarray) -> float:
    """The peak signal-to-noise ratio of a chest, after both volumes are clipped to `HU_RANGE`.

        PSNR = 10 log10(2524² / mean((hu - truth)²))

    Args:
        hu: The volume to score, in HU.
        truth: The true one, of the same shape.

    Returns:
        The ratio in dB.

    >>> round(ctsdk.chest.psnr(np.full(8, 25.24), np.zeros(8)), 1)
    40.0
    """
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(np.ptp(HU_RANGE) ** 2 / np.mean(_error(hu, truth) ** 2)))


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """The Dice overlap of two masks.

        Dice = 2 |a ∩ b| / (|a| + |b|)

    Args:
        a: A boolean mask.
        b: Another, of the same shape.

    Returns:
        From 0 to 1; 0 when both are empty.

    >>> ctsdk.chest.dice(np.array([True, True, False]), np.array([False, True, True]))
    0.5
    """
    return float(2 * (a & b).sum() / max(a.sum() + b.sum(), 1))


def _edge_strength(hu: np.ndarray) -> float:
    return float(np.sqrt(sum(np.square(np.diff(hu.clip(*HU_RANGE), axis=axis)).mean() for axis in range(3))))


def score(hu: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score a generated chest against the true one.

    Args:
        hu: The (z, y, x) volume to score, in HU on voxels of 2.5 mm.
        truth: The true one, of the same shape.

    Returns:
        `psnr` in dB, the absolute `mean_error` in HU, `lung_dice`, and `bone_dice` of all above 200 HU. Blurring helps
        all of these, so there is also `sharpness`: the RMS gradient as a fraction of the truth's.

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> scores = ctsdk.chest.score(hu + 10, hu)
    >>> scores["mean_error"], scores["lung_dice"]
    (10.0, 1.0)
    """
    return {
        "psnr": psnr(hu, truth),
        "mean_error": float(np.abs(_error(hu, truth)).mean()),
        "lung_dice": dice(lung_mask(hu), lung_mask(truth)),
        "bone_dice": dice(hu > BONE_THRESHOLD, truth > BONE_THRESHOLD),
        "sharpness": _edge_strength(hu) / _edge_strength(truth),
    }
