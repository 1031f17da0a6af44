"""What a selector gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Selection:
    """`indices` are k different candidates, in any order. `scores` may rate every candidate.

    `diagnostics` is any JSON. `directions`, (k, 3), may say where the chosen sources should ideally be;
    if the task is `movable`, they are moved there.
    """

    indices: np.ndarray
    scores: np.ndarray | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    directions: np.ndarray | None = None
