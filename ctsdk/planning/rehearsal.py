"""Trying views out: a part's scan, simulated and reconstructed at about the scale of its defect."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.imperfections import Imperfections
from ctsdk.physics.scene import scanned_grid
from ctsdk.physics.simulation import Simulation
from ctsdk.planning.route import short_order
from ctsdk.progress import show_progress
from ctsdk.reconstruction.hardening import correct_hardening
from ctsdk.registry import Settings, create_plugin

if TYPE_CHECKING:
    from ctsdk.planning.task import Task

VOXELS_ACROSS_DEFECT = 2.5
FEWEST_ACROSS, MOST_ACROSS = 40, 210  # voxels in the part's diameter
FINER = 1.4  # the simulation's voxels against the reconstruction's, or the two would share their errors
BLUR = (0.075, 0.85, 0.075)
REFERENCE_VIEWS = 200
MISPLACED_MM, MISPLACED_DEGREES = 0.5, 1.0


def misplacement(part: Part, random: np.random.Generator) -> np.ndarray:
    """A 4 x 4 matrix by which a carefully mounted part may be off."""
    shift, axis = unit(random.normal(size=(2, 3)))
    return Imperfections(tuple(MISPLACED_MM * shift), tuple(MISPLACED_DEGREES * axis)).mounting(part)


class Rehearsal:
    """Reconstructions by `art` on a `grid` of at most so many `voxels`. Views are in the part's coordinates.

    `scale` is the voxel size at which the defect is just resolved. The grid is coarser if that would be slow.
    `mask` holds the regions, or all of the grid if there are none.
    """

    def __init__(self, task: "Task", voxels: float) -> None:
        self._task, part, diameter = task, task.part, 2 * task.enclosure.radius
        self._pixel = np.median(task.candidates.pixel_size_at(task.enclosure.center), axis=0)
        wanted = min(task.defect_size / VOXELS_ACROSS_DEFECT, diameter / FEWEST_ACROSS, 2 * min(part.grid.voxel_size))
        self.scale = float(max(wanted, min(part.grid.voxel_size), self._pixel.min()))
        box = scanned_grid(part, task.fixture)
        size = max(self.scale, (box.extent.prod() / voxels) ** (1 / 3), diameter / MOST_ACROSS)
        self.grid = Grid.around(box.bounds, size)
        self.part = part.coarsened(size / FINER)
        self.fixture = task.fixture and task.fixture._replace(part=task.fixture.part.coarsened(size / FINER))
        self.mask = np.full(self.grid.shape, not task.regions)
        for region in task.regions:
            self.mask |= replace(region, radius=max(region.radius, 1.5 * size)).distances(self.grid) <= 0
        self._binning = np.clip(size / self._pixel, 1, task.candidates.detector_shape)
        self._images: dict[bytes, np.ndarray] = {}

    @cached_property
    def _sample(self) -> Trajectory:
        candidates = self._task.candidates
        return candidates[np.random.default_rng(0).permutation(len(candidates))[:REFERENCE_VIEWS]]

    @cached_property
    def _energy(self) -> float:
        return self._simulation(self.part, self._sample[:1]).effective_energy()

    @cached_property
    def reference(self) -> np.ndarray:
        """What very many views would show of the sound part."""
        truth = self.part.attenuation(self._energy).resampled(self.grid).data
        if len(self.part.materials) == 1 and self.fixture is None:
            return truth
        # No correction undoes the hardening by several materials, and no choice of views should be blamed for it.
        import torch

        views = self._detectors(self._sample)
        return self._reconstruct(
            self._sound(views), views, torch.tensor(truth), {"art.relaxation": 0.12, "art.iterations": 2}
        )

    def residual(self, views: Trajectory, misplace: int | None = None) -> np.ndarray:
        """`reference` minus the reconstruction, without a pore or noise: the streaks and the blur.

        With `misplace`, a seed, the part is 0.5 mm and 1 degree off.
        """
        views = views[short_order(views)]
        if misplace is not None:
            views = views.transformed(misplacement(self.part, np.random.default_rng(misplace)))
        views = self._detectors(views)
        return self.reference - self._reconstruct(self._sound(views), views)

    @cached_property
    def pores(self) -> tuple[Ball, ...]:
        """One of the defect's size for each region, in the material nearest to its centre."""
        filled = self.part.fractions.sum(axis=0)
        solid = self.part.grid.point(np.argwhere(filled > 0.9 * filled.max()))
        sites = (solid[np.square(solid - ball.center).sum(axis=1).argmin()].tolist() for ball in self._task.targets)
        return tuple(Ball(x, y, z, self._task.defect_size / 2) for x, y, z in sites)

    def scan(self, views: Trajectory, seed: int = 0) -> tuple[Volume, float]:
        """The reconstruction with `pores` and noise, and its RMSE within `mask`."""
        views = self._detectors(views[short_order(views)])
        rig, pixels = self._task.rig, float(self._binning.prod())
        dose = {"photons": rig.photons * pixels, "electronic_noise": rig.electronic_noise * pixels**0.5}
        transmission = np.exp(-self._projections(replace(self.part, defects=self.pores), views))
        values = self._reconstruct(rig.model_copy(update=dose).detect(transmission, np.random.default_rng(seed)), views)
        truth = self.reference.copy()
        for pore in self.pores:
            window, covered = pore.coverage(self.grid)
            truth[window] *= 1 - covered
        return Volume(values, self.grid), float(np.sqrt(np.mean(np.square((values - truth)[self.mask]), dtype=float)))

    def _detectors(self, views: Trajectory) -> Trajectory:
        """With pixels of a voxel's size, and cut down to the part's shadow."""
        ball, real = self._task.enclosure, np.array(views.detector_shape)
        shape = np.ceil(np.minimum(real, 2.1 * ball.radius / self._pixel + 4 * self._binning) / self._binning)
        room = ((real - shape * self._binning) / 2).clip(0)
        shift = (views.project(ball.center)[0][:, 0] - (real - 1) / 2).clip(-room, room)
        middle = views.detector + shift[:, :1] * views.v + shift[:, 1:] * views.u
        vectors = np.hstack([views.source, middle, views.u * self._binning[1], views.v * self._binning[0]])
        return Trajectory(vectors, (int(shape[0]), int(shape[1])))

    def _simulation(self, part: Part, views: Trajectory) -> Simulation:
        return Simulation(part, views, self._task.rig, self._task.backend, None, self.fixture)

    def _projections(self, part: Part, views: Trajectory) -> np.ndarray:
        """Without noise. One ray to so large a pixel would alias, and plans would differ by luck at sharp edges."""
        from scipy.ndimage import convolve1d

        return convolve1d(convolve1d(self._simulation(part, views)[:], BLUR, axis=1), BLUR, axis=2)

    def _sound(self, views: Trajectory) -> np.ndarray:
        """Projections without noise. A search meets most views again, so they are kept."""
        keys = [vector.tobytes() for vector in views.vectors]
        if new := [index for index, key in enumerate(keys) if key not in self._images]:
            self._images.update(
                zip([keys[index] for index in new], self._projections(self.part, views[new]), strict=True)
            )
        return np.array([self._images[key] for key in keys])

    def _reconstruct(
        self, images: np.ndarray, views: Trajectory, start: Any = None, options: Settings = None
    ) -> np.ndarray:
        rig = self._task.rig
        images = np.minimum(images, np.float32(np.log(rig.photons + 1)))  # a real pixel counts no fraction of a photon
        scan = Scan(images, views, rig, effective_energy=self._energy, materials=self._task.materials)
        art, operator = create_plugin("reconstructor", "art", options), self._task.backend(self.grid, views)
        with show_progress(False):
            return art.reconstruct(correct_hardening(scan), operator, start).cpu().numpy()
