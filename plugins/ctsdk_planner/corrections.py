"""What one more view would do to a reconstruction, guessed from one step of `art` on the rays through the regions."""

import numpy as np

import ctsdk

MOST_POINTS = 2000  # of the regions, at which corrections are compared
MARGIN = 3  # pixels around the points' shadow


class Probe:
    """Some `voxels` of the trial simulation's mask, and the `pixels` across a window that shows them from any side.

    A large mask is sampled most densely where `errors` are. `weights` on the values make up for it.
    """

    def __init__(self, rehearsal: ctsdk.Rehearsal, errors: np.ndarray, random: np.random.Generator) -> None:
        interest = np.abs(ctsdk.convolved(np.abs(errors), [np.ones(3)] * 3)[rehearsal.mask]) + 1e-12
        interest += interest.mean() / 10
        chances = (MOST_POINTS * interest / interest.sum()).clip(len(interest) <= MOST_POINTS, 1)
        chosen = random.random(len(chances)) < chances
        voxels = np.argwhere(rehearsal.mask)[chosen]
        self.voxels, self.points = tuple(voxels.T), rehearsal.grid.point(voxels)
        self.weights = np.sqrt(1 / chances[chosen] / len(chances)).astype(np.float32)
        self.center = (self.points.min(axis=0) + self.points.max(axis=0)) / 2
        reach = np.linalg.norm(self.points - self.center, axis=1).max()
        self.pixels = int(2 * min(reach, rehearsal.setup.enclosure.radius) / rehearsal.grid.voxel_size[0]) + 2 * MARGIN
        self._rehearsal = rehearsal

    def values(self, volumes: list[np.ndarray]) -> np.ndarray:
        """Those of each volume in turn. A volume's have the sum of squares that is its mean square in the mask."""
        return np.concatenate([volume[self.voxels] * self.weights for volume in volumes])

    def chords(self, views: ctsdk.Trajectory) -> np.ndarray:
        """The mm that each view's ray through the middle runs within the grid."""
        grid, directions = self._rehearsal.grid, views.directions(self.center)
        ends = (grid.bounds[:, None] - self.center) / np.where(directions == 0, 1e-12, directions)
        return (ends.max(axis=0).min(axis=1) - ends.min(axis=0).max(axis=1)).clip(grid.extent.min() / 2)

    def corrections(self, views: ctsdk.Trajectory, lack: np.ndarray, misplace: int) -> np.ndarray:
        """(view, point): the `values` that each view would add to a volume with this `lack`. None falls below 0."""
        rehearsal, grid = self._rehearsal, self._rehearsal.grid
        windows = rehearsal.misplaced(views, misplace).aimed_at(
            self.center, self.pixels * grid.voxel_size[0], self.pixels
        )
        places = windows.project(self.points)[0].clip(0, self.pixels - 1)
        places = np.concatenate([np.indices(places.shape[:2])[0, ..., None], places], axis=2, dtype=np.float32)
        steps = ctsdk.sample(rehearsal.backend(grid, windows).forward(lack), places)
        steps /= self.chords(views).astype(np.float32)[:, None]
        return np.maximum(steps, (lack - rehearsal.reference)[self.voxels]) * self.weights
