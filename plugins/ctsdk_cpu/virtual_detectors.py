"""Virtual detectors parallel to the volume's slices, onto which a slice maps by a scale and a shift.

A view normally has one virtual detector, across its dominant axis. A wide cone has one for each axis and sign that
dominates some of its rays, like the faces of a cube map. Everything here is in voxel indices.
"""

import numpy as np

import ctsdk
from ctsdk_cpu.simd import LANES, inner_kernel, kernel

# For each dominant axis, the volume's axes in the order slice, row, column.
ORDER = np.array([(0, 1, 2), (1, 0, 2), (2, 0, 1)])

VIRTUAL_DETECTOR = np.dtype(
    [
        ("image", "i8"),  # the index of its view
        ("face", "i8"),  # 2 * axis, plus 1 if the rays run towards lower indices
        ("main_face", "i8"),  # the face of the view's central ray
        ("split", "i8"),  # whether the view's rays belong to several faces
        ("max_slope", "f8"),  # steeper rays leave the main face
        ("frame", "f8", (3, 3)),  # (row, column, 1) of the detector to a ray
        ("metric", "f8", (3, 3)),  # the same, to a ray in mm
        ("to_virtual", "f8", (3, 3)),  # the same, to homogeneous coordinates of the virtual detector
        ("to_detector", "f8", (3, 3)),
        ("source", "f8", 3),  # as slice, row, column
        ("slices", "i8", 2),  # the range in front of the source
        ("slope", "f8", 2),  # of the ray through the first sample, in rows and columns per slice
        ("step", "f8"),  # of the slope, between samples
        ("shape", "i8", 2),
        ("pitch", "i8"),
        ("at", "i8"),  # the offset of its samples in a batch's buffer
    ]
)


@inner_kernel
def ray(frame: np.ndarray, row: float, col: float) -> tuple[float, float, float]:
    return (
        frame[0, 0] * row + frame[0, 1] * col + frame[0, 2],
        frame[1, 0] * row + frame[1, 1] * col + frame[1, 2],
        frame[2, 0] * row + frame[2, 1] * col + frame[2, 2],
    )


@inner_kernel
def face_of(direction: tuple[float, float, float], main_face: int, max_slope: float) -> int:
    z, y, x = direction
    longest = max(abs(z), abs(y), abs(x))
    if longest <= max_slope * direction[main_face // 2] * (1 - 2 * (main_face % 2)):
        return main_face
    axis = 0 if abs(z) == longest else 1 if abs(y) == longest else 2
    return 2 * axis + (direction[axis] < 0)


@kernel
def _slope_ranges(frames: np.ndarray, main_faces: np.ndarray, max_slope: float, rows: int, cols: int) -> np.ndarray:
    """(view, face, low or high, axis): the slopes of the rays that belong to each face."""
    ranges = np.empty((len(frames), 6, 2, 3))
    for view in range(len(frames)):
        for face in range(6):
            for axis in range(3):
                ranges[view, face, 0, axis], ranges[view, face, 1, axis] = np.inf, -np.inf
        # The main face is convex, so the corners settle it unless one of them lies on another face.
        for row_step, col_step in ((max(rows - 1, 1), max(cols - 1, 1)), (1, 1)):
            split = False
            for row in range(0, rows, row_step):
                for col in range(0, cols, col_step):
                    direction = ray(frames[view], float(row), float(col))
                    face = face_of(direction, main_faces[view], max_slope)
                    split |= face != main_faces[view]
                    for axis in range(3):
                        slope = direction[axis] / abs(direction[face // 2])
                        ranges[view, face, 0, axis] = min(ranges[view, face, 0, axis], slope)
                        ranges[view, face, 1, axis] = max(ranges[view, face, 1, axis], slope)
            if not split:
                break
    return ranges


def lay_out(grid: ctsdk.Grid, views: ctsdk.Trajectory, fineness: float, max_slope: float) -> np.ndarray:
    """The virtual detectors of all views. In the middle slice their samples are `fineness` voxels apart."""
    rows, cols = views.detector_shape
    metric = views.frames
    frames = np.ascontiguousarray((metric / grid.spacing[:, None])[:, ::-1])
    central = frames @ (rows // 2, cols // 2, 1.0)
    main_faces = 2 * np.abs(central).argmax(axis=1) + (central.max(axis=1) < np.abs(central).max(axis=1))
    ranges = _slope_ranges(frames, main_faces, max_slope, rows, cols)
    present = np.isfinite(ranges[:, :, 0, 0])
    view, face = np.nonzero(present)
    each, order, sign = np.arange(len(view))[:, None], ORDER[face // 2], 1 - 2 * (face % 2)
    source, size = grid.index(views.source)[view][each, order], np.array(grid.shape)[order]

    # Slices within half a voxel of the source are left out, as all rays would cross one point of them.
    first = np.where(sign > 0, np.ceil(source[:, 0] + 0.5), 0).clip(0)
    last = np.minimum(np.where(sign > 0, np.inf, np.floor(source[:, 0] - 0.5)), size[:, 0] - 1)
    near, far = np.sort(np.abs([first, last] - source[:, 0]), axis=0).clip(0.5)
    step = np.minimum(2 * fineness / (near + far), 1 / far)

    # A virtual detector spans what the detector and the volume's shadow share.
    shadow = np.array([(edge - source[:, 1:]) / depth[:, None] for edge in (-1, size[:, 1:]) for depth in (near, far)])
    low = np.maximum(ranges[view, face, 0][each, order[:, 1:]], shadow.min(axis=0))
    high = np.minimum(ranges[view, face, 1][each, order[:, 1:]], shadow.max(axis=0))
    # The central ray falls on a sample, so that a single detector row is not blurred across slices.
    anchor = central[view][each, order[:, 1:]] / np.abs(central[view]).max(axis=1, keepdims=True)
    slope = anchor + (np.floor((low - anchor) / step[:, None]) - 1) * step[:, None]

    virtuals = np.zeros(len(view), VIRTUAL_DETECTOR)
    virtuals["image"], virtuals["face"], virtuals["main_face"] = view, face, main_faces[view]
    virtuals["split"], virtuals["max_slope"] = present.sum(axis=1)[view] > 1, max_slope
    virtuals["frame"], virtuals["metric"] = frames[view], metric[view]
    virtuals["source"], virtuals["slices"] = source, np.column_stack([first, last + 1])
    virtuals["slope"], virtuals["step"] = slope, step
    virtuals["shape"] = np.ceil((high - slope) / step[:, None]) + 2
    virtuals["pitch"] = padded(virtuals["shape"][:, 1])
    ordered = frames[view][each, order]
    depth = ordered[:, :1] * sign[:, None, None]
    across = (ordered[:, 1:] - slope[:, :, None] * depth) / step[:, None, None]
    virtuals["to_virtual"] = np.concatenate([across, depth], axis=1)
    virtuals["to_detector"] = np.linalg.inv(virtuals["to_virtual"])
    return virtuals[(first <= last) & (low <= high).all(axis=1)]


def padded(width: np.ndarray | int) -> np.ndarray | int:
    """A row length with room for two vectors behind it, in an odd number of cache lines to spread over the sets."""
    return ((width + 2 * LANES + 15) // 16 | 1) * 16
