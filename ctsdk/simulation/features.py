"""Defects other than single pores: cracks, clusters of pores, and missing or extra material."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.arguments import numbers
from ctsdk._base.binning import summed
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import is_path, suffix
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball, balls
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.parts.making import MESHES

Coverage = tuple[tuple[slice, ...], np.ndarray]  # a window of a grid, and the share of each voxel there
LONGEST = 1e5  # mm
PORES_ACROSS = 10  # a cluster's diameter over that of its pores
MOST_PERCENT = 50  # about all that such pores can fill without overlapping
SAMPLES_ACROSS = 16  # a crack's width


@dataclass(frozen=True, eq=False)
class Crack:
    """A flat, round gap: a disc across `normal` with the centre and radius of `ball`, `opening` mm thick."""

    ball: Ball
    normal: np.ndarray
    opening: float

    @classmethod
    def parse(cls, value: Any) -> Crack:
        x, y, z, *normal, width, opening = numbers(value, "X,Y,Z,NX,NY,NZ,WIDTH,OPENING", "`crack`")
        if not (largest := max(map(abs, normal))):
            raise CtsdkError("A `crack` needs a normal NX,NY,NZ that is not 0,0,0, such as 0,0,1.")
        if not 0 < opening <= width <= LONGEST:
            raise CtsdkError(
                f"A `crack`'s OPENING must be above 0 and at most its WIDTH, which is at most {LONGEST:,.0f} mm. "
                f"This one is {width:g} wide and {opening:g} open."
            )
        return cls(Ball(x, y, z, width / 2), unit(np.divide(normal, largest)), opening)

    def recorded(self) -> Any:
        return [*self.ball.center.tolist(), *self.normal.tolist(), 2 * self.ball.radius, self.opening]

    def coverage(self, grid: Grid) -> Coverage:
        center, radius = self.ball.center, self.ball.radius
        if 2 * radius < min(grid.voxel_size) / 4:  # the voxels keep nothing of it but its volume
            return Ball.at(center, (0.75 * radius**2 * self.opening) ** (1 / 3)).coverage(grid)
        split = math.ceil(SAMPLES_ACROSS * min(grid.voxel_size) / (2 * radius))
        steps = grid.spacing / split
        reach = radius * np.sqrt((1 - self.normal**2).clip(0)) + self.opening / 2 * np.abs(self.normal) + steps
        window = grid.window([center - reach, center + reach])
        covered = np.zeros([part.stop - part.start for part in window], np.float32)
        if not covered.size:
            return window, covered
        fine = Grid(np.multiply(covered.shape, split), steps[::-1], grid[window].center)
        x, y, z = (axis - middle for axis, middle in zip(fine.coordinates(), center, strict=True))
        # The samples of a column along the normal's main axis tile the heights, so any opening keeps its volume.
        cell = np.abs(self.normal * steps).max()
        for index, layer in enumerate(z.reshape(-1, split, 1, 1)):
            height = x * self.normal[0] + y * self.normal[1] + layer * self.normal[2]
            top, bottom = (np.clip((side * self.opening / 2 - height) / cell, -0.5, 0.5) for side in (1, -1))
            within = radius - np.sqrt((x**2 + y**2 + layer**2 - height**2).clip(0))
            covered[index] = summed((top - bottom) * np.clip(0.5 + within / steps.mean(), 0, 1), (split,) * 3)[0]
        return window, covered / split**3


@dataclass(frozen=True, eq=False)
class Cluster:
    """Equal `pores` at random places in `ball`, which do not overlap and take `percent` of its volume."""

    ball: Ball
    percent: float
    pores: tuple[Ball, ...]

    @classmethod
    def parse(cls, value: Any, random: np.random.Generator) -> Cluster:
        from scipy.spatial.transform import Rotation

        *place, percent = numbers(value, "X,Y,Z,RADIUS,PERCENT", "`cluster`")
        (ball,) = balls(place, "`cluster`")
        if not 0 < percent <= MOST_PERCENT:
            raise CtsdkError(f"A `cluster`'s PERCENT must be above 0 and at most {MOST_PERCENT}, not {percent:g}.")
        # Sites of the densest packing, in radii of a pore. Pores that are dropped anywhere jam at 38%.
        sites = np.argwhere(np.ones((2 * PORES_ACROSS + 1,) * 3)) - PORES_ACROSS
        sites = sites[sites.sum(axis=1) % 2 == 0] * math.sqrt(2)
        sites = sites[np.linalg.norm(sites, axis=1) <= PORES_ACROSS - 1]
        count = math.ceil(percent / 100 * PORES_ACROSS**3)
        turned = Rotation.from_quat(random.normal(size=4)).apply(random.permutation(sites)[:count])
        radius = ball.radius * (percent / 100 / len(turned)) ** (1 / 3)
        return cls(
            ball, percent, tuple(Ball.at(ball.center + at * ball.radius / PORES_ACROSS, radius) for at in turned)
        )

    def recorded(self) -> Any:
        return [*self.ball, self.percent]

    def coverage(self, grid: Grid) -> Coverage:
        window = grid.window(self.ball.bounds)
        covered = np.zeros([part.stop - part.start for part in window], np.float32)
        for pore in self.pores if covered.size else ():
            place, share = pore.coverage(grid[window])
            covered[place] += share
        return window, covered.clip(max=1)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A closed mesh in the part's coordinates."""

    path: Path
    vertices: np.ndarray
    faces: np.ndarray

    def __str__(self) -> str:
        return str(self.path)

    @property
    def bounds(self) -> np.ndarray:
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    def coverage(self, grid: Grid) -> Coverage:
        from ctsdk.parts.voxels import voxelize

        window = grid.window(self.bounds)
        if any(part.start >= part.stop for part in window):
            return window, np.zeros([part.stop - part.start for part in window], np.float32)
        around, inner = grid[window].grown(self.bounds + 2 * np.outer([-1, 1], grid.spacing))
        around.require_memory(4, f"The mesh {self}")
        return window, voxelize(self.vertices, self.faces, around)[inner]


