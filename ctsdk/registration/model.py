"""What a sound part should look like: its CAD model, or the reconstruction of a good one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import eigh

from ctsdk._base.binning import summed
from ctsdk._base.errors import CtsdkError
from ctsdk._base.filters import blur_volume, sample
from ctsdk.data.part import Part
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import fibonacci_sphere, unit
from ctsdk.physics.materials import Material

NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3)))
REFERENCE_ENERGY = 100.0  # keV; it only sets the materials' first ratios, which the fit then corrects
SYMMETRIC = 5e-4  # of a motion's power that crosses the surface; the voxels of a round part cause up to a third of this
ROOM = 0.03  # of the longest side, left around the part for walls that are too thick


def gradient(volume: np.ndarray, grid: Grid) -> tuple[np.ndarray, ...]:
    """Per mm, along z, y and x."""
    return np.gradient(volume, *np.array(grid.voxel_size, np.float32))


@dataclass(frozen=True, eq=False)
class Model:
    """`channels[0]` is attenuation, in units of the main material's, so that its line integrals are in mm of that.

    Each further channel is the share of it that another material has. `solid` is the first channel without a
    reconstruction's noise and streaks; surfaces are where it changes.

    >>> model = Model.from_part(ctsdk.testing.InspectorContract.case()[1])
    >>> model.at(np.array([[0, 0, 0], [0, 0, 99]])).round(1).tolist()
    [1.0, 0.0]
    """

    channels: tuple[np.ndarray, ...]
    solid: np.ndarray
    grid: Grid
    material: Material | None = None  # if it has just one, and that is known
    regions: tuple[Ball, ...] = ()
    faintest: float = 1.0  # the least attenuation of its materials
    fuzz: float = 1.5  # voxels beneath a surface in which it is not reliable
    may_be_patient: bool = False

    @classmethod
    def from_part(cls, part: Part) -> Model:
        order = np.argsort(-part.volumes)
        channels = [part.fractions[order[0]]]
        faintest = 1.0
        for index in order[1:]:
            main, other = (part.materials[i].attenuation(REFERENCE_ENERGY) for i in (order[0], index))
            channels.append(part.fractions[index] * np.float32(other / main))
            channels[0], faintest = channels[0] + channels[-1], min(faintest, float(other / main))
        material = part.materials[0] if len(order) == 1 else None
        model = cls(tuple(channels), channels[0], part.grid, material, part.regions, faintest)
        return replace(model, may_be_patient=part.may_be_patient)._framed()

    @classmethod
    def from_volume(cls, volume: Volume) -> Model:
        from skimage.filters import threshold_otsu

        if not volume.placed or volume.unit == "HU":
            raise CtsdkError("A volume serves as the model only with a voxel size and in 1/mm. Give `material`.")
        volume.grid.require_memory(24, "The model")
        data = np.asarray(volume.data, np.float32)
        if not np.isfinite(data).all() or data.max() <= max(data.min(), 0):
            raise CtsdkError("The model's volume shows no part: it is uniform, or holds values that are not finite.")
        smooth = blur_volume(data, 0.8)
        level = np.median(smooth[smooth > max(threshold_otsu(smooth.ravel()), 0)])
        solid = np.clip(2.5 * smooth / level - 0.75, 0, 1)
        return cls((data / level,), solid, volume.grid, fuzz=3, may_be_patient=volume.unit is None)._framed()

    def _framed(self) -> Model:
        """Cropped to the part, with the same room on every side."""
        spans = [np.flatnonzero(self.solid.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        if not len(spans[0]):
            raise CtsdkError("The model holds no material. Import it with a smaller `voxel_size`.")
        first, last = np.array([(span[0], span[-1] + 1) for span in spans]).T
        room = np.ceil(ROOM * ((last - first) * self.grid.voxel_size).max() / self.grid.voxel_size).astype(int) + 2
        low, high = np.maximum(first - room, 0), np.minimum(last + room, self.grid.shape)
        grid = Grid.from_origin(last - first + 2 * room, self.grid.voxel_size, self.grid.point(first - room))
        grid.require_memory(12 * len(self.channels), "The model")
        padding = np.column_stack([low - first + room, last + room - high])
        flat = (np.array(self.grid.shape) == 1)[:, None]

        def framed(data: np.ndarray) -> np.ndarray:
            cropped = data[*map(slice, low, high, strict=True)].astype(np.float32, copy=False)
            # A single slice stands for a part that goes on above and below it.
            return np.pad(np.pad(cropped, padding * flat, "edge") if flat.any() else cropped, padding * ~flat)

        return self.mapped(framed, grid)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray], grid: Grid) -> Model:
        channels = tuple(map(change, self.channels))
        solid = channels[0] if self.solid is self.channels[0] else change(self.solid)
        return replace(self, channels=channels, solid=solid, grid=grid)

    @property
    def voxel(self) -> float:
        return float(np.median(self.grid.voxel_size))

    @property
    def center(self) -> np.ndarray:
        return np.array(self.grid.center)

    @cached_property
    def halved(self) -> Model:
        """With twice the voxel size, but along axes that are much coarser already."""
        factors = np.where(np.array(self.grid.voxel_size) < 1.5 * self.voxel, 2, 1)
        shape = -(-np.array(self.grid.shape) // factors)
        padding = [(0, extra) for extra in shape * factors - self.grid.shape]
        grid = Grid.from_origin(shape, self.grid.voxel_size * factors, self.grid.point((factors - 1) / 2))
        return self.mapped(
            lambda data: summed(np.pad(data, padding), factors.tolist()) / np.float32(factors.prod()), grid
        )

    def coarsened(self, voxel: float) -> Model:
        """Halved until its voxel size is nearest to `voxel`."""
        return self.halved.coarsened(voxel) if self.voxel * 2**0.5 < voxel else self

    def symmetries(self, radius: float) -> np.ndarray:
        """(6, n): the motions that leave it as it is, as a shift and a turn in mm at `radius` from its centre."""
        slopes = gradient(blur_volume(self.solid, 1.5), self.grid)
        near = np.nonzero(np.abs(slopes).sum(axis=0) > 0.02 / self.voxel)
        slope = np.column_stack([slope[near] for slope in slopes[::-1]])
        arms = (self.grid.point(np.column_stack(near)) - self.center) / radius
        changes = np.hstack([slope, np.cross(arms, slope)])
        # What each motion would change if it ran across the surface everywhere, rather than partly along it.
        crossing = [np.hstack([0 * arms + axis, np.cross(arms, axis)]) for axis in np.eye(3)]
        most = sum(rows.T @ (rows * (slope**2).sum(axis=1, keepdims=True)) for rows in crossing)
        shares, motions = eigh(changes.T @ changes, most + 1e-9 * np.eye(6))
        return unit(motions[:, shares < SYMMETRIC].T).T

    def at(self, points: np.ndarray) -> np.ndarray:
        return sample(self.solid, self.grid.index(points))

    def near(self, points: np.ndarray, reach: float) -> np.ndarray:
        """The attenuation at the points or, at a surface, in the material next to them."""
        return self.at(points[:, None] + reach * NEIGHBOURS).max(axis=1, initial=0.01)

    def cover(self, radius: float, pixel: float) -> float:
        """How deep the centre of a ball must lie for it to be told from a change of the surface."""
        return max(0.75 * radius, self.fuzz * self.voxel, 1.5 * pixel)

    def depths(self, points: np.ndarray) -> np.ndarray:
        """The mm from each of (n, 3) points to the nearest air, and 0 in the air."""
        directions, depths = fibonacci_sphere(200), np.zeros(len(points))
        going, before = np.arange(len(points)), self.at(points) / self.faintest
        for reach in self.voxel * np.arange(1, self.grid.extent.max() / self.voxel):
            going, before = going[before > 0.5], before[before > 0.5]
            if not len(going):
                break
            now = self.at(points[going, None] + reach * directions).min(axis=1) / self.faintest
            depths[going], before = reach - self.voxel * (0.5 - now) / np.maximum(before - now, 1e-6), now
        return depths

    def buried(self, points: np.ndarray, depth: float) -> np.ndarray:
        """Whether each of (n, 3) points has `depth` mm of one material all around it."""
        directions = fibonacci_sphere(40)
        middle, around = self.at(points), self.at(points[:, None] + depth * np.vstack([directions, directions / 2]))
        return (middle > 0.01) & (np.abs(around - middle[:, None]).max(axis=1, initial=0) < 0.5 * middle)
