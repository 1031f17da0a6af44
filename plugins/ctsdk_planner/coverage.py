"""What views miss of a pore, and the noise that they add, from the frequencies that they cover.

A view whose ray runs L mm through the grid measures a slab of frequencies, 1 / L thick, across that ray. `art`
recovers a frequency, and takes on a view's noise there, as soon as one slab holds it. Both errors lie at scales that
a rehearsal may not resolve, and computing them spares the search from chasing one draw of the noise.
"""

from dataclasses import dataclass

import numpy as np

import ctsdk

FREQUENCIES = 2400  # shared among the regions
MOST_REGIONS = 6
BAND = 0.6  # cycles per voxel
STARVED = 100  # photons at which `art` trusts a ray by half
# Fitted to `art`: interpolation blurs each view, and its later passes undo some of that.
PORE_GAIN, NOISE_GAIN = 1.0, 1.0


@dataclass(frozen=True)
class Slabs:
    """(view, frequency): how much of it a view holds, and that times the view's noise power."""

    held: np.ndarray
    noisy: np.ndarray

    def __getitem__(self, views: np.ndarray) -> "Slabs":
        return Slabs(self.held[views], self.noisy[views])

    @property
    def missed(self) -> np.ndarray:
        return np.prod(1 - self.held, axis=0)


def chord_lengths(grid: "ctsdk.Grid", point: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The mm that lines through `point` run within the grid, as `art` counts them."""
    box = grid.bounds + np.outer([-1.5, 1.5], grid.spacing)
    ends = (box[:, None] - point) / np.where(directions == 0, 1e-12, directions)
    return (ends.max(axis=0).min(axis=1) - ends.min(axis=0).max(axis=1)).clip(np.median(grid.extent) / 8)


class Coverage:
    """Squared errors in (1/mm)², as means over the rehearsal's mask, with one pore in each region."""

    def __init__(self, task: "ctsdk.Task", rehearsal: "ctsdk.Rehearsal", random: np.random.Generator) -> None:
        self._task, self._rehearsal = task, rehearsal
        self._regions = [task.targets[index] for index in random.permutation(len(task.targets))[:MOST_REGIONS]]
        count, top = FREQUENCIES // len(self._regions), BAND / rehearsal.scale
        radii = (random.permutation(count) + 0.5) / count * top
        self._frequencies = (ctsdk.fibonacci_sphere(2 * count)[:count] * radii[:, None]).astype(np.float32)
        band = 4 * np.pi * radii**2 * top / count * np.sinc(radii * rehearsal.scale) ** 2 / len(self._regions)
        inside = rehearsal.reference[rehearsal.mask]
        level = np.average(inside, weights=inside.clip(1e-9))
        pores = len(task.targets) / (len(inside) * rehearsal.grid.spacing.prod())
        pore = PORE_GAIN * pores * band * (level * ctsdk.ball_transform(radii, task.defect_size)) ** 2
        # In air, most of the noise is cut off at 0.
        noise = NOISE_GAIN * band * (0.2 + 0.8 * inside.mean() / level)
        self._pore, self._noise = (np.tile(power, len(self._regions)).astype(np.float32) for power in (pore, noise))

    def slabs(self, views: "ctsdk.Trajectory") -> Slabs:
        held, noisy = [], []
        for region in self._regions:
            directions = views.directions(region.center)
            lengths = chord_lengths(self._rehearsal.grid, region.center, directions)
            weight = self._task.rays_through(region, views, self._rehearsal.part)[0]
            trust = weight / (weight + STARVED)
            offsets = (directions * lengths[:, None]).astype(np.float32) @ self._frequencies.T
            held.append(np.exp(-np.minimum(np.pi * offsets**2, 30)) * (trust[:, None] ** 0.5).astype(np.float32))
            power = trust * views.pixel_size_at(region.center).prod(axis=1) / weight / lengths
            noisy.append(held[-1] * power[:, None].astype(np.float32))
        return Slabs(np.hstack(held), np.hstack(noisy))

    def errors(self, slabs: Slabs) -> tuple[float, float]:
        """Of the pore and of the noise."""
        missed, mean_noise = slabs.missed, slabs.noisy.sum(axis=0) / (slabs.held.sum(axis=0) + 1e-20)
        return float(missed @ self._pore), float(((1 - missed) * mean_noise) @ self._noise)

    def changes(self, missed: np.ndarray, slabs: Slabs) -> np.ndarray:
        """About how much each of `slabs` would add to the two errors of a plan that has `missed` so much."""
        return slabs.noisy @ ((0.3 + 0.7 * missed) * self._noise) - slabs.held @ (missed * self._pore)
