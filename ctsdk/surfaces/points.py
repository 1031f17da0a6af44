"""A part's surface as points, and what is measured from them: distances, wall thickness and outer size."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ctsdk.surfaces.field import Field
from ctsdk.surfaces.segmentation import OUTSIDE, Segmentation

FLAT = math.cos(math.radians(15))  # a face lies on a side of the box within this
LINES = 300  # the most along each axis, on which points are taken
OPPOSITE = math.cos(math.radians(30))  # the two faces of a wall are parallel within this


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """Points about `pitch` mm apart, with their outward normals and the mm² that each stands for."""

    points: np.ndarray
    normals: np.ndarray
    areas: np.ndarray
    pitch: float

    @classmethod
    def of(cls, field: Field, segmentation: Segmentation | None = None) -> SurfacePoints:
        """With a `segmentation`, only where the material meets the air around it."""
        stride, spacing = math.ceil(field.grid.size ** (1 / 3) / LINES), field.grid.spacing
        points, steps = field.crossings(stride)
        if segmentation is not None:
            outer = segmentation.label_at(points + steps / 2) == OUTSIDE
            points, steps = points[outer], steps[outer]
        normals = field.normals(points)
        areas = stride**2 * spacing.prod() * np.abs(np.einsum("ij,ij->i", normals, steps / spacing**2))
        return cls(points, normals, areas, stride * float(spacing.max()))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray) -> SurfacePoints:
        return SurfacePoints(self.points[chosen], self.normals[chosen], self.areas[chosen], self.pitch)

    def some(self, most: int) -> SurfacePoints:
        """Random points of it."""
        return self[np.random.default_rng(0).choice(len(self), min(most, len(self)), replace=False)]

    def moved(self, pose: np.ndarray) -> SurfacePoints:
        return SurfacePoints(moved(self.points, pose), self.normals @ pose[:3, :3].T, self.areas, self.pitch)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False, compact_nodes=False)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """To each of (n, 3) points, and above 0 outside. Each of its own points stands for a small flat disc."""
        nearest = self.tree.query(points)[1]
        offsets = points - self.points[nearest]
        heights = np.einsum("ij,ij->i", offsets, self.normals[nearest])
        aside = np.sqrt((np.square(offsets).sum(axis=1) - heights**2).clip(0))
        return np.copysign(np.hypot(heights, (aside - self.pitch).clip(0)), heights)

    def sides(self) -> np.ndarray:
        """Of a box around it that lies flat on its faces, in the order of the axes that they are nearest to."""
        from scipy.optimize import linear_sum_assignment
        from trimesh.bounds import oriented_bounds

        some = self.some(30_000)
        axes = oriented_bounds(some.points[:3000])[0][:3, :3]
        # The smallest box is only a start, since a burr or the end of the volume tilts it.
        for _ in range(6):
            axes = Rotation.from_rotvec(_tilt(some.points @ axes.T, some.normals @ axes.T)).as_matrix() @ axes
        return np.ptp(self.points @ axes[linear_sum_assignment(np.abs(axes.T), maximize=True)[1]].T, axis=0)


def _tilt(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The small turn that best levels the outermost faces across x, y and z."""
    rows, heights, size = [1e-3 * np.ptp(points) * np.eye(3)], [np.zeros(3)], np.ptp(points)
    for side in np.vstack([np.eye(3), -np.eye(3)]):
        face = points[(normals @ side > FLAT) & (points @ side > (points @ side).max() - 0.05 * size)]
        if len(face) > len(points) / 100:
            height = face @ side - np.median(face @ side)
            weights = 1 / (1 + (height / (3 * np.median(np.abs(height)) + 1e-9)) ** 2)
            arms = face - np.average(face, axis=0, weights=weights**2)
            rows.append(weights[:, None] * np.cross(arms, side))
            heights.append(weights * (arms @ side))
    return -np.linalg.lstsq(np.vstack(rows), np.concatenate(heights))[0]


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(n, 3) points under a 4 x 4 matrix, or under each of several."""
    return points @ pose[..., :3, :3].swapaxes(-1, -2) + pose[..., None, :3, 3]


def wall_thickness(segmentation: Segmentation, points: np.ndarray) -> np.ndarray:
    """The mm from points on the surface, along their normals and through any void, to the air on the other side.

    NaN where that side is not about parallel, as beside an edge, or lies beyond the volume.
    """
    field, step = segmentation.field, min(segmentation.field.grid.voxel_size)
    inward, lengths, going = -field.normals(points), np.zeros(len(points)), np.arange(len(points))
    while len(going):
        lengths[going] = field.exits(points[going], inward[going], lengths[going])
        going = going[np.isfinite(lengths[going])]
        going = going[segmentation.label_at(points[going] + lengths[going, None] * inward[going]) != OUTSIDE]
    for _ in range(3):  # Newton's method for a share of 0.5
        before, after = (field.at(points + (lengths[:, None] + side * step / 2) * inward) for side in (-1, 1))
        lengths += step * (((before + after) / 2 - 0.5) / (before - after).clip(0.05)).clip(-1, 1)
    facing = np.einsum("ij,ij->i", field.normals(points + lengths[:, None] * inward), inward)
    return np.where((facing > OPPOSITE) & (lengths > 0), lengths, np.nan)
