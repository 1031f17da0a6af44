"""The size and shape of a connected set of voxels. All is in voxels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.special import gammainc

from ctsdk._base.compiling import jit
from ctsdk.geometry.sphere import fibonacci_sphere

AROUND = np.ones((3, 3, 3), bool)
DIRECTIONS = fibonacci_sphere(400)[:200].astype(np.float32)
ROOM = 3  # around a shape, in its window


@jit(nogil=True, error_model="numpy")
def _bound(mask: np.ndarray, amounts: np.ndarray, spacing: tuple, rim: np.ndarray) -> float:
    """Marks the `rim`, and gives the area: the sum over its open faces of each one's area times its cosine."""
    (nz, ny, nx), area, steps = mask.shape, 0.0, 0.0
    for z, y, x in np.ndindex(mask.shape):
        for face in range(6 if mask[z, y, x] else 0):
            axis, side = face // 2, face % 2 * 2 - 1
            a, b, c = z + side * (axis == 0), y + side * (axis == 1), x + side * (axis == 2)
            if not (0 <= a < nz and 0 <= b < ny and 0 <= c < nx):
                a, b, c = z, y, x
            elif mask[a, b, c]:
                continue
            dz = dy = dx = 0.0
            for i, j, k in (z, y, x), (a, b, c):
                dz += (amounts[min(i + 1, nz - 1), j, k] - amounts[max(i - 1, 0), j, k]) / spacing[0]
                dy += (amounts[i, min(j + 1, ny - 1), k] - amounts[i, max(j - 1, 0), k]) / spacing[1]
                dx += (amounts[i, j, min(k + 1, nx - 1)] - amounts[i, j, max(k - 1, 0)]) / spacing[2]
            slope = math.sqrt(dz * dz + dy * dy + dx * dx)
            area += (abs((dz, dy, dx)[axis]) / slope if slope else 1) / spacing[axis]
            rim[z, y, x], steps = True, steps + 1 / spacing[axis]
    return max(area, steps / math.sqrt(3))  # no surface is less than that of its staircase


