"""Some views of a circular scan, and pairs of images made from them that mirror each other about the axis.

Rebinned to parallel rays, the views at θ and θ + π are such a pair: exactly in the sources' plane, and roughly off it.
The mean over a whole turn pairs with itself, and that is exact at any cone angle, for either sense of rotation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctsdk._base.binning import averaged
from ctsdk._base.progress import track
from ctsdk.geometry.circle import Orbit, rolled
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.importing.flux import cells, flux_of

TURN = 2 * np.pi
FEWEST_VIEWS, MOST_VIEWS, MOST_PIXELS = 12, 240, 2**18
FEWEST_PIXELS = 16  # across the axis
HOLE = 3  # usual steps; no view is interpolated across a wider gap

Pairs = tuple[np.ndarray, np.ndarray]  # each (pair, row, column), and NaN where nothing was measured


def ordered(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the distinct angles, and those angles, rising from the end of their widest gap."""
    distinct, order = np.unique((angles % TURN).round(7) % round(TURN, 7), return_index=True)
    first = np.diff(distinct, prepend=distinct[-1] - TURN).argmax()
    return np.roll(order, -first), np.roll(distinct + TURN * (np.arange(len(order)) < first), -first)


def is_whole_turn(angles: np.ndarray) -> bool:
    rising = ordered(angles)[1]
    return len(rising) > 2 and bool(TURN - np.ptp(rising) < 2.5 * np.median(np.diff(rising)))


