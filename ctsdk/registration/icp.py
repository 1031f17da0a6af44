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
TIE = 1.05  # a pose must fit better than this to be taken over the stated one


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


def _principal(surface: SurfacePoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its centre, its principal axes as the columns of a rotation, and its rising second moments along them."""
    moments, axes = np.linalg.eigh(np.cov(surface.points.T, aweights=surface.areas))
    return np.average(surface.points, axis=0, weights=surface.areas), axes * np.linalg.det(axes), moments.clip(1e-12)


def _starts(measured: SurfacePoints, nominal: SurfacePoints) -> np.ndarray:
    """The stated pose, if it is near; then with the centres matched: unturned, by principal axes, and at random."""
    centers, axes, _ = zip(_principal(measured), _principal(nominal), strict=True)
    principal = axes[1] @ Rotation.create_group("O").as_matrix() @ axes[0].T
    random = Rotation.from_quat(np.random.default_rng(0).normal(size=(RANDOM_STARTS, 4))).as_matrix()
    turns = Rotation.from_matrix(np.vstack([[np.eye(3)], principal, random])).as_rotvec()
    poses = np.vstack([[np.eye(4)], similarity(centers[0], centers[1] - centers[0], turns)])
    is_far = np.linalg.norm(centers[1] - centers[0]) > np.ptp(nominal.points, axis=0).max() / 2
    return poses[int(is_far) :]


def _errors(poses: np.ndarray, points: np.ndarray, nominal: SurfacePoints, pitch: float) -> np.ndarray:
    """In units of the `pitch` of the nominal points, for each pose and point."""
    residuals, _, distances = _residuals(moved(points, poses), nominal)
    return np.maximum(np.abs(residuals), distances - 2 * pitch) / pitch


def _best(poses: np.ndarray, errors: np.ndarray, points: np.ndarray, apart: float, most: int) -> np.ndarray:
    """Without those that move `points` as a better one does. The first of `poses` wins a near tie."""
    # It grows slowly without end, so that a small feature tells the poses of a nearly symmetric part apart.
    losses = np.log1p(errors**2).mean(axis=1)
    losses[0] /= TIE
    placed, (best, *others) = moved(points[:20], poses), np.argsort(losses).tolist()
    kept = [best]
    for index in others:
        if len(kept) < most and np.abs(placed[kept] - placed[index]).max(axis=(1, 2)).min() > apart:
            kept.append(index)
    return poses[sorted(kept, key=bool)]


def _narrowed(
    poses: np.ndarray, measured: SurfacePoints, nominal: SurfacePoints, voxel: float, stages: tuple
) -> np.ndarray:
    for count, known, steps, kept in stages:
        points, target = measured.some(count).points, nominal.some(known) if known < len(nominal) else nominal
        pitch = max(float(np.sqrt(nominal.areas.sum() / len(target))), voxel)
        for _ in range(steps):
            poses = _improved(poses, points, target, pitch / 4)
        poses = _best(poses, _errors(poses, points, target, pitch), points, 2 * pitch, kept)
    return poses


def _turned(pose: np.ndarray, measured: SurfacePoints, nominal: SurfacePoints) -> np.ndarray | None:
    """If some of the part does not fit: `pose`, and its turns about the model's axis that suit those points best.

    A gear fits at each of its teeth and on either side, and only its keyway tells which is right.
    """
    points = measured.some(20_000).points
    if len(off := points[_errors(pose[None], points, nominal, nominal.pitch)[0] > 1]) < 10:
        return None
    center, axes, moments = _principal(nominal)
    axis = axes[:, 0 if moments[1] / moments[0] > moments[2] / moments[1] else 2]
    turns = similarity(center, turn=np.radians(np.arange(360))[:, None] * axis) @ pose
    poses = np.vstack([turns, similarity(center, turn=np.pi * axes[:, 1]) @ turns])
    some, pitch = np.vstack([points[:100], off[:100]]), max(nominal.pitch, np.radians(1) * np.sqrt(moments.sum()))
    errors = _errors(poses, some, nominal.some(40_000), pitch)
    return np.vstack([[pose], _best(poses, errors, some, 2 * pitch, STAGES[1][3])])


def register_surface(measured: SurfacePoints, nominal: SurfacePoints, voxel: float) -> np.ndarray:
    """The 4 x 4 matrix from the measured surface's coordinates to the nominal one's."""
    poses = _narrowed(_starts(measured, nominal), measured, nominal, voxel, STAGES)
    if (turns := _turned(poses[0], measured, nominal)) is not None:
        poses = _narrowed(turns, measured, nominal, voxel, STAGES[-1:])
    points = measured.some(STAGES[-1][0]).points
    for _ in range(LAST_STEPS):
        poses = _improved(poses, points, nominal, voxel / 10)
    return poses[0]