@dataclass(frozen=True, eq=False)
class Shape:
    """A connected set of voxels, such as a pore in a volume or in its difference from a model. All is in voxels.

    Attributes:
        window: The slices of a volume that hold it.
        mask: The shape within `window`.
        amounts: How much of each voxel there is changed.
        spacing: The sides of a voxel as (z, y, x), scaled so that their product is 1.

    >>> rod = np.zeros((9, 9, 20))
    >>> rod[4, 4, 5:15] = 1
    >>> (shape,) = ctsdk.Shape.connected(rod > 0.5, rod)
    >>> shape.mass, round(shape.length), shape.is_round(blur=0.5)
    (10.0, 9, False)
    """

    window: tuple[slice, ...]
    mask: np.ndarray
    amounts: np.ndarray
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def connected(cls, mask: np.ndarray, amounts: np.ndarray, gap: bool = False) -> Iterator[Shape]:
        """The connected parts of `mask`. With `gap`, those that are up to two voxels apart are one."""
        labels, _ = ndimage.label(ndimage.binary_dilation(mask) if gap else mask, AROUND)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            window = tuple(slice(max(part.start - ROOM, 0), part.stop + ROOM) for part in box)
            yield cls(window, (labels[window] == label) & mask[window], amounts[window])

    @cached_property
    def voxels(self) -> np.ndarray:
        """(n, 3) indices into the volume."""
        return np.argwhere(self.mask) + np.array([part.start for part in self.window])

    @cached_property
    def near(self) -> np.ndarray:
        """`mask`, with the rim into which it is blurred."""
        return ndimage.binary_dilation(self.mask, AROUND)

    @cached_property
    def mass(self) -> float:
        return float(self.amounts[self.near].clip(0).sum())

    @cached_property
    def peak(self) -> float:
        """The 90th percentile of its amounts. NumPy's function would take a tenth of a porous volume's time."""
        ordered = np.sort(self.amounts[self.mask])
        return float(np.interp(0.9 * (len(ordered) - 1), np.arange(len(ordered)), ordered))

    @cached_property
    def center(self) -> np.ndarray:
        weights = np.maximum(self.amounts[self.mask], 1e-9, dtype=float)
        return weights @ self.voxels / weights.sum()

    @cached_property
    def _boundary(self) -> tuple[np.ndarray, float]:
        rim = np.zeros(self.mask.shape, bool)
        area = _bound(np.ascontiguousarray(self.mask), np.ascontiguousarray(self.amounts, "f4"), self.spacing, rim)
        return np.argwhere(rim), area

    @property
    def rim(self) -> np.ndarray:
        """The (n, 3) indices of its outermost voxels."""
        return self._boundary[0] + [part.start for part in self.window]

    @cached_property
    def length(self) -> float:
        """The longest extent."""
        return float(np.ptp((self._boundary[0] * self.spacing).astype(np.float32) @ DIRECTIONS.T, axis=0).max()) + 0.5

    def sharp_length(self, blur: float) -> float:
        """`length`, less what `blur` adds to that of a faint shape."""
        return math.sqrt(max(self.length**2 - (2.35 * blur) ** 2 * (self.peak < 0.5), 0))

    def sphericity(self, blur: float) -> float:
        """The area of a ball of its volume, over its own area. Blur thickens a sheet, so there its mass counts."""
        count = float(np.count_nonzero(self.mask))
        size = count if self.length < 2 * self.across(count) or not self.is_sheet(blur) else min(self.mass, count)
        return min(math.pi * _across(size, 3) ** 2 / max(self._boundary[1], 1), 1.0)

    @cached_property
    def insides(self) -> np.ndarray:
        """For each voxel of the window, how far it is to one outside the shape."""
        return (
            ndimage.distance_transform_edt(self.mask, self.spacing) if not self.mask.all() else np.ones(self.mask.shape)
        )

    @property
    def thickness(self) -> float:
        """The diameter of the largest ball in it."""
        return 2 * float(self.insides.max()) - 0.5

    @cached_property
    def normal(self) -> np.ndarray:
        """The direction in which it is thinnest."""
        offsets = self.voxels - self.center
        return np.linalg.eigh(offsets.T @ offsets + np.diag([1e12 * (self.axes == 2), 0, 0]))[1][:, 0]

    def is_sheet(self, blur: float) -> bool:
        """A ball or a tube has less than length x thickness² of volume, and a disc more by its width over that."""
        thickness = max(self.thickness, 2.35 * blur, 2)  # which few voxels understate
        if self.axes == 2:  # a slice shows it as a line
            return self.length > 4 * thickness and self.peak < 0.7
        return self.length > 2.5 * thickness and bool(self.mask.sum() > 1.25 * self.length * thickness**2)

    def is_round(self, blur: float) -> bool:
        """Whether it is little longer than the blurred ball of its size."""
        return self.length < 1.35 * math.hypot(self.across(min(self.mass, self.mask.sum())), 2.7 * blur)

    def fullness(self, blur: float) -> float:
        """Its peak over that which a ball of its mass would have under that `blur`."""
        return self.peak / float(gammainc(self.axes / 2, (self.diameter / blur) ** 2 / 8))

    @property
    def axes(self) -> int:
        return 2 if self.mask.shape[0] == 1 else 3

    def across(self, size: float) -> float:
        """The diameter of a ball of this volume, or in one slice of a disc of this area."""
        return _across(size, self.axes)

    @property
    def diameter(self) -> float:
        return self.across(self.mass)

    def is_sparse(self, blur: float) -> bool:
        """Whether it is much fainter than a solid tube of its length and mass would be under that `blur`."""
        section = self.mass / self.length
        spread = math.sqrt(2 * math.pi) * blur if self.axes == 2 else 2 * math.pi * blur**2
        return self.peak < 0.4 * (1 - math.exp(-section / spread))


def _across(size: float, axes: int) -> float:
    return float((6 / math.pi * size) ** (1 / 3) if axes == 3 else (4 / math.pi * size) ** 0.5)
