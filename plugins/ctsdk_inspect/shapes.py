"""The size and shape of a connected set of voxels. All is in voxels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.special import gammainc

import ctsdk

AROUND = np.ones((3, 3, 3), bool)
DIRECTIONS = ctsdk.fibonacci_sphere(400)[:200]
ROOM = 3  # around a shape, in its window


@dataclass(frozen=True, eq=False)
class Shape:
    """`mask` is the shape within `window` of a volume, and `amounts` how much of each voxel there is changed."""

    window: tuple[slice, ...]
    mask: np.ndarray
    amounts: np.ndarray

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
        return float(np.quantile(self.amounts[self.mask], 0.9))

    @cached_property
    def center(self) -> np.ndarray:
        return np.average(self.voxels, axis=0, weights=self.amounts[self.mask].clip(1e-9))

    @cached_property
    def length(self) -> float:
        """The longest extent."""
        rim = np.argwhere(self.mask & ~ndimage.binary_erosion(self.mask)).astype(np.float32)
        return float(np.ptp(rim @ DIRECTIONS.T.astype(np.float32), axis=0).max()) + 0.5

    @cached_property
    def insides(self) -> np.ndarray:
        """For each voxel of the window, how far it is to one outside the shape."""
        return ndimage.distance_transform_edt(self.mask) if not self.mask.all() else np.ones(self.mask.shape)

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
        return self.length < 1.35 * math.hypot(across(min(self.mass, self.mask.sum()), self.axes), 2.7 * blur)

    def fullness(self, blur: float) -> float:
        """Its peak over that which a ball of its mass would have under that `blur`."""
        return self.peak / float(gammainc(self.axes / 2, (self.diameter / blur) ** 2 / 8))

    @property
    def axes(self) -> int:
        return 2 if self.mask.shape[0] == 1 else 3

    @property
    def diameter(self) -> float:
        return across(self.mass, self.axes)

    def is_sparse(self, blur: float) -> bool:
        """Whether it is much fainter than a solid tube of its length and mass would be under that `blur`."""
        section = self.mass / self.length
        spread = math.sqrt(2 * math.pi) * blur if self.axes == 2 else 2 * math.pi * blur**2
        return self.peak < 0.4 * (1 - math.exp(-section / spread))


def across(size: float, axes: int) -> float:
    """The diameter of a ball of this volume, or of a disc of this area."""
    return float((6 / math.pi * size) ** (1 / 3) if axes == 3 else (4 / math.pi * size) ** 0.5)


def shapes(mask: np.ndarray, amounts: np.ndarray, gap: bool = False) -> Iterator[Shape]:
    """The connected parts of `mask`. With `gap`, those that are up to two voxels apart are one."""
    labels, _ = ndimage.label(ndimage.binary_dilation(mask) if gap else mask, AROUND)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        window = tuple(slice(max(part.start - ROOM, 0), part.stop + ROOM) for part in box)
        yield Shape(window, (labels[window] == label) & mask[window], amounts[window])


def cores(amounts: np.ndarray, least: float, share: float, reach: int) -> np.ndarray:
    """Where `amounts` are above `least`, and above a `share` of the most within `reach`: things without their blur."""
    return amounts > np.maximum(least, share * ndimage.maximum_filter(amounts, 2 * reach + 1))
