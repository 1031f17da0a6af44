"""Trying views out: a part's scan, simulated and reconstructed at about the scale of its defect."""

import math
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ctsdk._base.progress import show_progress
from ctsdk._base.threads import torch_threads
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.registry import create_plugin
from ctsdk.planning.misplacing import misplacement
from ctsdk.planning.route import short_order
from ctsdk.planning.setup import Setup
from ctsdk.planning.trial import Trial
from ctsdk.reconstruction.hardening import correct_hardening
from ctsdk.simulation.scene import scanned_grid

VOXELS_ACROSS_DEFECT = 2.5
FEWEST_ACROSS, MOST_ACROSS = 40, 210  # voxels in the part's diameter
# Streaks come from edges that are sharper than the voxels, so the simulation needs finer voxels and pixels.
FINER, MOST_PIXELS_TO_A_VOXEL = 2, 2.95
KEPT_PIXELS = 2**25
UNSEEN = 100  # the first of the misplacements that no search tries
MOST_WORKERS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


class Rehearsal(Trial):
    """A trial simulation: the part's scan from any views, reconstructed by `art` at about the scale of its defect.

    `Task.rehearsal` makes one. It is the objective of the goal "image", for any views:

        error² = mean over the regions of (the part with a pore - art(the noisy scan of that part, misplaced))²

    Views are in the part's coordinates, and values in 1/mm.

    Args:
        task: The part, its regions and the rig.
        voxels: The most voxels that its `grid` may have.

    Attributes:
        scale (float): The voxel size in mm at which the defect is just resolved. The grid is coarser if that is slow.
        mask (np.ndarray): The voxels of the regions, or all of the grid if there are none.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> task = ctsdk.make_task(gear, scanner=scanner, candidates=40, defect_size=14)
    >>> trial = task.rehearsal(20)
    >>> few, many = (trial.scan(task.candidates[::step])[1] for step in (20, 2))
    >>> many < few
    True
    """

    def __init__(self, task: Setup, voxels: float) -> None:
        part, diameter = task.part, 2 * task.enclosure.radius
        self._pixel = np.median(task.candidates.pixel_size_at(task.enclosure.center), axis=0)
        wanted = min(task.defect_size / VOXELS_ACROSS_DEFECT, diameter / FEWEST_ACROSS, 2 * min(part.grid.voxel_size))
        self.scale = float(max(wanted, min(part.grid.voxel_size), self._pixel.min()))
        box = scanned_grid(part, task.fixture)
        size = max(self.scale, (box.extent.prod() / voxels) ** (1 / 3), diameter / MOST_ACROSS)
        fixture = task.fixture and task.fixture._replace(part=task.fixture.part.coarsened(size / FINER))
        super().__init__(task, part.coarsened(size / FINER), fixture, Grid.around(box.bounds, size), task.backend)
        self.mask = np.full(self.grid.shape, not task.regions)
        for region in task.regions:
            self.mask |= replace(region, radius=max(region.radius, 1.5 * size)).distances(self.grid) <= 0
        self._binning = np.clip(size / self._pixel / MOST_PIXELS_TO_A_VOXEL, 1, task.candidates.detector_shape)
        self._images: dict[bytes, Any] = {}

    @cached_property
    def _flawed(self) -> Part:
        part = replace(self.part, defects=self.pores)
        return replace(part, fractions=part.flawed(), defects=())

    @cached_property
    def reference(self) -> np.ndarray:
        """The ground truth: the part with its `pores`, on `grid`."""
        return self._flawed.attenuation(self.energy).resampled(self.grid).data

    def residual(self, views: Trajectory, misplace: int | None = None, noise: bool = False) -> np.ndarray:
        """`reference` minus the reconstruction: the streaks and the blur, and perhaps `noise`.

        With a number `misplace`, the part is 0.5 mm and 1 degree off. The ways of 0 to 3 differ the most.
        """
        return self.reference - self._reconstruction(views, misplace, 0 if noise else None)

    def error(self, views: Trajectory, misplace: int | None = None) -> float:
        """The RMSE within `mask`, with noise."""
        return self._rmse(self.residual(views, misplace, noise=True))

    def _rmse(self, residual: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(residual[self.mask]), dtype=float)))

    def misplaced(self, views: Trajectory, misplace: int) -> Trajectory:
        """The views as a part sees them that is off in the way `misplace`."""
        return views.transformed(misplacement(self.part, misplace))

    def measured(self, views: Trajectory) -> Scan:
        """The scan as `art` gets it: without noise, and corrected for beam hardening."""
        return self._corrected(self.images(views, part=self._flawed), views)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` of each item, side by side: one trial simulation is too small to keep several cores busy."""
        import torch

        self.reference  # noqa: B018 (computed first, so that it has all cores)
        workers, plugin = self.backend.plugin.side_by_side(torch.get_num_threads(), MOST_WORKERS)
        if workers == 1:
            return list(map(function, items))
        self.backend = replace(self.backend, plugin=plugin)
        try:
            with torch_threads(1), ThreadPoolExecutor(workers) as pool:
                return list(pool.map(function, items))
        finally:
            self.backend = self.setup.backend

    @cached_property
    def pores(self) -> tuple[Ball, ...]:
        """One of the defect's size for each region, in the material nearest to its centre."""
        filled = self.part.fractions.sum(axis=0)
        solid, grid, sites = filled > 0.9 * filled.max(), self.part.grid, []
        for ball in self.setup.targets:
            window = grid.window(ball.bounds)
            window = window if solid[window].any() else (slice(None),) * 3
            points = grid[window].point(np.argwhere(solid[window]))
            sites.append(points[np.square(points - ball.center).sum(axis=1).argmin()].tolist())
        return tuple(Ball(x, y, z, self.setup.defect_size / 2) for x, y, z in sites)

    def scan(self, views: Trajectory, seed: int = 0) -> tuple[Volume, float]:
        """The reconstruction with noise, of a part that is misplaced as `seed` has it, and its RMSE within `mask`."""
        values = self._reconstruction(views, UNSEEN + seed, seed)
        return Volume(values, self.grid), self._rmse(values - self.reference)

    def _detectors(self, views: Trajectory, binning: np.ndarray) -> Trajectory:
        """With larger pixels, and cut down to the part's shadow."""
        ball, real = self.setup.enclosure, np.array(views.detector_shape)
        binning = binning.clip(1, real)
        shape = np.ceil(np.minimum(real, 2.1 * ball.radius / self._pixel + 4 * binning) / binning)
        room = ((real - shape * binning) / 2).clip(0)
        shift = (views.project(ball.center)[0][:, 0] - (real - 1) / 2).clip(-room, room)
        return views.windowed(shift + (real - shape * binning) / 2, shape, binning)

    def _projections(self, views: Trajectory, seed: int | None) -> np.ndarray:
        """A search meets most views again, so the latest are kept. A view has the same noise in every plan."""
        keys = [vector.tobytes() for vector in views.vectors]
        images = {key: self._images.pop(key, None) for key in keys}
        if new := [index for index, key in enumerate(keys) if images[key] is None]:
            made = self.images(views[new], part=self._flawed)
            images |= {keys[index]: {None: image.copy()} for index, image in zip(new, made, strict=True)}
        for index, key in enumerate(keys):
            if seed is not None and seed not in images[key]:
                clean, stream = images[key][None], [seed, zlib.crc32(key)]
                images[key][seed] = self.noisy(clean, stream, self._binning.prod(), views[index])
        self._images |= images
        for key in list(self._images)[: -max(KEPT_PIXELS // math.prod(views.detector_shape), 1)]:
            self._images.pop(key, None)
        return np.array([images[key][seed] for key in keys])

    def _corrected(self, images: np.ndarray, views: Trajectory) -> Scan:
        most = np.float32(np.log(self.setup.rig.photons + 1))  # a real pixel counts no fraction of a photon
        return correct_hardening(self.as_scan(np.minimum(images, most), views))

    def _reconstruction(self, views: Trajectory, misplace: int | None, seed: int | None) -> np.ndarray:
        views = views[short_order(views)]  # `art` depends on the order of the scan
        views = self._detectors(views if misplace is None else self.misplaced(views, misplace), self._binning)
        art = create_plugin("reconstructor", "art")
        with show_progress(False):
            scan = art.prepared(self._corrected(self._projections(views, seed), views), self.grid)
            return art.reconstruct(scan, self.backend(self.grid, views)).cpu().numpy()
