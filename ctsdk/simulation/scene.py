"""What stands in the beam: a part, and perhaps the fixture that holds it."""

from typing import Any, NamedTuple

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.projector import Operator


class Fixture(NamedTuple):
    """`pose` takes the fixture's coordinates to those of the part."""

    part: Part
    pose: np.ndarray


def path_lengths(fractions: np.ndarray, operator: Operator) -> np.ndarray:
    """(material, view, row, col): the mm that each ray runs in each material."""
    paths = np.empty((len(fractions), *operator.views.shape), np.float32)
    for fraction, out in zip(fractions, paths, strict=True):
        operator.forward(fraction, out=out)
    return paths


class Scene:
    """`views` are in the part's coordinates. The part's `materials` come first."""

    def __init__(self, part: Part, views: Trajectory, backend: Backend, fixture: Fixture | None = None) -> None:
        self.materials = part.materials
        self._bodies = [(part.flawed(), backend(part.grid, views))]
        if fixture is not None:
            self.materials += fixture.part.materials
            own_views = views.transformed(np.linalg.inv(fixture.pose))
            self._bodies.append((fixture.part.fractions, backend(fixture.part.grid, own_views)))

    def paths(self, views: Any) -> np.ndarray:
        """`path_lengths` for some of the views."""
        paths = [path_lengths(fractions, operator[views]) for fractions, operator in self._bodies]
        return paths[0] if len(paths) == 1 else np.concatenate(paths)


def scanned_grid(part: Part, fixture: Fixture | None) -> Grid:
    """The part's grid, grown by as much of the fixture as lies near it, which would otherwise smear into it."""
    if fixture is None:
        return part.grid
    points = fixture.part.outline @ fixture.pose[:3, :3].T + fixture.pose[:3, 3]
    near = points.clip(*part.enclosure.bounds)
    return part.grid.grown(np.array([near.min(axis=0) - part.grid.spacing, near.max(axis=0) + part.grid.spacing]))[0]
