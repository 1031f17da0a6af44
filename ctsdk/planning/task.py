"""What a selector chooses views for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.simulation import MakeOperator, Simulation, path_lengths
from ctsdk.physics.spectrum import Beam
from ctsdk.planning.detectability import detectability, penalty_strength
from ctsdk.progress import track

BATCH = 96


@dataclass(frozen=True, eq=False)
class Task:
    """Everything is in the part's coordinates. `part` is sound, and no `regions` means the whole of it.

    `backend(grid, views)` makes an operator. `movable` says whether the rig reaches the directions
    between the candidates too, which it does unless the user listed them.
    """

    part: Part
    regions: tuple[Ball, ...]
    defect_size: float
    scanner: Scanner
    candidates: Trajectory
    backend: MakeOperator
    movable: bool = False

    @property
    def targets(self) -> tuple[Ball, ...]:
        """The regions, or else a ball around the part."""
        return self.regions or (self.part.enclosure,)

    @cached_property
    def directions(self) -> np.ndarray:
        """(candidates, 3) unit vectors from each detector's centre to its source."""
        return unit(self.candidates.source - self.candidates.detector)

    def projections(self, indices: Any, seed: int | None = None) -> np.ndarray:
        """Line integrals of some candidates; with a `seed`, noisy ones."""
        return Simulation(self.part, self.candidates, self.scanner, self.backend, seed)[indices]

    @cached_property
    def detectability(self) -> np.ndarray:
        """Each candidate's d² for a pore of `defect_size`, as the geometric mean over the regions."""
        beam, logs = Beam(self.scanner.beam_spectrum, self.part.materials), []
        for region in self.targets:
            weight, contrast = self._rays_through(region, beam)
            pixel_size = np.sqrt(self.candidates.pixel_size_at(region.center).prod(axis=1))
            fluence = weight / pixel_size**2
            beta = penalty_strength(float(np.median(fluence)), self.defect_size)
            logs.append(np.log(detectability(fluence, contrast, pixel_size, self.defect_size, beta).clip(1e-300)))
        return np.exp(np.mean(logs, axis=0))

    def _rays_through(self, region: Ball, beam: Beam) -> tuple[np.ndarray, np.ndarray]:
        """Per candidate, the typical weight of a ray through the region, and the pore's contrast along it."""
        amounts, found = self.part.contents(region), []
        if region.radius > self.part.enclosure.radius + np.linalg.norm(region.center - self.part.enclosure.center):
            region = self.part.enclosure
        across = int(np.clip(region.radius / self.defect_size * 4, 8, 48))
        offsets = (np.arange(across) + 0.5) / across * 2 - 1
        chords = 2 * region.radius * np.sqrt((1 - offsets**2 - offsets[:, None] ** 2).clip(0))
        operator = self.backend(self.part.grid, self.candidates.aimed_at(region.center, 2 * region.radius, across))
        for start in track(range(0, len(operator), BATCH), "Rating the views"):
            paths = path_lengths(self.part.fractions, operator[start : start + BATCH])
            # A ray counts by the material that it can meet inside the region, since the pore may be anywhere there.
            share = np.minimum(chords, paths.sum(axis=0)) + 1e-9
            share /= share.sum(axis=(1, 2), keepdims=True)
            weights = self.scanner.weights(self.scanner.detect(beam.transmission(paths), None)).astype(float)
            values = weights.clip(1e-40), beam.contrast(paths, amounts / amounts.sum())
            found.append([np.exp((share * np.log(value)).sum(axis=(1, 2))) for value in values])
        weight, contrast = np.concatenate(found, axis=1)
        return weight, contrast
