"""How far a result may be from the truth, as it was measured on patients that the models had not seen.

`benchmarks/chest_ranges.py` writes the table, which has an entry for each kind of input.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.filters import blur
from ctsdk.chest.framing import Framed
from ctsdk.chest.measurements import RELATIVE

TABLE = Path(__file__).with_name("uncertainty.json")
CALIBRATED = ("gpt", "unet")  # with their bundled weights
COVERAGE = 0.9
BLURS = (1.0, 4.0)  # voxels


@cache
def _table() -> dict[str, Any]:
    return json.loads(TABLE.read_text())


def kind_of(inputs: Framed) -> str:
    return f"{'one' if inputs.lateral is None else 'two'} {'ray sums' if inputs.ray_sums else 'films'}"


def unit_of(name: str, measured: dict[str, float]) -> float:
    """What a measurement's error is a share of. One lung errs with both, as it may be all but empty."""
    return 1.0 if name in RELATIVE else measured["lung_volume_ml" if name.endswith("_ml") else name]


def ranges(measured: dict[str, float], inputs: Framed) -> dict[str, tuple[float, float]]:
    """For each measurement, the interval that holds the truth 9 times in 10."""
    errors = {name: share * unit_of(name, measured) for name, share in _table()[kind_of(inputs)]["errors"].items()}
    return {
        name: (max(value - errors[name], 0), min(value + errors[name], 1 if name in RELATIVE else np.inf))
        for name, value in measured.items()
    }


def error_terms(hu: np.ndarray) -> np.ndarray:
    """What a voxel's squared error grows with: the variance around it, near and far, and the tissue around it."""
    terms = []
    for sigma in BLURS:
        mean, squares = (blur(blur(v, sigma).swapaxes(0, 1), (sigma, 0)).swapaxes(0, 1) for v in (hu, hu * hu))
        terms.append((squares - mean * mean).clip(0))
    return np.array([*terms, (mean - hu.min()).clip(0)])


def spread(volumes: np.ndarray, inputs: Framed) -> np.ndarray:
    """Each voxel's expected error in HU. Samples share one guide and its errors, so their variance is only a part.

    spread² = the samples' variance + Σ weight · error term of their mean
    """
    shared = np.tensordot(np.array(_table()[kind_of(inputs)]["spread"], "f4"), error_terms(volumes.mean(axis=0)), 1)
    return np.sqrt(volumes.var(axis=0, ddof=1) + shared)
