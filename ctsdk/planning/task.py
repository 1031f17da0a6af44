"""What a selector chooses views for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctsdk.backend import Backend
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.errors import CtsdkError
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.scene import Fixture, Scene
from ctsdk.physics.simulation import Simulation
from ctsdk.physics.spectrum import Beam
from ctsdk.planning.detectability import detectability, penalty_strength
from ctsdk.progress import track

BATCH = 96


@dataclass(frozen=True, eq=False)
class Task:
    """`subject` is a sound part, or a scan of all candidates. No `regions` means the whole part.

    `poses` are the candidates in the rig's frame; all else is in the part's coordinates.
    `backend(grid, views)` makes an operator. `movable` says whether the rig reaches the directions
    between the candidates too, which it does unless the user listed them.
    """

    subject: Part | Scan
    regions: tuple[Ball, ...]
    defect_size: float
    scanner: Scanner | None
    poses: Trajectory
    part_pose: np.ndarray
    backend: Backend
    movable: bool = False
    fixture: Fixture | None = None

    @property
    def part(self) -> Part:
        if not isinstance(self.subject, Part):
            raise CtsdkError("This selector needs the part's model as --object. `ranking` and `uniform` take a scan.")
        return self.subject

    @cached_property
    def candidates(self) -> Trajectory:
        return self.poses.transformed(np.linalg.inv(self.part_pose))

    @cached_property
    def enclosure(self) -> Ball:
        """A ball around the part; for a scan, the largest about its centre that fits the detector."""
        if isinstance(self.subject, Part):
            return self.subject.enclosure
        x, y, z = center = (self.subject.grid or self.candidates.field_of_view()).center
        widths = self.candidates.pixel_size_at(center) * self.candidates.detector_shape
        return Ball(x, y, z, float(np.median(widths.min(axis=1))) / 2)

    @property
    def targets(self) -> tuple[Ball, ...]:
        """The regions, or else the enclosure."""
        return self.regions or (self.enclosure,)

    @cached_property
    def directions(self) -> np.ndarray:
        """(candidates, 3) unit vectors from each detector's centre to its source."""
        return unit(self.candidates.source - self.candidates.detector)

    def projections(self, views: slice, seed: int | None = None) -> np.ndarray:
        """Line integrals of some candidates. A part's are simulated, with noise if there is a `seed`."""
        if isinstance(self.subject, Scan):
            return np.nan_to_num(self.subject.projections[views], posinf=0, neginf=0)
        return Simulation(self.part, self.candidates, self._rig, self.backend, seed, self.fixture)[views]

    @property
    def _rig(self) -> Scanner:
        return self.scanner or Scanner()

    @cached_property
    def detectability(self) -> np.ndarray:
        """Each candidate's d² for a pore of `defect_size`, as the geometric mean over the regions."""
        materials, logs = self.part.materials + (self.fixture.part.materials if self.fixture else ()), []
        beam = Beam(self._rig.beam_spectrum, materials)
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
        if region.radius > self.enclosure.radius + np.linalg.norm(region.center - self.enclosure.center):
            region = self.enclosure
        across = int(np.clip(region.radius / self.defect_size * 4, 8, 48))
        offsets = (np.arange(across) + 0.5) / across * 2 - 1
        chords = 2 * region.radius * np.sqrt((1 - offsets**2 - offsets[:, None] ** 2).clip(0))
        windows = self.candidates.aimed_at(region.center, 2 * region.radius, across)
        scene, own = Scene(self.part, windows, self.backend, self.fixture), len(amounts)
        mixture = np.pad(amounts / amounts.sum(), (0, len(scene.materials) - own))
        for start in track(range(0, len(windows), BATCH), "Rating the views"):
            paths = scene.paths(slice(start, start + BATCH))
            # A ray counts by the material that it can meet inside the region, since the pore may be anywhere there.
            share = np.minimum(chords, paths[:own].sum(axis=0)) + 1e-9
            share /= share.sum(axis=(1, 2), keepdims=True)
            weights = self._rig.weights(self._rig.detect(beam.transmission(paths), None)).astype(float)
            values = weights.clip(1e-40), beam.contrast(paths, mixture)
            found.append([np.exp((share * np.log(value)).sum(axis=(1, 2))) for value in values])
        weight, contrast = np.concatenate(found, axis=1)
        return weight, contrast