@dataclass(frozen=True)
class Features:
    """What `simulate` cuts from a part or adds to it, in the part's coordinates."""

    crack: tuple[Crack, ...] = ()
    cluster: tuple[Cluster, ...] = ()
    missing: tuple[Ball | Mesh, ...] = ()
    extra: tuple[Ball | Mesh, ...] = ()

    @classmethod
    def parse(cls, crack: Any, cluster: Any, missing: Any, extra: Any, units: str | None, seed: int) -> Features:
        """Each is None, one feature or several."""
        random = np.random.default_rng([seed, 0, 4])
        return cls(
            tuple(map(Crack.parse, _each(crack))),
            tuple(Cluster.parse(item, random) for item in _each(cluster)),
            tuple(_solid(item, "`missing`", units) for item in _each(missing)),
            tuple(_solid(item, "`extra`", units) for item in _each(extra)),
        )

    def given(self) -> dict[str, Any]:
        """As the keywords that make them again."""
        voids = {name: [item.recorded() for item in getattr(self, name)] for name in ("crack", "cluster")}
        solids = {
            name: [list(item) if isinstance(item, Ball) else item.path for item in getattr(self, name)]
            for name in ("missing", "extra")
        }
        return {name: items for name, items in (voids | solids).items() if items}

    def grown(self, grid: Grid) -> tuple[Grid, tuple[slice, ...]]:
        """A grid that also holds the extra material, and the window of `grid` in it."""
        if not self.extra:
            return grid, (slice(None),) * 3
        corners = np.concatenate([solid.bounds for solid in self.extra])
        return grid.grown(np.array([corners.min(axis=0), corners.max(axis=0)]))

    def check_seen(self, views: Trajectory) -> None:
        """Warn of extra material that some of `views`, in the part's coordinates, miss."""
        for solid in self.extra:
            if count := np.count_nonzero(~views.sees(solid.bounds.mean(axis=0))):
                warn(f"`extra` {solid} is off the detector in {count} of {len(views)} views.")

    def applied(self, part: Part) -> Part:
        """`part` with the extra material, and then without the rest, so that a crack may run through both."""
        if not self.given():
            return part
        grid, window = self.grown(part.grid)
        touched = [_touched(part, solid) for solid in self.extra]
        grid.require_memory(4 * len(part.materials) + 12, "The part with its defects")
        fractions = np.zeros((len(part.materials), *grid.shape), np.float32)
        fractions[:, *window] = part.fractions
        # A feature often shares faces with the part. Adding shares leaves no seam there, which multiplying would.
        for solid, material in zip(self.extra, touched, strict=True):
            window, covered = solid.coverage(grid)
            added = np.minimum(covered, (1 - fractions[:, *window].sum(axis=0)).clip(0))
            if not added.sum() > 1e-4 * covered.sum():
                raise CtsdkError(f"`extra` {solid} adds nothing: the part's material fills it already.")
            fractions[material][window] += added
        for name, (window, covered), shares_faces in self._cuts(grid):
            filled = fractions[:, *window].sum(axis=0)
            if not (filled * covered).any():
                raise CtsdkError(f"{name} lies outside the part's material. {_spans(part)}")
            fractions[:, *window] *= 1 - (covered / np.maximum(filled, covered).clip(1e-9) if shares_faces else covered)
        if not fractions.max() > 1e-4:
            raise CtsdkError("`missing` leaves nothing of the part.")
        return replace(part, fractions=fractions, grid=grid)

    def _cuts(self, grid: Grid) -> Iterator[tuple[str, Coverage, bool]]:
        for keyword, voids in (("`crack`", self.crack), ("`cluster`", self.cluster)):
            for void in voids:
                yield f"The {keyword} at {str(void.ball).rpartition(',')[0]}", void.coverage(grid), False
        for solid in self.missing:
            yield f"`missing` {solid}", solid.coverage(grid), True


