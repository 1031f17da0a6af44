"""What views miss of a pore, and the noise that they add, from the frequencies that they cover.

A view whose ray runs L mm through the grid measures a slab of frequencies, 1 / L thick, across that ray. `art`
recovers a frequency, and takes on a view's noise there, as soon as one slab holds it. Both errors lie at scales that
a trial simulation may not resolve, and computing them spares the search from chasing one draw of the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import ctsdk

FREQUENCIES = 2400  # shared among the regions
MOST_REGIONS = 6
BAND = 0.6  # cycles per voxel
STARVED = 100  # photons at which `art` gives a ray half the statistical weight
# Fitted to `art`, whose later passes undo some of the blur of its interpolation.
PORE_GAIN = 0.55


@dataclass(frozen=True)
class Slabs:
    """(view, frequency): how much of it a view holds, and that times the view's noise power.

    Within a region of diameter D, frequencies 1 / D apart look alike. `near` is `held`, smoothed over that width.
    `signal` is (view, region): the squared signal-to-noise ratio of the pore's shadow.
    """

    held: np.ndarray
    near: np.ndarray
    noisy: np.ndarray
    signal: np.ndarray

    def __getitem__(self, views: np.ndarray | int) -> "Slabs":
        return Slabs(self.held[views], self.near[views], self.noisy[views], self.signal[views])

    @property
    def missed(self) -> np.ndarray:
        """(2, frequency): the share that no view holds, exactly and smoothed. A pore's error is their product."""
        return np.array([np.prod(1 - np.atleast_2d(share), axis=0) for share in (self.held, self.near)])


def chord_lengths(grid: "ctsdk.Grid", point: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The mm that lines through `point` run within the grid."""
    ends = (grid.bounds[:, None] - point) / np.where(directions == 0, 1e-12, directions)
    return (ends.max(axis=0).min(axis=1) - ends.min(axis=0).max(axis=1)).clip(grid.extent.min() / 2)


def _slab(offsets: np.ndarray, length: np.ndarray, height: np.ndarray) -> np.ndarray:
    """A bell over frequencies `offsets` from a view's plane, with the area `height` / `length`."""
    return np.exp(-np.minimum(np.pi * (offsets * length.astype(np.float32)) ** 2, 30)) * height.astype(np.float32)


class Coverage:
    """Squared errors in (1/mm)², as means over the trial simulation's mask, with one pore in each region.

    `level` is the material's attenuation there. The noise has no scale until it is calibrated.
    """

    def __init__(
        self, task: "ctsdk.Task", rehearsal: "ctsdk.Rehearsal", level: float, random: np.random.Generator
    ) -> None:
        self._task, self._rehearsal = task, rehearsal
        self._regions = [task.targets[index] for index in random.permutation(len(task.targets))[:MOST_REGIONS]]
        count, top = FREQUENCIES // len(self._regions), BAND / rehearsal.scale
        radii = (random.permutation(count) + 0.5) / count * top
        self._frequencies = (ctsdk.fibonacci_sphere(2 * count)[:count] * radii[:, None]).astype(np.float32)
        band = 4 * np.pi * radii**2 * top / count * np.sinc(radii * rehearsal.scale) ** 2 / len(self._regions)
        pores = len(task.targets) / (rehearsal.mask.sum() * rehearsal.grid.spacing.prod())
        pore = PORE_GAIN * pores * band * (level * ctsdk.ball_transform(radii, task.defect_size)) ** 2
        self._pore, self._noise = (np.tile(power, len(self._regions)).astype(np.float32) for power in (pore, band))

    def slabs(self, views: "ctsdk.Trajectory") -> Slabs:
        parts = []
        for region in self._regions:
            directions = views.directions(region.center)
            offsets = directions.astype(np.float32) @ self._frequencies.T
            length = chord_lengths(self._rehearsal.grid, region.center, directions)[:, None]
            weight, contrast = (
                values[:, None] for values in self._task.rays_through(region, views, self._rehearsal.part)
            )
            fluence = weight / views.pixel_size_at(region.center).prod(axis=1, keepdims=True)
            statistical = weight / (weight + STARVED)
            applied = 1 - (1 - statistical) ** 3  # over three passes
            width = np.minimum(2 * max(region.radius, self._task.defect_size), length)
            held = _slab(offsets, length, applied)
            noisy = held * (applied / fluence / length).astype(np.float32)
            signal = fluence * contrast**2 * np.pi / 8 * self._task.defect_size**4
            signal *= self._task.sharpness(region, views, weight[:, 0])[:, None]
            parts.append((held, _slab(offsets, width, applied * width / length), noisy, signal))
        return Slabs(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))

    def calibrate(self, slabs: Slabs, noise: float) -> None:
        """`noise` is what these views were seen to add. It depends on `art`'s steps, resolution matching and floor."""
        self._noise *= np.float32(noise / (self.errors(slabs)[1] + 1e-30))

    def errors(self, slabs: Slabs) -> tuple[float, float]:
        """Of the pore and of the noise."""
        (exact, smoothed), mean_noise = slabs.missed, slabs.noisy.sum(axis=0) / (slabs.held.sum(axis=0) + 1e-20)
        return float((exact * smoothed) @ self._pore), float(((1 - exact) * mean_noise) @ self._noise)

    def changes(self, slabs: Slabs, plan: np.ndarray, places: Sequence[int]) -> np.ndarray:
        """(place, view): about what each of `slabs` would add to the two errors of `plan` without that place's view."""
        own = slabs[plan]
        held, noisy, exact, smoothed = (
            values.sum(axis=0) - values[places]
            for values in (own.held, own.noisy, *(np.log1p(-share.clip(max=0.999)) for share in (own.held, own.near)))
        )
        missed, lost = np.exp(exact), np.exp(exact + smoothed) * self._pore
        # A new view holds about half of the frequencies in its slab, and takes this share of their noise.
        share = (1 - missed / 2) / (held + 0.5)
        displaced = noisy / (held + 1e-3) * (share - missed) * self._noise
        return (share * self._noise) @ slabs.noisy.T - (lost + displaced) @ slabs.held.T - lost @ slabs.near.T