@dataclass(frozen=True)
class Survey:
    """`images` are at the rising `angles`, in blocks of `block` pixels of the detector of `view`."""

    images: np.ndarray
    angles: np.ndarray
    view: Trajectory
    orbit: Orbit
    block: tuple[int, int]
    whole_turn: bool

    @classmethod
    def of(cls, views: Trajectory, orbit: Orbit, read: Callable[[int], np.ndarray]) -> Survey | None:
        """None if no line is measured twice."""
        (order, angles), (rows, columns) = ordered(orbit.angles), views.detector_shape
        if len(order) < FEWEST_VIEWS or columns < FEWEST_PIXELS:
            return None
        step, whole_turn = np.median(np.diff(angles)), is_whole_turn(angles)
        if np.ptp(angles) < np.pi - 1.01 * step:
            return None
        # Of a short scan only the two ends see the same lines.
        reach = np.pi - np.ptp(orbit.fan_angles(views[0])) * max(rows / columns, 1) - HOLE * step
        paired = np.flatnonzero((angles[-1] - angles > reach) | (angles - angles[0] > reach))
        picked = paired[np.linspace(0, len(paired) - 1, min(len(paired), MOST_VIEWS)).round().astype(int)]
        factor = math.ceil(math.sqrt(rows * columns / MOST_PIXELS))
        block = min(factor, rows), min(factor, columns)
        images = np.empty((len(picked), rows // block[0], columns // block[1]), np.float32)
        for place, view in enumerate(track(order[picked].tolist(), "Checking the geometry")):
            images[place] = averaged(read(view), block)
        images -= flux_of(np.array([cells(image) for image in images]))[:, None, None]
        return cls(images, angles[picked], views[0], orbit, block, whole_turn)

    @property
    def doubt(self) -> float:
        """How far the pairs may mislead: more in a bare half turn, whose pairs are extrapolated."""
        return 1 if np.ptp(self.angles) > np.pi else 6

    def reversed(self) -> Survey:
        return replace(self, images=self.images[::-1], angles=-self.angles[::-1])

    def transposed(self) -> Survey:
        view = Trajectory(self.view.vectors, self.view.detector_shape[::-1])
        return replace(self, images=self.images.swapaxes(1, 2), view=view, block=self.block[::-1])

    def binned(self, rows: int, columns: int) -> Survey:
        rows = min(rows, self.images.shape[1])
        if (rows, columns) == (1, 1):
            return self
        images = np.array([averaged(image, (rows, columns)) for image in self.images])
        return replace(self, images=images, block=(self.block[0] * rows, self.block[1] * columns))

    def placed(self, column: float, roll: float, slide: bool = True) -> Trajectory:
        """The view of these images if the axis lands on that `column` of the detector, with `roll` degrees."""
        view = rolled(self.view, roll - self.orbit.roll(self.view))
        return self.orbit.with_axis_at(view, column, slide).binned(*self.block)

    @cached_property
    def mean(self) -> np.ndarray:
        """Over a whole turn, with each view standing for the arc around it."""
        gaps = np.diff(self.angles, append=self.angles[0] + TURN)
        total, weight = np.zeros((2, *self.images.shape[1:]), np.float32)
        for image, arc in zip(self.images, (gaps + np.roll(gaps, 1)).tolist(), strict=True):
            alive = ~np.isnan(image)
            total += arc * np.where(alive, image, 0)
            weight += np.float32(arc) * alive
        return total / np.where(weight > 0, weight, np.nan)

    def opposites(self, most: int) -> Pairs:
        """Up to `most` pairs of parallel projections, half a turn apart."""
        angles, step = self.angles, float(np.median(np.diff(self.angles)))
        angles = np.append(angles, angles[0] + TURN) if self.whole_turn else angles
        count, fan = round(np.pi / step), self.orbit.fan_angles(self.view.binned(*self.block))
        thetas = angles[0] + step * (np.arange(count) - count // 2 + 0.5)
        # Half a turn has no view opposite its first, so its ends are extrapolated by half a step.
        start = angles[0] - step * (not self.whole_turn)
        sources = (np.array([thetas, thetas + np.pi])[..., None] - fan - start) % TURN + start
        before = (np.searchsorted(angles, sources) - 1).clip(0, len(angles) - 2)
        gaps = np.diff(angles)[before]
        shares = ((sources - angles[before]) / gaps).astype(np.float32)
        shares[(np.abs(shares - 0.5) > 1.1) | (gaps > HOLE * step)] = np.nan
        usable = np.flatnonzero(np.isfinite(shares).any(axis=2).all(axis=0))
        usable = usable[np.linspace(0, len(usable) - 1, min(len(usable), most)).round().astype(int)]
        before, shares, columns = before[:, usable], shares[:, usable, :, None], np.arange(len(fan))
        earlier, later = (self.images[(before + side) % len(self.images), :, columns] for side in (0, 1))
        first, second = (earlier + shares * (later - earlier)).swapaxes(2, 3)
        return first, second


def gradients(images: np.ndarray, blur: tuple[float, float]) -> np.ndarray:
    """d/d column + i d/d row, after a Gaussian `blur` along rows and columns. Single dead pixels are bridged."""
    from scipy.ndimage import gaussian_filter

    alive = ~np.isnan(images)
    smooth = gaussian_filter(np.where(alive, images, 0), blur, mode="nearest", truncate=3, axes=(1, 2))
    if not alive.all():
        share = gaussian_filter(alive.astype(np.float32), blur, mode="nearest", truncate=3, axes=(1, 2))
        smooth /= np.where(share > 0.9, share, np.nan)
    slopes = np.gradient(smooth, axis=2).astype(np.complex64)
    if images.shape[1] >= FEWEST_PIXELS:
        slopes += 1j * np.gradient(smooth, axis=1)
    slopes[..., [0, 1, -2, -1]] = np.nan  # the blur reached beyond the detector
    return slopes


def sampled(images: np.ndarray, pairs: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolated, and NaN beyond the detector."""
    from scipy.ndimage import map_coordinates

    last = images.shape[1] - 1
    rows = np.where(np.abs(rows - last / 2) <= last / 2 + 0.5, rows.clip(0, last), -1)
    return map_coordinates(images, np.broadcast_arrays(pairs, rows, columns), order=1, cval=np.nan)
