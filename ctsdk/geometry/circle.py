"""Circular scans: building their views, and finding where the axis really is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctsdk._base.errors import CtsdkError
from ctsdk._base.progress import track
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory

MOST_VIEWS = 360  # that the search for the axis reads
COARSE_COLUMNS = 160
GIVE_COLUMN = "Give the column on which the axis lands: `center_of_rotation` COLUMN."


def revolved(rig: ArrayLike, degrees: ArrayLike, detector_shape: tuple[int, int]) -> Trajectory:
    """One view's source, detector, u and v, turned anticlockwise about z by each of `degrees`."""
    vectors = np.asarray(rig, dtype=float)
    flat = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(1j * np.radians(degrees))[:, None]
    turned = np.stack([flat.real, flat.imag, np.broadcast_to(vectors[:, 2], flat.shape)], axis=2)
    return Trajectory.from_vectors(turned.reshape(-1, 12), detector_shape)


@dataclass(frozen=True)
class Orbit:
    """The circle on which the sources lie. `angles` are in radians, anticlockwise about `axis`."""

    center: np.ndarray
    axis: np.ndarray
    angles: np.ndarray

    @classmethod
    def of(cls, views: Trajectory) -> "Orbit":
        mean = views.source.mean(axis=0)
        x, y, _ = np.linalg.eigh(np.cov(views.source.T, ddof=0))[1].T[::-1]
        flat = (views.source - mean) @ np.stack([x, y], axis=1)
        middle = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), np.sum(flat**2, axis=1))[0][:2]
        orbit = cls(mean + middle @ [x, y], np.cross(x, y), np.arctan2(*(flat - middle).T[::-1]))
        # Seen from the turning rig, a circular scan stands still.
        outward = unit(views.source - orbit.center)
        axes = np.stack([outward, np.cross(orbit.axis, outward), np.broadcast_to(orbit.axis, outward.shape)], axis=2)
        rig = (views.vectors.reshape(-1, 4, 3) - np.outer([1, 1, 0, 0], orbit.center)) @ axes
        scale = np.linalg.norm(rig[0], axis=1, keepdims=True)
        if len(views) < 3 or (np.ptp(rig, axis=0) > 0.01 * scale).any() or abs(unit(views.v[0]) @ orbit.axis) < 0.9:
            raise CtsdkError(
                "`center_of_rotation` needs a circular scan whose axis runs down the images. Leave it out."
            )
        return orbit


def axis_column(views: Trajectory) -> float:
    return float(views.project(Orbit.of(views).center)[0][:, 0, 1].mean())


def with_axis_at(views: Trajectory, column: float) -> Trajectory:
    """The views with the axis moved sideways, so that it lands on `column`."""
    pixels, depth = views.project(Orbit.of(views).center)
    shift = (pixels[:, :, 1].mean() - column) * depth * views.u
    return Trajectory(views.vectors + np.hstack([shift, shift, np.zeros((len(views), 6))]), views.detector_shape)


