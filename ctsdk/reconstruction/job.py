"""Running a reconstructor, and checking what it gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.arrays import as_tensor
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.projector import Operator
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.reconstruction.derived import derived_scan
from ctsdk.reconstruction.grids import Window
from ctsdk.reconstruction.misfit import checked_misfit, checked_views

REPORTED = ("hardening_corrected_for", "prior")  # of a scan's metadata


def noted(scan: Scan, dead: int) -> dict[str, Any]:
    """What a volume's metadata say of its scan."""
    found = {key: scan.metadata.get(key) for key in REPORTED}
    found |= {"effective_energy": scan.effective_energy, "dead_pixels": dead}
    return {key: value for key, value in found.items() if value}


@dataclass(frozen=True)
class Job:
    """Reconstruct `scan` on `grid`, from a rough `guess` or as a difference from a `model`, and keep `window`.

    `outside(view)` is what the scan holds of material beyond the grid, for a method that is not misled by it.
    """

    scan: Scan
    grid: Grid
    window: Window = (slice(None),) * 3
    guess: Volume | None = None
    model: np.ndarray | None = None
    outside: Callable[[int], np.ndarray | float] = lambda _: 0

    def run(self, plugin: Reconstructor, backend: Backend, check: bool = False) -> tuple[np.ndarray, dict[str, Any]]:
        """The values, and the metadata of their volume. With `check`, that has their misfit."""
        self.grid.require_memory(4 * (plugin.volumes + 1 + bool(self.guess)), "The reconstruction")
        dead: dict[int, int] = {}

        def read(view: int) -> tuple[np.ndarray, np.ndarray]:
            values, weights = self.scan.read(view)
            dead[view] = weights.size - int(np.count_nonzero(weights > 0))
            if len(dead) == len(self.scan) and sum(dead.values()) == math.prod(self.scan.views.shape):
                raise CtsdkError("Every pixel of the scan is dead (NaN). Check its flat and dark fields.")
            return values, weights

        scan = plugin.prepared(derived_scan(self.scan, read), self.grid)
        operator = backend(self.grid, self.scan.part_views)
        if self.guess is not None:
            guess = np.array(self.guess.resampled(self.grid).data, np.float32, order="C")
            result = plugin.refine(scan, operator, as_tensor(guess).to(operator.device))
        elif self.model is not None:
            result = plugin.reconstruct(scan, operator, as_tensor(self.model).to(operator.device))
        else:
            result = plugin.reconstruct(scan, operator)
        values = as_tensor(result).detach().cpu().numpy() if hasattr(result, "shape") else np.empty(0)
        if values.shape != self.grid.shape or not np.isfinite([values.min(), values.max()]).all():
            raise plugin.fault(f"a volume that is not finite, or not of the shape {self.grid.shape}")
        notes = {}
        if check:
            solved = as_tensor(result).detach().to(operator.device)
            views = checked_views(self.scan)
            shadows = dict(zip(views, operator[views].forward(solved).cpu().numpy(), strict=True))
            notes["misfit"] = checked_misfit(self.scan, self.grid, lambda view: shadows[view] + self.outside(view))
        values = np.ascontiguousarray(values[self.window], np.float32)
        if self.model is not None:
            self._clear_unseen(values, backend(self.grid[self.window], operator.views))
        return values, noted(self.scan, sum(dead.values())) | notes

    def _clear_unseen(self, values: np.ndarray, operator: Operator) -> None:
        """Where no ray went, the model must not pass for a measurement."""
        if operator.views.sees(operator.grid.corners).any():
            return
        seen = np.zeros_like(values)
        for view in self.scan.views.scattered(200):
            operator[view].spread(np.ones(operator[view].views.shape, np.float32), out=seen)
        model = np.where(seen > 0, 0, values)
        if model.max() > 0.1 * values.max():
            warn("No view shows some of the prior, so that part of the volume is left empty.")
        values -= model
