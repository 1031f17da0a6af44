"""Values on a grid."""

from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.stack import SLAB, slabs, without_torch
from ctsdk.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid, such as a reconstruction.

    Attributes:
        data: The (z, y, x) values.
        grid: Where the voxels lie.
        unit: "1/mm" for attenuation, "HU", or None when a file does not say.
        placed: False when the file gave no voxel size, so that `grid` only counts voxels.
        notice: A sentence that every export carries, such as that the volume is synthetic.
        metadata: Any JSON.
        made_by: The command, seed and versions that made it.

    >>> volume = ctsdk.Volume(np.ones((4, 4, 4)), ctsdk.Grid((4, 4, 4), voxel_size=0.5))
    >>> volume.resampled(ctsdk.Grid((1, 1, 1), voxel_size=4)).data.tolist()
    [[[0.125]]]
    """

    data: np.ndarray = field(repr=False)
    grid: Grid
    unit: str | None = "1/mm"
    placed: bool = True
    notice: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    made_by: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", without_torch(self.data))
        if tuple(self.data.shape) != self.grid.shape:
            raise CtsdkError(f"The volume has shape {self.data.shape}, but its grid has {self.grid.shape}.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(np.asarray(self.data), dtype=dtype, copy=copy)

    @property
    def in_hounsfield_units(self) -> bool:
        """Whether its unit is HU or, if its file gives none, a hundredth of it or more is air at about -1000."""
        if self.unit is not None:
            return self.unit == "HU"
        some = np.asarray(self.data[:: self.grid.shape[0] // 8 + 1], np.float32)
        # Noise about 0 would have as many values around -500 and +1000.
        air, halfway, mirrored = (float(np.mean(np.abs(some - level) < 150)) for level in (-950, -500, 950))
        return air > max(0.01, halfway, mirrored)

    def description(self) -> dict[str, Any]:
        """What a file must keep beside the values and the grid, as JSON."""
        return {"unit": self.unit, "placed": self.placed, "notice": self.notice, "metadata": self.metadata}

    def resampled(self, grid: Grid) -> Volume:
        """On another grid: averaged where that is coarser, interpolated, and air beyond this one."""
        if grid.matches(self.grid):
            return self
        if (grid.bounds[0] >= self.grid.bounds[1]).any() or (grid.bounds[1] <= self.grid.bounds[0]).any():
            boxes = " and ".join(str(box.bounds.round(2).tolist()) for box in (grid, self.grid))
            raise CtsdkError(f"The volumes do not overlap: they span {boxes} mm.")
        air = -1024 if self.unit == "HU" else 0
        data = np.subtract(self.data, air, dtype=np.float32) if air else np.asarray(self.data, np.float32)
        for axis, (size, count) in enumerate(zip(grid.voxel_size, grid.shape, strict=True)):
            # The mean over a window of one voxel of the coarser grid, which on the finer is linear interpolation.
            width = max(size / self.grid.voxel_size[axis], 1)
            centers = self.grid.index(grid.origin)[axis] + np.arange(count) * size / self.grid.voxel_size[axis]
            overlap = ((width + 1) / 2 - np.abs(centers[:, None] - np.arange(data.shape[axis]))).clip(0, 1) / width
            data = np.moveaxis(np.tensordot(overlap.astype(np.float32), data, (1, axis)), 0, axis)
        return replace(self, data=data + air, grid=grid)

    def summary(self) -> dict[str, Any]:
        """The grid, unit, range of values and metadata, as JSON."""
        notice = {"notice": self.notice} if self.notice else {}
        depth = min(SLAB, 2 ** max(27 - (self.grid.size // self.grid.shape[0]).bit_length(), 0))  # up to half a GiB
        # By starmap, since a loop's variable would hold each slab while the next is read.
        ends = np.array([*starmap(lambda _, slab: (slab.min(), slab.max()), slabs(self.data, "Reading", depth))], float)
        limits = [float(ends.min()), float(ends.max())]
        return {"kind": "volume", **self.grid.describe(), "unit": self.unit, "range": limits, **notice, **self.metadata}
