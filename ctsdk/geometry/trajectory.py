"""Views, each four vectors: source, detector centre, and the steps to the next column (u) and row (v)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import perpendiculars, unit

FAR = 1e5  # detector widths from a parallel beam's source to the axis


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Cone-beam views in any pose. Indexing picks views.

        pixel (r, c) = detector + (c - (columns - 1) / 2) u + (r - (rows - 1) / 2) v

    Make one with `circle`, `helix`, `parallel`, `facing`, `from_vectors` or `from_matrices`, which check their input.

    Attributes:
        vectors: (views, 12): the source, the detector's centre, u and v, each as x, y, z in mm.
        detector_shape: Rows and columns.

    >>> views = ctsdk.Trajectory.facing(
    ...     [(1, 0, 0), (0, 1, 0)], source_distance=100, detector_distance=200, pixel_size=1, detector_shape=(5, 7)
    ... )
    >>> pixels, depths = views[0].project((0, 1, 0))
    >>> pixels.round(3).tolist(), depths.round(3).tolist()
    ([[[2.0, 5.0]]], [[0.5]])
    """

    vectors: np.ndarray = field(repr=False)  # (views, 12)
    detector_shape: tuple[int, int]  # rows, columns

    @classmethod
    def from_vectors(cls, rows: ArrayLike, detector_shape: tuple[int, int]) -> Trajectory:
        """Each of `rows` is source, detector centre, u and v as x, y, z in mm, as in ASTRA's `cone_vec`."""
        vectors = np.array(rows, dtype=float, ndmin=2)
        if vectors.ndim != 2 or vectors.shape[1] != 12 or not len(vectors):
            raise CtsdkError(f"Views need the shape (n, 12): source, detector, u, v. These have {vectors.shape}.")
        if np.shape(detector_shape) != (2,) or any(not count >= 1 or count % 1 for count in detector_shape):
            raise CtsdkError(f"A detector's shape is (rows, columns), each from 1 up, not {detector_shape!r}.")
        vectors.flags.writeable = False
        views = cls(vectors, (int(detector_shape[0]), int(detector_shape[1])))
        for view in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1]:
            raise CtsdkError(f"View {view} (counted from 0) holds a number that is not finite.")
        frames = views.frames
        flat = np.abs(np.linalg.det(frames)) <= 1e-6 * np.linalg.norm(frames, axis=1).prod(axis=1)
        for view in np.flatnonzero(flat)[:1]:
            raise CtsdkError(
                f"View {view} (counted from 0) is impossible: u and v must span a plane that does not hold the "
                "source. Check the order of the columns: source, detector, u, v."
            )
        return views

    @classmethod
    def from_matrices(
        cls, matrices: ArrayLike, detector_shape: tuple[int, int], pixel_size: float | None = None
    ) -> Trajectory:
        """From (n, 3, 4) matrices that take (x, y, z, 1) in mm to w (column, row, 1), in any scale and sign.

        A matrix fixes the rays but not how far along them the detector stands. It is put where its columns are
        `pixel_size` apart; else where w is 1, if that is behind the part; else at a magnification of 2.
        """
        matrices = np.array(matrices, dtype=float, ndmin=3)
        if matrices.shape[1:] != (3, 4) or not len(matrices) or not np.isfinite(matrices).all():
            raise CtsdkError(f"Matrices must be finite, in the shape (n, 3, 4). These have {matrices.shape}.")
        for view in np.flatnonzero(np.linalg.cond(matrices[:, :, :3]) > 1e12)[:1]:
            raise CtsdkError(
                f"Matrix {view} (counted from 0) has no source. For parallel beams use `geometry='parallel'`."
            )
        rays = np.linalg.inv(matrices[:, :, :3])  # from (column, row, 1)
        source = -(rays @ matrices[:, :, 3:])[..., 0]
        middle = rays @ [(detector_shape[1] - 1) / 2, (detector_shape[0] - 1) / 2, 1]
        depth = matrices[:, 2] @ [*meeting_point(source, middle), 1]
        if pixel_size:
            scale = np.sign(depth) * pixel_size / np.linalg.norm(rays[:, :, 0], axis=1)
        else:
            scale = np.ones(len(depth)) if ((depth > 1e-3) & (depth < 0.99)).all() else 2 * depth
        middle, u, v = (scale[:, None] * vector for vector in (middle, rays[:, :, 0], rays[:, :, 1]))
        return cls.from_vectors(np.hstack([source, source + middle, u, v]), detector_shape)

    @classmethod
    def facing(
        cls,
        directions: ArrayLike,
        *,
        source_distance: float,
        detector_distance: float,
        pixel_size: float,
        detector_shape: tuple[int, int],
        center: ArrayLike = (0, 0, 0),
        up: ArrayLike = (0, 0, 1),
    ) -> Trajectory:
        """Sources in `directions` from `center`, each facing a detector `detector_distance` from itself."""
        outward = unit(np.atleast_2d(directions))
        across, upward = perpendiculars(outward, up)
        source = np.asarray(center) + source_distance * outward
        rows = np.hstack([source, source - detector_distance * outward, pixel_size * across, pixel_size * upward])
        return cls.from_vectors(rows, detector_shape)

    @classmethod
    def circle(
        cls,
        angles: ArrayLike,
        *,
        source_to_isocenter: float,
        source_to_detector: float,
        pixel_size: float | tuple[float, float],
        detector_shape: tuple[int, int],
    ) -> Trajectory:
        """Views about z. At 0 degrees the source is on -y, and rising `angles` move it anticlockwise.

        Images are as seen from the source, with their first row on top. Lengths are in mm; two pixel sizes are the
        height and the width.

        >>> rig = dict(source_to_isocenter=100, source_to_detector=300, pixel_size=1, detector_shape=(5, 7))
        >>> ctsdk.Trajectory.circle([90], **rig).source.round().tolist()
        [[100.0, -0.0, 0.0]]
        """
        near, far = source_to_isocenter, source_to_detector
        if not 0 < near < far:
            raise CtsdkError(
                f"`source_to_isocenter` ({near:g}) must be above 0 and below `source_to_detector` ({far:g})."
            )
        height, width = _sides(pixel_size)
        return revolved([[0, -near, 0], [0, far - near, 0], [width, 0, 0], [0, 0, -height]], angles, detector_shape)

    @classmethod
    def helix(
        cls,
        angles: ArrayLike,
        *,
        feed: float,
        source_to_isocenter: float,
        source_to_detector: float,
        pixel_size: float | tuple[float, float],
        detector_shape: tuple[int, int],
    ) -> Trajectory:
        """A `circle` whose source and detector rise by `feed` mm in each turn, and are at z = 0 halfway.

        >>> rig = dict(source_to_isocenter=100, source_to_detector=300, pixel_size=1, detector_shape=(5, 7))
        >>> ctsdk.Trajectory.helix([0, 360, 720], feed=4, **rig).source[:, 2].tolist()
        [-4.0, 0.0, 4.0]
        """
        views = cls.circle(
            angles, source_to_isocenter=source_to_isocenter, source_to_detector=source_to_detector,
            pixel_size=pixel_size, detector_shape=detector_shape,
        )  # fmt: skip
        turns = np.abs(np.ravel(angles) - np.ravel(angles)[0]) / 360
        rise = np.outer(feed * (turns - turns.max() / 2), [0, 0, 1, 0, 0, 1, *[0] * 6])
        return cls.from_vectors(views.vectors + rise, detector_shape)

    @classmethod
    def parallel(
        cls, angles: ArrayLike, *, pixel_size: float | tuple[float, float], detector_shape: tuple[int, int]
    ) -> Trajectory:
        """A `circle` of parallel beams: its source is 100,000 detector widths away.

        >>> views = ctsdk.Trajectory.parallel([0], pixel_size=1, detector_shape=(5, 7))
        >>> views.project([(2, -3, 1), (2, 3, 1)])[0].round(3).tolist()
        [[[1.0, 5.0], [1.0, 5.0]]]
        """
        size = float(np.max(_sides(pixel_size)) * np.max(detector_shape, initial=1))
        return cls.circle(
            angles, source_to_isocenter=FAR * size, source_to_detector=(FAR + 1) * size, pixel_size=pixel_size,
            detector_shape=detector_shape,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, index: Any) -> Trajectory:
        return Trajectory(np.atleast_2d(self.vectors[index]), self.detector_shape)

    @property
    def source(self) -> np.ndarray:
        """(views, 3): the focal spots, in mm."""
        return self.vectors[:, 0:3]

    @property
    def detector(self) -> np.ndarray:
        """(views, 3): the detectors' centres, in mm."""
        return self.vectors[:, 3:6]

    @property
    def u(self) -> np.ndarray:
        """(views, 3): the step from one column to the next, in mm."""
        return self.vectors[:, 6:9]

    @property
    def v(self) -> np.ndarray:
        """(views, 3): the step from one row to the next, in mm."""
        return self.vectors[:, 9:12]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the projections."""
        return (len(self), *self.detector_shape)

    @property
    def frames(self) -> np.ndarray:
        """(views, 3, 3) matrices that take (row, column, 1) to the ray from the source to that pixel."""
        rows, cols = self.detector_shape
        first = self.detector - (rows - 1) / 2 * self.v - (cols - 1) / 2 * self.u
        return np.stack([self.v, self.u, first - self.source], axis=2)

    @property
    def matrices(self) -> np.ndarray:
        """(views, 3, 4) matrices that take (x, y, z, 1) to w (column, row, 1), where w is the depth."""
        inverse = np.linalg.inv(self.frames[:, :, [1, 0, 2]])
        return np.concatenate([inverse, -inverse @ self.source[:, :, None]], axis=2)

    @property
    def aim(self) -> np.ndarray:
        """The point nearest to the rays through the detectors' centres."""
        return meeting_point(self.source, self.detector - self.source)

    def project(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Where points land, as (views, points, 2) rows and columns, and their (views, points) depths.

        The depth is 0 at the source and 1 at the detector; it is one over the magnification.
        """
        # With the points along the last axis, where NumPy's loops are long.
        scaled = np.linalg.inv(self.frames) @ (np.ascontiguousarray(np.atleast_2d(points).T) - self.source[:, :, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            return (scaled[:, :2] / scaled[:, 2:]).mT, scaled[:, 2]

    def sees(self, points: ArrayLike) -> np.ndarray:
        """For each view, whether all of `points` lie in front of the source and land on the detector."""
        pixels, depth = self.project(points)
        inside = (pixels >= -0.5) & (pixels <= np.array(self.detector_shape) - 0.5)
        return inside.all(axis=(1, 2)) & (depth > 0).all(axis=1)

    def rows_showing(self, points: ArrayLike, margin: int = 0) -> slice:
        """The rows between which all of `points` land in all views, and `margin` more on either side."""
        pixels, depth = self.project(points)
        ends = (pixels[..., 0].min() - margin, pixels[..., 0].max() + 2 + margin) if depth.min() > 0 else (0, np.inf)
        return slice(*np.clip(ends, 0, self.detector_shape[0]).astype(int).tolist())

    def directions(self, point: ArrayLike) -> np.ndarray:
        """Unit vectors from `point` to the sources."""
        return unit(self.source - np.asarray(point))

    def pixel_size_at(self, point: ArrayLike) -> np.ndarray:
        """(views, 2): the steps between rows and between columns, scaled back to `point`."""
        steps = np.linalg.norm(self.frames[:, :, :2], axis=1)
        return steps * np.abs(self.project(point)[1])

    def scattered(self, most: int) -> np.ndarray:
        """The indices of up to `most` views, as far from each other as they can be."""
        chosen, distances = [0], np.linalg.norm(self.source - self.source[0], axis=1)
        while len(chosen) < most and distances.max() > 0:
            chosen.append(int(distances.argmax()))
            distances = np.minimum(distances, np.linalg.norm(self.source - self.source[chosen[-1]], axis=1))
        return np.sort(chosen)

    def transformed(self, pose: np.ndarray) -> Trajectory:
        """The views in another frame, given the 4 x 4 matrix to it."""
        moved = self.vectors.reshape(-1, 4, 3) @ pose[:3, :3].T
        moved[:, :2] += pose[:3, 3]
        return Trajectory(moved.reshape(-1, 12), self.detector_shape)

    def subdivided(self, factor: int) -> Trajectory:
        """The same detectors with each pixel split into `factor` x `factor`."""
        rows, cols = self.detector_shape
        return Trajectory(self.vectors / np.repeat([1, factor], 6), (rows * factor, cols * factor))

    def cropped(self, rows: slice, columns: slice) -> Trajectory:
        """The views of `projections[:, rows, columns]`."""
        spans = np.array([part.indices(n)[:2] for part, n in zip((rows, columns), self.detector_shape, strict=True)])
        views = self.windowed(spans[:, 0], spans[:, 1] - spans[:, 0])
        return Trajectory.from_vectors(views.vectors, views.detector_shape)

    def binned(self, rows: int, columns: int) -> Trajectory:
        """Blocks of `rows` x `columns` pixels as one. The last rows and columns go if they do not fill a block."""
        return self.windowed(0, np.floor_divide(self.detector_shape, (rows, columns)), (rows, columns))

    def windowed(self, starts: Any, shape: Any, binning: Any = (1, 1)) -> Trajectory:
        """Detectors of `shape` blocks of `binning` pixels, from the pixel `starts`, which may differ by view."""
        shifts = np.broadcast_to(starts + (np.multiply(shape, binning) - self.detector_shape) / 2, (len(self), 2))
        middle = self.detector + shifts[:, :1] * self.v + shifts[:, 1:] * self.u
        vectors = np.hstack([self.source, middle, self.u * binning[1], self.v * binning[0]])
        return Trajectory(vectors, (int(shape[0]), int(shape[1])))

    def aimed_at(self, point: ArrayLike, width: float, pixels: int) -> Trajectory:
        """The same sources, each with a square detector through `point`, across its ray and `width` mm wide."""
        outward = self.directions(point)
        across = unit(np.cross(self.v, outward))
        steps = np.hstack([across, np.cross(outward, across)]) * width / pixels
        return Trajectory(np.hstack([self.source, np.broadcast_to(point, outward.shape), steps]), (pixels, pixels))

    def field_of_view(self, voxel_size: float | None = None, center: ArrayLike = (0, 0, 0)) -> Grid:
        """A grid around `center`, over what the views see. Its voxels default to the pixels there."""
        origin = np.asarray(center, dtype=float)
        pixels, depth = self.project(origin)
        if not (depth > 0).all():
            raise CtsdkError("The origin lies behind a source. Give the grid: `center`, `shape`, `voxel_size`.")
        reach = np.abs(pixels[:, 0] - (np.array(self.detector_shape) - 1) / 2) + np.array(self.detector_shape) / 2
        # Half of each detector, scaled back to the origin: (views, xyz, row or column).
        halves = self.frames[:, :, :2] * (reach * depth)[:, None]
        half = np.abs(halves).max(axis=(0, 2))
        # A short arc never shows its width along every axis, but each ray passes through the part.
        along = np.abs(self.directions(origin)).max(axis=0) * np.linalg.norm(halves, axis=1).max()
        half = np.maximum(half, along)
        voxel_size = voxel_size or float(np.median(self.pixel_size_at(origin).min(axis=1)))
        return Grid.around([origin - half, origin + half], voxel_size)


def _sides(pixel_size: float | tuple[float, float]) -> np.ndarray:
    if np.shape(pixel_size) not in ((), (2,)) or not np.min(pixel_size) > 0:
        raise CtsdkError(f"`pixel_size` is one length or a height and a width, above 0 mm, not {pixel_size}.")
    return np.broadcast_to(pixel_size, 2)


def revolved(rig: ArrayLike, degrees: ArrayLike, detector_shape: tuple[int, int]) -> Trajectory:
    """One view's source, detector, u and v, turned anticlockwise about z by each of `degrees`."""
    vectors = np.asarray(rig, dtype=float)
    flat = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(1j * np.radians(np.ravel(degrees)))[:, None]
    turned = np.stack([flat.real, flat.imag, np.broadcast_to(vectors[:, 2], flat.shape)], axis=2)
    return Trajectory.from_vectors(turned.reshape(-1, 12), detector_shape)


def meeting_point(points: np.ndarray, directions: np.ndarray, default: ArrayLike = (0, 0, 0)) -> np.ndarray:
    """The point nearest to some lines. Along what they leave open, as parallel ones do, it is nearest `default`."""
    along = unit(directions)
    across = np.eye(3) - along[:, :, None] * along[:, None, :]
    return default + np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, points - default), 1e-4)[0]
