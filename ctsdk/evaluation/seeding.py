"""Scans of a part that is seeded with pores of known places and sizes."""

from collections.abc import Sequence

import numpy as np

from ctsdk._base.filters import sample
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.physics.scanner import Scanner
from ctsdk.registration.model import Model
from ctsdk.simulation.exposure import Simulation
from ctsdk.simulation.scene import Fixture

RAYS_ACROSS = 32  # a pore, at least; its volume is then right to 0.5%
MOST_SITES = 2000  # that are tried for one pore
APART = 4  # diameters of the largest pore, or twice as many pixels


def placed(diameters: np.ndarray, sites: np.ndarray, model: Model, pixel: float) -> list[Ball]:
    """Each pore at the first of (n, 3) `sites` where it is buried and far from the others. The rest are left out."""
    pores = []
    for diameter in diameters:
        depth = max(diameter / 2 + model.voxel, model.cover(diameter / 2, pixel))
        if len(fitting := np.flatnonzero(model.buried(sites[:MOST_SITES], depth))):
            pores.append(Ball.at(center := sites[fitting[0]], diameter / 2))
            sites = sites[np.linalg.norm(sites - center, axis=1) > APART * max(diameters.max(), 2 * pixel)]
    return pores


def chords(pore: Ball, view: Trajectory) -> tuple[tuple[slice, ...], np.ndarray]:
    """A window of one view's detector, and the mean length in the pore of the rays to each of its pixels."""
    corners = pore.center + pore.radius * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)
    pixels = view.project(corners)[0][0]
    # The shadow's own box, and not whole pixels, is sampled, since a pore may be far smaller than one.
    first, last = pixels.min(axis=0), pixels.max(axis=0)
    split = int(np.ceil(2 * RAYS_ACROSS / (last - first).min()))  # the box is under twice as wide as the pore
    low, high = (np.floor((end + 0.5) * split).astype(int) for end in (first, last))
    rows, cols = (
        np.arange(max(a, 0), min(b + 1, n * split)) for a, b, n in zip(low, high, view.detector_shape, strict=True)
    )
    if not (len(rows) and len(cols)):
        return (slice(0, 0),) * 2, np.zeros((0, 0), np.float32)
    down, along = ((each + 0.5) / split - n / 2 for each, n in zip((rows, cols), view.detector_shape, strict=True))
    rays = unit(view.detector[0] - view.source[0] + down[:, None, None] * view.v[0] + along[:, None] * view.u[0])
    misses = np.square(np.cross(pore.center - view.source[0], rays)).sum(axis=-1)
    lengths = 2 * np.sqrt((pore.radius**2 - misses).clip(0)) / split**2
    for axis, owners in enumerate((rows // split, cols // split)):
        lengths = np.add.reduceat(lengths, np.unique(owners, return_index=True)[1], axis)
    return tuple(slice(each[0] // split, each[-1] // split + 1) for each in (rows, cols)), lengths.astype(np.float32)


class SeededSimulation(Simulation):
    """Its buried `pores` are cut from the rays and not from the voxels, so that any size keeps its volume and shape."""

    def __init__(
        self, part: Part, pores: Sequence[Ball], views: Trajectory, scanner: Scanner, backend: Backend,
        seed: int | None, fixture: Fixture | None = None,
    ) -> None:  # fmt: skip
        super().__init__(part, views, scanner, backend, seed, fixture)
        self._fine = views.subdivided(self._split)
        self._pores = [
            (pore, [float(sample(each, part.grid.index(pore.center[None]))[0]) for each in part.fractions])
            for pore in pores
        ]

    def _expose(self, view: int, paths: np.ndarray, out: np.ndarray) -> None:
        for pore, fractions in self._pores:
            window, lengths = chords(pore, self._fine[view])
            for path, fraction in zip(paths, fractions, strict=False):  # a fixture's paths come last
                path[window] = (path[window] - fraction * lengths).clip(0)
        super()._expose(view, paths, out)
