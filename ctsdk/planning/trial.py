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
        """The part's effective energy in this beam, in keV."""
        return self._simulation(self.setup.candidates[:1]).effective_energy()

    @cached_property
    def truth(self) -> np.ndarray:
        """The part's attenuation on `grid`, in 1/mm."""
        return self.part.attenuation(self.energy).resampled(self.grid).data

    def _simulation(self, views: Trajectory) -> Simulation:
        return Simulation(self.part, views, self.setup.rig, self.backend, None, self.fixture)

    def images(self, views: Trajectory, **changes: Part | Fixture | None) -> np.ndarray:
        """Line integrals without noise, perhaps of another `part` or `fixture`."""
        trial = Trial(self.setup, self.part, self.fixture, self.grid, self.backend)
        return replace(trial, **changes)._simulation(views)[:]  # type: ignore[arg-type]

    def noisy(
        self, images: np.ndarray, seed: int | list[int], pixels: float = 1, views: Trajectory | None = None
    ) -> np.ndarray:
        """As measured by blocks of so many `pixels`, which are those of `views`, or else of the candidates."""
        rig, signal = self.setup.rig.binned(pixels), np.exp(-images)
        spread = rig.spread(self.setup.candidates if views is None else views, self.part.grid.center)[0]

        def blur(drawn: np.ndarray) -> np.ndarray:
            """`images` are blurred already, so only their noise is."""
            return rig.photons * signal + spread.recorded(drawn - rig.photons * signal)

        gains = rig.gains(images, self.part.materials[0])
        return rig.detect(signal, np.random.default_rng(seed), gains, blur if spread.blur or spread.tail else None)

    def as_scan(self, images: np.ndarray, views: Trajectory) -> Scan:
        """Line integrals as a scan, with the rig, the grid and the materials of this trial."""
        setup = self.setup
        return Scan(images, views, setup.rig, grid=self.grid, effective_energy=self.energy, materials=setup.materials)
