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
    """The views to scan, and why they were chosen. `select` makes one.

    A plan that was read from a table has only its views, and no `scanner`.

    Attributes:
        candidates: The poses that were on offer, in the rig's frame.
        indices: The chosen candidates, in scanning order.
        scanner: The rig that it was planned for.
        part_pose: The 4 x 4 matrix from CAD to rig coordinates.
        selector: The name of the selector.
        scores: The selector's value of each candidate, and NaN for one out of reach.
        diagnostics: What else the selector reported, as JSON.
        regions: The regions of interest.
        defect_size: The diameter of the pore that it was planned for, in mm.
        made_by: The command, seed and versions that made it.
        fixture: What holds the part, in the rig's frame.
        predicted: The predicted RMSE in the regions, by selector.
        goal: "inspect" or "image", if its selector made the views for one of them.
        smallest_visible: The diameter in mm from which `inspect` is expected to find a pore anywhere in the regions.
        table_angles: For a turntable, each view's angle in degrees. They rise, and are the source's azimuths.
        via: Poses in the rig's frame that a robot must pass, without an exposure, to keep its limits between views.
        via_after: For each of those, the view after which it comes, counted from 0 in scanning order.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> plan = ctsdk.Plan(views, np.array([3, 0]))
    >>> len(plan), plan.views.shape
    (2, (2, 12, 16))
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
    goal: str | None = None
    smallest_visible: float | None = None
    table_angles: np.ndarray | None = field(default=None, repr=False)
    via: Trajectory | None = field(default=None, repr=False)
    via_after: np.ndarray | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def views(self) -> Trajectory:
        """The chosen views in scanning order, in the rig's frame."""
        return self.candidates[self.indices]

    @property
    def path(self) -> Trajectory:
        """The views with the via points between them."""
        if self.via is None or self.via_after is None:
            return self.views
        vectors = np.insert(self.views.vectors, self.via_after + 1, self.via.vectors, axis=0)
        return Trajectory(vectors, self.via.detector_shape)

    @property
    def path_length(self) -> float:
        """The mm that the source travels along `path`, in straight lines."""
        return float(np.linalg.norm(np.diff(self.path.source, axis=0), axis=1).sum())

    def summary(self) -> dict[str, Any]:
        """What was chosen, for which task and on which scanner, as JSON."""
        return {
            "kind": "plan",
            "selector": self.selector,
            "goal": self.goal,
            "views": len(self),
            "candidates": len(self.candidates),
            "indices": self.indices.tolist(),
            "detector_shape": list(self.candidates.detector_shape) if self.scanner else None,
            "regions": [list(ball) for ball in self.regions],
            "defect_size": self.defect_size,
            "smallest_visible": self.smallest_visible,
            "path_length": self.path_length,
            "table_angles": None if self.table_angles is None else self.table_angles.tolist(),
            "via_points": None if self.via is None else len(self.via),
            "predicted": self.predicted,
            "fixture": self.fixture and [str(material) for material in self.fixture.materials],
            "diagnostics": self.diagnostics,
            "scanner": self.scanner and self.scanner.summary(),
        }
