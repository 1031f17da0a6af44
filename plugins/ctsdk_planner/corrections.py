"""What one more view would do to a reconstruction, guessed from one step of `art` on the rays through the regions."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, morphological_gradient

import ctsdk
from ctsdk_planner.coverage import STARVED, chord_lengths

MOST_POINTS = 3000  # of the mask, at which corrections are compared
MARGIN = 11  # pixels around the points' shadow, for the blur
DETAIL, COARSE_SHARE = 2, 0.75  # other views take over this share of what is coarser than so many voxels


class Probe:
    """Some `voxels` of the trial simulation's mask, and the `pixels` across a window that shows them from any side.

    Errors gather at surfaces, so a large mask is sampled most densely there. `weights` on the values make up for it.
    """

    def __init__(self, task: "ctsdk.Task", rehearsal: "ctsdk.Rehearsal", random: np.random.Generator) -> None:
        reference, mask = rehearsal.reference, rehearsal.mask
        self.level = np.average(reference[mask].clip(1e-9), weights=reference[mask].clip(1e-9))
        interest = ((morphological_gradient(reference, 3) + 0.1 * reference)[mask] / self.level).clip(0, 1) + 0.01
        chances = (MOST_POINTS * interest / interest.sum()).clip(len(interest) <= MOST_POINTS, 1)
        chosen = random.random(len(chances)) < chances
        voxels = np.argwhere(mask)[chosen]
        self.voxels, self.points = tuple(voxels.T), rehearsal.grid.point(voxels)
        self.weights = np.sqrt(chosen.mean() / chances[chosen]).astype(np.float32)
        self.center = (self.points.min(axis=0) + self.points.max(axis=0)) / 2
        reach = min(np.linalg.norm(self.points - self.center, axis=1).max(), 1.1 * task.enclosure.radius)
        self.pixels = int(2 * reach / rehearsal.grid.voxel_size[0]) + MARGIN


class Corrections:
    """Of `views`, with the part misplaced in the way `misplace`."""

    def __init__(self, rehearsal: "ctsdk.Rehearsal", probe: Probe, views: "ctsdk.Trajectory", misplace: int) -> None:
        grid, views = rehearsal.grid, rehearsal.misplaced(views, misplace)
        windows = views.aimed_at(probe.center, probe.pixels * grid.voxel_size[0], probe.pixels)
        self._probe, self._reference = probe, rehearsal.reference[probe.voxels]
        scan, self._operator = rehearsal.measured(windows), rehearsal.backend(grid, windows)
        self._measured, weights = (np.array(images) for images in zip(*map(scan.read, range(len(scan))), strict=True))
        lengths = chord_lengths(grid, probe.center, windows.directions(probe.center)).astype(np.float32)
        self._gains = (1 - (STARVED / (weights + STARVED)) ** 2) / lengths[:, None, None]
        places = windows.project(probe.points)[0][:, None, :, ::-1] / (probe.pixels - 1) * 2 - 1
        self._places = torch.as_tensor(places, dtype=torch.float32)

    def of(self, volume: np.ndarray) -> np.ndarray:
        """(view, point), but for a common factor."""
        images = (self._measured - self._operator.forward(volume)) * self._gains
        images -= np.float32(COARSE_SHARE) * gaussian_filter(images, (0, DETAIL, DETAIL), truncate=2.5)
        values = torch.nn.functional.grid_sample(torch.as_tensor(images)[:, None], self._places, align_corners=True)
        # Air that is already empty stays so, since `art` cuts off what is negative.
        empty = np.maximum(volume[self._probe.voxels], self._reference / 3) < 0.02 * self._probe.level
        return values[:, 0, 0].numpy() * np.where(empty, np.float32(0.1), np.float32(1)) * self._probe.weights
