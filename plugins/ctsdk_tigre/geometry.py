"""Any pose in TIGRE's terms, in plain NumPy, since TIGRE's own classes load only with its CUDA code.

With R = Rz(a) Ry(t) Rz(p) for `angles` (a, t, p), and Q = Rz(r2) Ry(r1) Rx(r0) for `rotDetector` (r0, r1, r2):

    source   = R (DSO, 0, 0) - offOrigin               u = du R Q (0, 1, 0)
    detector = R (DSO - DSD, offU, offV) - offOrigin   v = dv R Q (0, 0, 1)

Views are given around the grid's centre. Their u and v must be perpendicular, and in one ratio of lengths.
"""

from typing import Any

import numpy as np

import ctsdk


def orbit(views: ctsdk.Trajectory, grid: ctsdk.Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`angles`, `DSO`, and `offOrigin` as x, y, z."""
    x, y, z = views.source.T
    angles = np.column_stack([np.arctan2(y, x), np.arctan2(-z, np.hypot(x, y)), np.zeros(len(views))])
    # TIGRE ends a ray after twice DSO. For a source near the grid, the orbit's centre moves away to make that enough.
    distance = np.linalg.norm(views.source, axis=1).clip(_radius(grid))
    return angles, distance, _turns(angles)[:, :, 0] * distance[:, None] - views.source


def falloff(views: ctsdk.Trajectory, grid: ctsdk.Grid) -> np.ndarray:
    """TIGRE's FDK weight is one over the square of this. It takes every source to lie in the plane z = 0."""
    angles, distance, offset = orbit(views, grid)
    slope = -np.column_stack([np.cos(angles[:, 0]), np.sin(angles[:, 0]), np.zeros(len(views))]) / distance[:, None]
    return np.column_stack([slope, 1 + (slope * offset).sum(axis=1)])


def fields(views: ctsdk.Trajectory, grid: ctsdk.Grid) -> tuple[dict[str, Any], np.ndarray]:
    """The attributes of a `tigre.geometry`, and the angles."""
    angles, distance, offset = orbit(views, grid)
    width, height = np.linalg.norm(views.u, axis=1), np.linalg.norm(views.v, axis=1)
    # Scaling a detector about its source changes no ray. So all get one pitch, at which each lies beyond the grid,
    # since TIGRE's rays end at the detector.
    depths = views.project(ctsdk.Grid(np.add(grid.shape, 2), grid.voxel_size).corners)[1]
    pitch = (depths.max(axis=1).clip(1e-3) * width).max()
    detector = views.source + (views.detector - views.source) * (pitch / width)[:, None]
    back = _turns(angles).transpose(0, 2, 1)
    place = (back @ (detector + offset)[:, :, None])[:, :, 0]
    across, down = views.u / width[:, None], views.v / height[:, None]
    pixel, voxel = pitch * np.array([height[0] / width[0], 1]), np.array(grid.voxel_size)
    return (
        {
            "mode": "cone",
            "accuracy": 0.5,  # voxels between the samples of a ray
            "nVoxel": np.array(grid.shape),
            "dVoxel": voxel,
            "sVoxel": voxel * grid.shape,
            "offOrigin": offset[:, ::-1],
            "nDetector": np.array(views.detector_shape),
            "dDetector": pixel,
            "sDetector": pixel * views.detector_shape,
            "offDetector": place[:, :0:-1],
            "rotDetector": _euler(back @ np.stack([np.cross(across, down), across, down], axis=2)),
            "DSO": distance,
            "DSD": distance - place[:, 0],
            "COR": np.zeros(len(views)),
        },
        angles,
    )


def _radius(grid: ctsdk.Grid) -> float:
    return float(np.linalg.norm(grid.extent + 2 * grid.spacing)) / 2


def _turns(angles: np.ndarray) -> np.ndarray:
    """R, for angles whose third is 0."""
    (cos_a, cos_t), (sin_a, sin_t) = np.cos(angles.T[:2]), np.sin(angles.T[:2])
    rows = [[cos_a * cos_t, -sin_a, cos_a * sin_t], [sin_a * cos_t, cos_a, sin_a * sin_t], [-sin_t, 0 * sin_t, cos_t]]
    return np.array(rows).transpose(2, 0, 1)


def _euler(turns: np.ndarray) -> np.ndarray:
    """The r0, r1 and r2 of Q. r0 is found from r2, so that they also fit where r1 is a right angle."""
    last = np.arctan2(turns[:, 1, 0], turns[:, 0, 0])
    middle = np.arctan2(-turns[:, 2, 0], np.hypot(turns[:, 0, 0], turns[:, 1, 0]))
    row = np.cos(last)[:, None] * turns[:, 1] - np.sin(last)[:, None] * turns[:, 0]
    return np.column_stack([np.arctan2(-row[:, 2], row[:, 1]), middle, last])
