"""Recognising a scan by its content, so that a model can name its training patients without identifiers."""

from collections.abc import Iterable

import numpy as np
from scipy import fft

_FREQUENCIES = 8
# Different patients agree in about 60% of the bits; one scan, resampled or shifted by a voxel, in 90%.
_SAME_SCAN = 0.82


def scan_id(cube: np.ndarray) -> str:
    """A perceptual hash: the signs of the cube's 8³ lowest spatial frequencies, in hexadecimal."""
    lowest = fft.dctn(cube.astype(np.float64))[:_FREQUENCIES, :_FREQUENCIES, :_FREQUENCIES]
    return np.packbits(lowest > 0).tobytes().hex()


def is_among(id_: str, others: Iterable[str]) -> bool:
    """Whether one of `others` is the same scan, even if it came in another format or resolution."""
    bits, value = _FREQUENCIES**3, int(id_, 16)
    return any((value ^ int(other, 16)).bit_count() < (1 - _SAME_SCAN) * bits for other in others)
