"""Comparing a volume's surface with the nominal one: deviations, and missing and extra material."""

import math
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.grid import Grid
from ctsdk.inspection.deviations import LEAST
from ctsdk.inspection.findings import Defect
from ctsdk.inspection.region import Mask
from ctsdk.registration.icp import register_surface
from ctsdk.registration.nominal import Nominal
from ctsdk.registration.registration import LEAST_MATCH
from ctsdk.surfaces.morphology import dilated
from ctsdk.surfaces.points import SurfacePoints, moved
from ctsdk.surfaces.segmentation import OUTSIDE, Segmentation
from ctsdk.surfaces.shapes import Shape

MATCHING = 0.025  # of the model's length: how far from it a surface still is that of the same part
SKIN = 0.2  # of the defect size: a layer that is thinner is no part of missing or extra material
MOST_VOXELS = 2**22
MOST_POINTS = 200_000


class Conformity:
    """After it is made, `segmentation` and `surface` take the model's own cavities and slots for air.

    Those two, and what is `held` by a fixture, are in the volume's coordinates. `to_cad` leads to the model's.
    """

    def __init__(self, segmentation: Segmentation, nominal: Nominal, size: float, held: Mask) -> None:
        self.nominal, self._size, self._held = nominal, size, held
        grid, levels = segmentation.field.grid, segmentation.levels
        self._voxel, outer = max(grid.voxel_size), SurfacePoints.of(segmentation.field, segmentation)
        if not len(outer := outer[~held(outer.points)]) > 100:
            raise CtsdkError("The volume shows no outer surface to lay on the `object`. Leave that out.")
        self.to_cad = register_surface(outer, nominal.surface, self._voxel)
        self._to_volume = np.linalg.inv(self.to_cad)
        self.segmentation = segmentation.opened(self._drawn_voids(segmentation))
        self.surface = SurfacePoints.of(segmentation.field, self.segmentation)
        scatter = math.sqrt(2 * math.pi) * levels.blur * float(levels.noise.min())  # of a point, in voxels
        self.finest = max(LEAST * max(nominal.field.grid.voxel_size), max(LEAST, 3 * scatter) * self._voxel)

        drawn = nominal.surface.some(MOST_POINTS).moved(self._to_volume)
        shown = segmentation.holds(drawn.points)
        self.unseen, self._drawn = moved(drawn.points[~shown], self.to_cad), drawn.points[shown]
        self._gaps = self.surface.distances(self._drawn)
        near = max(3 * self._voxel, MATCHING * float(np.ptp(nominal.surface.points, axis=0).max()))
        self.match = float(np.mean(np.abs(self._gaps) < near)) if shown.any() else 0.0
        if self.match < LEAST_MATCH:
            raise CtsdkError(
                f"The volume does not match the `object`: only {self.match:.0%} of the model's surface is in it. Check "
                "that it is the same part, `units` and the voxel size, and that the slices are not in reverse order."
            )
        self._holders: list[np.ndarray] = []
        self.defects = self._missing_and_extra()

    def summary(self) -> dict[str, object]:
        """As JSON. `pose` takes CAD coordinates to the volume's."""
        turn = Rotation.from_matrix(self._to_volume[:3, :3]).as_rotvec(degrees=True)
        center = np.array([self.nominal.field.grid.center])
        shift = (moved(center, self._to_volume) - center)[0]
        return {"match": self.match, "pose": self._to_volume.tolist(), "shift": shift.tolist(), "turn": turn.tolist()}

    def _drawn_voids(self, segmentation: Segmentation) -> np.ndarray:
        """The labels of those of which the model explains most."""
        runs, grid = segmentation.labels, segmentation.field.grid
        runs = runs[(runs.values > 0) & (segmentation.signs[runs.values] < 0)]
        lengths = runs.stops - runs.starts
        points = grid.point(runs.first_voxels() + np.outer((lengths - 1) / 2, (0, 0, 1)))
        real, drawn = 1 - segmentation.field.at(points), 1 - self.nominal.field.at(moved(points, self.to_cad))
        return np.flatnonzero(np.bincount(runs.values, lengths * (drawn - real / 2)) > 0)

    def deviations(self, points: np.ndarray) -> np.ndarray:
        """Of (n, 3) points on the volume's surface, and NaN on a fixture."""
        held, found = self._held(points), np.full(len(points), np.nan)
        if self._holders:
            reach = self._holder_reach
            held |= self._holder_tree.query(points, distance_upper_bound=reach)[0] < reach
        found[~held] = self.nominal.surface.distances(moved(points[~held], self.to_cad))
        return found

    @cached_property
    def _holder_tree(self) -> KDTree:
        return KDTree(np.concatenate(self._holders))

    def _missing_and_extra(self) -> list[Defect]:
        """In the volume's coordinates. They are looked for in a box around all that is off by more than a skin."""
        skin, measured = max(SKIN * self._size, self._voxel), self.surface.some(MOST_POINTS).points
        off = np.vstack([measured[np.abs(self.deviations(measured)) > skin], self._drawn[np.abs(self._gaps) > skin]])
        if not len(off):
            return []
        room = self._size + 3 * skin
        bounds = np.clip([off.min(axis=0) - room, off.max(axis=0) + room], *self.segmentation.field.grid.bounds)
        grid = Grid.around(bounds, max(self._voxel, (np.ptp(bounds, axis=0).prod() / MOST_VOXELS) ** (1 / 3)))
        drawn, real = np.empty((2, *grid.shape), np.float32)
        for z in range(grid.shape[0]):
            points = grid.point(np.mgrid[z : z + 1, : grid.shape[1], : grid.shape[2]].reshape(3, -1).T)
            drawn[z].flat = self.nominal.field.at(moved(points, self.to_cad)).clip(0, 1)
            shares, outside = self.segmentation.field.at(points), self.segmentation.label_at(points) == OUTSIDE
            real[z].flat = np.where(outside | (shares > 0.5), shares.clip(0, 1), drawn[z].flat)  # without the pores
        reach = max(round(skin / grid.voxel_size[0]), 1)
        self._holder_reach, found = (2 * reach + 2) * grid.voxel_size[0], []
        for sign, was, now in (-1, drawn, real), (1, real, drawn):
            changed = (was > 0.5) & (now <= 0.5)
            deep = changed & ~(dilated(was <= 0.5, reach) & dilated(now > 0.5, reach))
            for shape in Shape.connected(changed & dilated(deep, reach + 1), was - now):
                points = grid.point(shape.rim)
                if sign > 0 and self._is_holder(points, drawn[shape.window][shape.near].max() > 0.5, grid):
                    self._holders.append(points)
                elif self._is_defect(shape, points, sign, grid.voxel_size[0]):
                    found.append(self._described(shape, points, sign, grid))
        return found

    def _is_holder(self, points: np.ndarray, touches: bool, grid: Grid) -> bool:
        """What is apart from the part, runs out of the volume, or was named as the fixture."""
        to_end = np.abs(points[:, None] - self.segmentation.field.grid.bounds).min()
        named = self._held(points).mean() > 0.9
        return bool(not touches or to_end < 1.5 * grid.voxel_size[0] or named)

    def _is_defect(self, shape: Shape, points: np.ndarray, sign: int, voxel: float) -> bool:
        """Whether one surface is further than the defect size from the other, or it is a cavity as wide as that."""
        some = points[:: 1 + len(points) // 2000]
        far = self.nominal.surface.distances(moved(some, self.to_cad)), self.surface.distances(some)
        if np.abs(far).max() + voxel / 2 > self._size:
            return True
        # Unlike a face that is off, a cavity is deep for its width.
        depth = shape.mass / (math.pi / 4 * shape.length**2)
        return sign < 0 and shape.mass * voxel**3 > 0.7 * math.pi / 12 * self._size**3 and depth > shape.length / 8

    def _described(self, shape: Shape, points: np.ndarray, sign: int, grid: Grid) -> Defect:
        voxel, (x, y, z) = grid.voxel_size[0], grid.point(shape.center).tolist()
        diameter = shape.across(max(shape.mass, shape.mask.sum())) * voxel
        score = shape.peak / float(self.segmentation.levels.noise.min())
        return Defect(
            "extra" if sign > 0 else "missing", (x, y, z), diameter, score,
            sign, length=max(shape.length * voxel, diameter), sphericity=shape.sphericity(0.5),
            outline=points[:: 1 + len(points) // 3000],
        )  # fmt: skip
