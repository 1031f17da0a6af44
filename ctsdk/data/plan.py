"""A plan: the views to scan, and why they were chosen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner


@dataclass(frozen=True, eq=False)
class Plan:
    """`indices` picks from `candidates`, which are in the rig's frame, in scanning order.

    `scores` has the selector's value of each candidate, and NaN for one out of reach. `part_pose` takes CAD to rig
    coordinates, and `fixture` is in the rig's frame. `predicted` has the regions' RMSE by selector.
    A plan read from a table has only its views, and no `scanner`.
    """

    candidates: Trajectory
    indices: np.ndarray = field(repr=False)
    scanner: Scanner | None = None
    part_pose: np.ndarray = field(default_factory=lambda: np.eye(4), repr=False)
    selector: str | None = None
    scores: np.ndarray | None = field(default=None, repr=False)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    regions: tuple[Ball, ...] = ()
    defect_size: float | None = None
    made_by: dict[str, Any] = field(default_factory=dict, repr=False)
    fixture: Part | None = field(default=None, repr=False)
    predicted: dict[str, Any] | None = None

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def views(self) -> Trajectory:
        return self.candidates[self.indices]

    @property
    def path_length(self) -> float:
        """The mm that the source travels from view to view, in straight lines."""
        return float(np.linalg.norm(np.diff(self.views.source, axis=0), axis=1).sum())

    def summary(self) -> dict[str, Any]:
        return {
            "kind": "plan",
            "selector": self.selector,
            "views": len(self),
            "candidates": len(self.candidates),
            "indices": self.indices.tolist(),
            "detector_shape": list(self.candidates.detector_shape) if self.scanner else None,
            "regions": [list(ball) for ball in self.regions],
            "defect_size": self.defect_size,
            "path_length": self.path_length,
            "predicted": self.predicted,
            "fixture": self.fixture and [str(material) for material in self.fixture.materials],
            "diagnostics": self.diagnostics,
            "scanner": self.scanner and self.scanner.summary(),
        }
