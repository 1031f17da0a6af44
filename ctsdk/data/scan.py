"""A scan: line integrals with their views."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.memory import require_memory
from ctsdk.data.air import check_integrals, sample_views
from ctsdk.data.stack import Stack, without_torch
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner


@dataclass(frozen=True, eq=False)
class Offsets:
    """What a tube's changing flux and a detector's uneven gain add to line integrals: p + flux[view] + gain[pixel]."""

    flux: np.ndarray
    gain: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.flux), *self.gain.shape)

    def added_to(self, projections: Any, sign: int) -> Stack:
        """With a `sign` of -1 they are taken away."""
        return Stack(self.shape, lambda view: projections[view] + sign * (self.gain + self.flux[view]))


@dataclass(frozen=True, eq=False)
class Scan:
    """Line integrals with their views. `simulate` and `import_scan` make one, and indexing picks views.

        p = -ln(I / I0) = ∫ μ dl

    An array of counts or transmissions is refused: `import_scan` takes those.

    Attributes:
        projections: (view, row, column) line integrals, and NaN for a dead pixel. Those of a stored scan stay on disk
            until they are indexed. A tensor is taken without its gradient.
        views: In the rig's frame.
        scanner: The tube and the detector, if they are known.
        part_pose: The 4 x 4 matrix from CAD to rig coordinates.
        grid: That of the part, if it is known.
        regions: The part's regions of interest.
        effective_energy: The keV at which the part attenuates as it does in this scan.
        made_by: The command, seed and versions that made it.
        materials: Those of the part, if they are known.
        metadata: Any JSON, such as how many dead pixels an import found.
        offsets: The `flux` of each view and the `gain` of each pixel that the import took out of the line integrals.

    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> scan = ctsdk.Scan(0.05 * ctsdk.testing.Blob(2, (0, 0, 0)).projections(views), views)
    >>> scan[:2].projections.shape
    (2, 12, 16)
    """

    projections: Any = field(repr=False)
    views: Trajectory
    scanner: Scanner | None = None
    part_pose: np.ndarray = field(default_factory=lambda: np.eye(4), repr=False)
    grid: Grid | None = None
    regions: tuple[Ball, ...] = ()
    effective_energy: float | None = None
    made_by: dict[str, Any] = field(default_factory=dict, repr=False)
    materials: tuple[Material, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    offsets: Offsets | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "projections", without_torch(self.projections))
        if tuple(self.projections.shape) != self.views.shape:
            raise CtsdkError(
                f"The projections have shape {self.projections.shape}, but the views need {self.views.shape}."
            )
        if self.offsets and self.offsets.shape != self.views.shape:  # they belong to projections that were replaced
            object.__setattr__(self, "offsets", None)
        if isinstance(self.projections, np.ndarray) and self.projections.size:
            # What was imported or simulated is known to be line integrals, however much it looks like transmissions.
            known = bool(self.made_by or self.effective_energy)
            fix = "Make the scan with ctsdk.import_scan(images, views, flat=...)."
            check_integrals(sample_views(self.projections), fix, only_counts=known)

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: Any) -> Scan:
        """The scan of some of the views, such as `scan[plan.indices]`, in memory."""
        views = np.atleast_1d(np.arange(len(self))[index])
        require_memory(4 * math.prod(self.views[views].shape), "These views", "Take fewer.")
        subset = copy.copy(self)  # not judged again, as a few views say less about the air than all of them
        offsets = self.offsets and Offsets(self.offsets.flux[views], self.offsets.gain)
        vars(subset).update(projections=self.projections[views], views=self.views[views], offsets=offsets)
        return subset

    def uncorrected(self) -> Scan:
        """The scan without the import's correction of flux and rings. Its views are read when they are indexed."""
        if self.offsets is None:
            return self
        notes = {key: value for key, value in self.metadata.items() if key not in ("flux_corrected", "rings_corrected")}
        return replace(self, projections=self.offsets.added_to(self.projections, 1), offsets=None, metadata=notes)

    @property
    def part_views(self) -> Trajectory:
        """The views in the part's coordinates, in which it is reconstructed."""
        return self.views.transformed(np.linalg.inv(self.part_pose))

    def read(self, view: int) -> tuple[np.ndarray, np.ndarray]:
        """One view's line integrals, and their statistical weights: one over the variance, and 0 for a dead pixel.

        Without a scanner the noise is unknown, and every ray weighs as one through air in the default scanner.
        """
        values = np.asarray(self.projections[view], dtype=np.float32)
        alive = np.isfinite(values)
        values = np.where(alive, values, np.float32(0))
        if self.scanner is None:
            return values, alive.astype(np.float32) * Scanner().photons
        return values, alive * self.scanner.weights(values)

    def summary(self) -> dict[str, Any]:
        """Its size, regions, materials, metadata and scanner, as JSON."""
        return {
            "kind": "scan",
            "views": len(self),
            "detector_shape": list(self.views.detector_shape),
            "grid": self.grid and self.grid.describe(),
            "regions": [list(ball) for ball in self.regions],
            "effective_energy": self.effective_energy,
            "materials": [str(material) for material in self.materials],
            **self.metadata,
            "scanner": self.scanner and self.scanner.summary(),
        }