def _each(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, str | Ball) or not isinstance(value, Iterable):
        return [value]
    items = list(value)
    return [items] if items and not isinstance(items[0], Iterable) and not is_path(items[0]) else items


def _solid(value: Any, keyword: str, units: str | None) -> Ball | Mesh:
    if is_path(value) and suffix(value) in MESHES:
        from ctsdk.io.formats.meshes import read_mesh

        # These formats declare no unit, and a feature is often too small to pass for a part in mm.
        mesh = read_mesh(Path(value), units or ("mm" if suffix(value) in (".stl", ".obj", ".ply") else None))
        return Mesh(Path(value), np.asarray(mesh.vertices), np.asarray(mesh.faces))
    try:
        place = numbers(value, "X,Y,Z,RADIUS", keyword)
    except CtsdkError:
        raise CtsdkError(
            f"{keyword} takes a ball X,Y,Z,RADIUS or a mesh file ({', '.join(MESHES)}), not '{value}'."
        ) from None
    return balls(place, keyword)[0]


def _touched(part: Part, solid: Ball | Mesh) -> int:
    """The index of the material that `solid` touches most."""
    from scipy.ndimage import maximum_filter

    around, inner = part.grid.grown(part.grid.bounds + np.outer([-1, 1], part.grid.spacing))
    window, covered = solid.coverage(around)
    near = np.zeros(around.shape, bool)
    near[window] = covered > 0
    window = around.window(solid.bounds + np.outer([-1, 1], around.spacing))
    near[window] = maximum_filter(near[window], 3)
    amounts = part.fractions[:, near[inner]].sum(axis=1)
    if not amounts.any():
        raise CtsdkError(f"`extra` {solid} does not touch the part. {_spans(part)} A separate body is a `fixture`.")
    return int(amounts.argmax())


def _spans(part: Part) -> str:
    box = zip("xyz", part.outline.min(axis=0), part.outline.max(axis=0), strict=True)
    return f"The part spans {', '.join(f'{axis} {low:.4g} to {high:.4g}' for axis, low, high in box)} mm."
