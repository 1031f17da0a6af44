"""Values on a grid."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctsdk.errors import CtsdkError
from ctsdk.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """`data` is (z, y, x), in `unit`: attenuation in "1/mm", "HU", or None when a file does not say.

    `placed` is False when the file gave no voxel size, so that `grid` only counts voxels.
    `notice` is a sentence that every export carries, such as that the volume is synthetic.
    `metadata` is any JSON; `made_by` holds the command, seed and versions.
    """

    data: np.ndarray = field(repr=False)
    grid: Grid
    unit: str | None = "1/mm"
    placed: bool = True
    notice: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    made_by: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if tuple(self.data.shape) != self.grid.shape:
            raise CtsdkError(f"The volume has shape {self.data.shape}, but its grid has {self.grid.shape}.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype=dtype, copy=copy)

    def summary(self) -> dict[str, Any]:
        notice = {"notice": self.notice} if self.notice else {}
        limits = [float(self.data.min()), float(self.data.max())]
        return {"kind": "volume", **self.grid.describe(), "unit": self.unit, "range": limits, **notice, **self.metadata}
