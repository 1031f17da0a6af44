"""What a selector gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Selection:
    """What a selector gives.

    Attributes:
        indices: k different candidates, in any order.
        scores: A value for every candidate, if the selector rates them.
        diagnostics: Any JSON, which the plan keeps.
        directions: (k, 3): where the chosen sources should ideally be. If the task is `movable`, they are moved there.
        distances: (k,): how far from the isocentre they should be, within the scanner's range. Default: its far end.

    >>> scores = np.array([0.2, 0.9, 0.5])
    >>> ctsdk.Selection(np.argsort(-scores)[:2], scores).indices.tolist()
    [1, 2]
    """

    indices: np.ndarray
    scores: np.ndarray | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    directions: np.ndarray | None = None
    distances: np.ndarray | None = None
