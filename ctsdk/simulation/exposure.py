"""Polychromatic projections of a part."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.memory import require_memory
from ctsdk.data.part import Part
from ctsdk.geometry.sphere import fibonacci_sphere
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.spectrum import Beam
from ctsdk.simulation.scene import Fixture, Scene

BATCH_RAYS = 2**24
MOST_RAYS_ACROSS = 8  # a pixel


class Simulation:
    """The line integrals that `scanner` measures of `part` with its defects, computed when views are indexed.

    `views` are in the part's coordinates. Each view has its own stream of noise, and none if `seed` is None.
    """

    def __init__(
        self,
        part: Part,
        views: Trajectory,
        scanner: Scanner,
        backend: Backend,
        seed: int | None,
        fixture: Fixture | None = None,
    ) -> None:
        self.shape, self._scanner, self._seed = views.shape, scanner, seed
        self._part, self._backend, self._fixture = part, backend, fixture
        # A pixel that spans several voxels averages several rays, or a pore could slip between two.
        spanned = np.median(views.pixel_size_at(part.grid.center).max(axis=1)) / min(part.grid.voxel_size)
        self._split = int(np.clip(np.round(spanned), 1, MOST_RAYS_ACROSS))
        materials = len(part.materials) + (len(fixture.part.materials) if fixture else 0)
        self._rays = np.prod(views.detector_shape, dtype=float) * self._split**2 * materials
        require_memory(
            part.fractions.nbytes + 48 * self._rays,
            "The simulation",
            "Use a larger `voxel_size` or a smaller detector.",
        )
        self._scene = Scene(part, views.subdivided(self._split), backend, fixture)
        response = scanner.response
        self._beam, self._gain = Beam(response.signal, self._scene.materials), response.gain
        self._noise_beam = (
            response.noise_beam(self._scene.materials) if response.variance and seed is not None else None
        )
        self._spread = scanner.spread(views, part.grid.center)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        views = np.arange(self.shape[0])[index]
        out, step = np.empty((len(views), *self.shape[1:]), np.float32), max(1, int(BATCH_RAYS // self._rays))
        with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 4)) as threads:
            for start in range(0, len(views), step):
                batch = slice(start, start + step)
                paths = self._scene.paths(views[batch])
                list(threads.map(self._expose, views[batch], paths.swapaxes(0, 1), out[batch]))
        return out

    def _expose(self, view: int, paths: np.ndarray, out: np.ndarray) -> None:
        spread, hit = self._spread[view], paths.any(axis=0)
        lengths = paths[:, hit]

        def transmitted(beam: Beam) -> np.ndarray:
            rays = np.ones(hit.shape, np.float32)
            rays[hit] = beam.transmission(lengths)
            return summed(rays, (self._split,) * 2) / self._split**2

        direct = transmitted(self._beam)
        haze = spread.haze(direct)
        signal, gains = spread.focused(direct) + haze, None
        if self._noise_beam is not None:  # scattered photons are softer than the direct ones, and count as those in air
            gains = self._gain * (spread.focused(transmitted(self._noise_beam)) + haze) / signal
        random = None if self._seed is None else np.random.default_rng([self._seed, view])
        out[:] = self._scanner.detect(signal, random, gains, spread.recorded)

    def effective_energy(self) -> float:
        """The keV at which the part attenuates as much as in this beam, on average over all directions.

        It does not depend on the views, so that all scans of a part reconstruct to the same values.
        """
        part, ball = self._part.sound(), self._part.enclosure
        views = Trajectory.facing(
            fibonacci_sphere(12)[:6],
            source_distance=100 * ball.radius,
            detector_distance=101 * ball.radius,
            pixel_size=2 * ball.radius / 96,
            detector_shape=(96, 96),
            center=ball.center,
        )
        paths = Scene(part, views, self._backend, self._fixture).paths(slice(None))
        paths = paths.reshape(len(paths), -1)
        return self._beam.effective_energy(
            paths.sum(axis=1, dtype=float), -np.log(self._beam.transmission(paths)).sum(dtype=float)
        )
