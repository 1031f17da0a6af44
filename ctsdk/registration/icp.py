"""Laying a measured surface on its nominal one, from any pose.

The rigid motion T minimises Σ r² / (r² + s²) with r = n · (T p - q), where q and n are the nominal point and normal
nearest to T p. The scale s follows the median of |r|, so a face that is off, or a fixture, hardly pulls at the fit.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from ctsdk.geometry.motion import similarity
from ctsdk.surfaces.points import SurfacePoints, moved

RANDOM_STARTS = 120
# For each stage: how many measured points, how many nominal ones, steps, and how many of the poses go on.
STAGES = ((150, 4000, 10, 48), (1500, 40_000, 6, 8), (8000, 10**9, 5, 1))
LAST_STEPS = 40
TIE = 1.05  # a pose must fit better than this to be taken over the one that the volume's coordinates state


def _residuals(points: np.ndarray, nominal: SurfacePoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distances, nearest = nominal.tree.query(points, eps=0.3)
    normals = nominal.normals[nearest]
    return ((points - nominal.points[nearest]) * normals).sum(axis=-1), normals, distances


def _improved(poses: np.ndarray, points: np.ndarray, nominal: SurfacePoints, floor: float) -> np.ndarray:
    """One Gauss-Newton step of each of (n, 4, 4) poses. What cannot show, such as a shaft's turn, stays."""
    placed, center = moved(points, poses), nominal.points[:1000].mean(axis=0)
    residuals, normals, _ = _residuals(placed, nominal)
    scale = np.maximum(3 * np.median(np.abs(residuals), axis=1, keepdims=True), floor)
    weights, radius = (1 + (residuals / scale) ** 2) ** -2, float(points.std(axis=0).max())
    rows = np.concatenate([normals, np.cross((placed - center) / radius, normals)], axis=-1)
    weighted = (rows * (weights / weights.sum(axis=1, keepdims=True))[..., None]).swapaxes(1, 2)
    steps = -np.linalg.solve(weighted @ rows + 1e-3 * np.eye(6), weighted @ residuals[..., None])[..., 0]
    return similarity(center, steps[:, :3], steps[:, 3:] / radius) @ poses


def _starts(measured: SurfacePoints, nominal: SurfacePoints) -> np.ndarray:
    """The stated pose; then with the centres matched: unturned, along the principal axes, and turned at random."""
    centers, axes = [], []
    for surface in measured, nominal:
        centers.append(np.average(surface.points, axis=0, weights=surface.areas))
        vectors = np.linalg.eigh(np.cov(surface.points.T, aweights=surface.areas))[1]
        axes.append(vectors * np.linalg.det(vectors))
    principal = axes[1] @ Rotation.create_group("O").as_matrix() @ axes[0].T
    random = Rotation.from_quat(np.random.default_rng(0).normal(size=(RANDOM_STARTS, 4))).as_matrix()
    turns = Rotation.from_matrix(np.vstack([[np.eye(3)], principal, random])).as_rotvec()
    return np.vstack([[np.eye(4)], similarity(centers[0], centers[1] - centers[0], turns)])


def register_surface(measured: SurfacePoints, nominal: SurfacePoints, voxel: float) -> np.ndarray:
    """The 4 x 4 matrix from the measured surface's coordinates to the nominal one's."""
    poses = _starts(measured, nominal)
    stated = np.arange(len(poses)) < 2
    for count, known, steps, kept in STAGES:
        points, target = measured.some(count).points, nominal.some(known) if known < len(nominal) else nominal
        pitch = max(float(np.sqrt(nominal.areas.sum() / len(target))), voxel)
        for _ in range(steps):
            poses = _improved(poses, points, target, pitch / 4)
        residuals, _, distances = _residuals(moved(points, poses), target)
        errors = np.maximum(np.abs(residuals), distances - 2 * pitch) / pitch
        # It grows slowly without end, so that a small feature tells the poses of a nearly symmetric part apart.
        losses = np.log1p(errors**2).mean(axis=1) / np.where(stated, TIE, 1)
        best = _distinct(poses, np.argsort(losses), points[:20], 2 * pitch, stated)[:kept]
        poses, stated = poses[best], stated[best]
    for _ in range(LAST_STEPS):
        poses = _improved(poses, points, nominal, voxel / 10)
    return poses[0]


def _distinct(poses: np.ndarray, order: np.ndarray, points: np.ndarray, apart: float, stated: np.ndarray) -> list[int]:
    """`order` without the poses that move `points` as an earlier one does."""
    placed, kept = moved(points, poses), [int(order[0])]
    for index in order[1:].tolist():
        if stated[index] or np.abs(placed[kept] - placed[index]).max(axis=(1, 2)).min() > apart:
            kept.append(index)
    return kept