def find_axis(views: Trajectory, read: Callable[[int], np.ndarray]) -> float:
    """The column on which the axis lands, from the line integrals `read(view)`.

    In the sources' plane each line is measured twice, from its two ends. The axis is where those agree best.
    """
    from scipy.ndimage import gaussian_filter1d
    from scipy.optimize import minimize_scalar

    orbit = Orbit.of(views)
    height, width = views.detector_shape
    frame, columns = views.frames[0], np.arange(width)
    tilt = orbit.axis @ frame
    rows = -(tilt[1] * columns + tilt[2]) / tilt[0]  # where that plane cuts the detector
    if width < 16 or not -1 < rows[width // 2] < height:
        raise CtsdkError(f"The plane of the sources misses the detector, so the axis cannot be found. {GIVE_COLUMN}")
    rays, inward = (frame @ np.stack([rows, columns, np.ones(width)])).T, orbit.center - views.source[0]
    fan = np.arctan2(np.cross(inward, rays) @ orbit.axis, rays @ inward)
    picked = np.unique(np.linspace(0, len(views) - 1, min(len(views), MOST_VIEWS)).round().astype(int))

    coarse = max(width / COARSE_COLUMNS, 1)
    trials = np.arange(0.05 * width, 0.95 * width, coarse)

    def search(sinogram: np.ndarray) -> Any:
        rough, fine = (
            _mismatch(gaussian_filter1d(sinogram, step, mode="nearest"), orbit.angles[picked], fan, step)
            for step in (coarse, 1.0)
        )
        best = min(trials, key=rough)
        return minimize_scalar(fine, bounds=(best - 1.5 * coarse, best + 1.5 * coarse), options={"xatol": 0.01})

    near, whole = _sinograms(picked, read, rows.round().astype(int), height)
    # Off that plane the symmetry is only approximate, so other rows count only if it shows little.
    if (found := search(near)).fun > 0.05:
        found = min(found, search(whole), key=lambda result: result.fun)
    if not found.fun < 0.3:
        raise CtsdkError(
            "No centre of rotation makes opposite views agree. That takes at least half a turn, the right angles "
            f"and a part in the beam. {GIVE_COLUMN}"
        )
    return round(float(found.x), 2)


def _sinograms(picked: np.ndarray, read: Callable[[int], np.ndarray], rows: np.ndarray, height: int) -> np.ndarray:
    """(2, views, columns): the means over a band around `rows`, and over all rows."""
    columns = np.arange(len(rows))
    band = (rows + np.arange(-(height // 100), height // 100 + 1)[:, None]).clip(0, height - 1)
    sinograms = np.zeros((2, len(picked), len(rows)))
    for place, view in enumerate(track(picked, "Finding the axis")):
        image = read(int(view))
        for sinogram, part in zip(sinograms, (image[band, columns], image), strict=True):
            alive = np.isfinite(part)
            if (counts := alive.sum(axis=0)).any():
                means = part.sum(axis=0, where=alive)[counts > 0] / counts[counts > 0]
                sinogram[place] = np.interp(columns, columns[counts > 0], means)
    return sinograms


def _mismatch(sinogram: np.ndarray, angles: np.ndarray, fan: np.ndarray, step: float) -> Callable[[float], float]:
    """For a trial column, how much the two measurements of the lines differ: 0 if not at all, 1 if by chance."""
    from scipy.ndimage import map_coordinates

    angles, order = np.unique(angles.round(7) % (2 * np.pi), return_index=True)
    angles, sinogram = np.append(angles, angles[0] + 2 * np.pi), sinogram[[*order, order[0]]]
    gaps = np.diff(angles)
    usual = np.median(gaps)
    columns, rising = np.arange(len(fan)), np.argsort(fan)
    places = np.arange(len(angles) - 1)[:, None]

    def cost(column: float) -> float:
        axis = np.interp(column, columns, fan)
        reach = min(axis - fan.min(), fan.max() - axis)
        across = np.arange(0, reach, step * np.ptp(fan) / len(fan))
        across = np.concatenate([-across[:0:-1], across])
        here, there = (np.interp(axis + side, fan[rising], columns[rising]) for side in (across, -across))
        opposite = (angles[:-1, None] + np.pi + 2 * across - angles[0]) % (2 * np.pi) + angles[0]
        place = np.interp(opposite, angles, np.arange(len(angles)))
        gap = gaps[place.astype(int).clip(max=len(gaps) - 1)]
        # A half turn has no view exactly opposite its first, so the nearest may be a step away.
        beyond = gap > 3 * usual
        seen = ~beyond | (gap * np.abs(place - place.round()) < 1.01 * usual)
        place = np.where(beyond, place.round(), place)
        if np.count_nonzero(seen) < 8:
            return 1.0
        first, second = (
            map_coordinates(sinogram, [axis[seen] for axis in np.broadcast_arrays(*at)], order=1, mode="nearest")
            for at in ((places, here), (place, there))
        )
        floor = 0.01 * spread  # or two stretches of air would agree perfectly
        return float(
            (np.mean((first - second) ** 2) + floor * (first.var() < floor)) / (first.var() + second.var() + floor)
        )

    spread = max(sinogram.var(), 1e-12)
    return cost
