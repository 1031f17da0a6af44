"""Trial simulations, by which views are both planned and scored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.planning.setup import Setup
from ctsdk.simulation.exposure import Simulation
from ctsdk.simulation.scene import Fixture


@dataclass(eq=False)
class Trial:
    """Scans of `part` in `fixture` on the rig of `setup`, to be reconstructed on `grid` and held against `truth`."""

    setup: Setup
    part: Part
    fixture: Fixture | None
    grid: Grid
    backend: Backend

    @cached_property
    def energy(self) -> float:
        return self._simulation(self.setup.candidates[:1]).effective_energy()

    @cached_property
    def truth(self) -> np.ndarray:
        return self.part.attenuation(self.energy).resampled(self.grid).data

    def _simulation(self, views: Trajectory) -> Simulation:
        return Simulation(self.part, views, self.setup.rig, self.backend, None, self.fixture)

    def images(self, views: Trajectory, **changes: Part | Fixture | None) -> np.ndarray:
        """Line integrals without noise, perhaps of another `part` or `fixture`."""
        trial = Trial(self.setup, self.part, self.fixture, self.grid, self.backend)
        return replace(trial, **changes)._simulation(views)[:]  # type: ignore[arg-type]

    def noisy(self, images: np.ndarray, seed: int | list[int], pixels: float = 1) -> np.ndarray:
        """As measured by blocks of so many `pixels`."""
        return self.setup.rig.binned(pixels).detect(np.exp(-images), np.random.default_rng(seed))

    def as_scan(self, images: np.ndarray, views: Trajectory) -> Scan:
        setup = self.setup
        return Scan(images, views, setup.rig, grid=self.grid, effective_energy=self.energy, materials=setup.materials)
