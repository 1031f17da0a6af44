"""A part: materials on a grid, in the coordinates of its CAD file."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.physics.materials import Material


@dataclass(frozen=True, eq=False)
class Part:
    """The model of a part: its materials on a grid, in the coordinates of its CAD file.

    `import_part` and `phantom` make one.

    Attributes:
        fractions: (material, z, y, x): how much of each voxel of the sound part each material fills, from 0 to 1.
            In a part made from a CT in HU, above 1 means denser than the material.
        grid: Where the voxels lie.
        materials: One for each of `fractions`.
        defects: Pores, which are kept apart from `fractions`.
        regions: Where to look by default.
        made_by: The command, seed and versions that made it.

    >>> cube = ctsdk.Part(np.ones((1, 5, 5, 5)), ctsdk.Grid((5, 5, 5), 2), (ctsdk.Material.parse("Al"),))
    >>> cube.volumes.tolist()
    [1000.0]
    >>> round(float(cube.attenuation(100).data.max()), 3)
    0.046
    """

    fractions: np.ndarray = field(repr=False)
    grid: Grid
    materials: tuple[Material, ...]
    defects: tuple[Ball, ...] = ()
    regions: tuple[Ball, ...] = ()
    made_by: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.fractions.shape != (needed := (len(self.materials), *self.grid.shape)):
            raise CtsdkError(f"A part's fractions must have the shape {needed}, not {self.fractions.shape}.")

    @property
    def volumes(self) -> np.ndarray:
        """Of each material, in mm³."""
        return self.fractions.sum(axis=(1, 2, 3), dtype=float) * np.prod(self.grid.voxel_size)

    @property
    def may_be_patient(self) -> bool:
        """Whether it was made from what may be a medical CT. Then no output names its file, or those of its scans."""
        return bool(self.made_by.get("options", {}).get("may_be_patient"))

    @property
    def notice(self) -> str:
        """That of the volume it was made from, such as that this is synthetic. Its scans and their volumes keep it."""
        return self.made_by.get("options", {}).get("notice", "")

    @cached_property
    def outline(self) -> np.ndarray:
        """(n, 3) points: the corners of the convex hull of the voxel centres that hold material."""
        from scipy.spatial import ConvexHull

        filled = self.fractions.max(axis=0) > 0.01 * self.fractions.max()
        z, y = np.nonzero(filled.any(axis=2))
        if not len(z):
            raise CtsdkError("The part holds no material. Import it with a smaller `voxel_size`.")
        ends = filled.argmax(axis=2)[z, y], filled.shape[2] - 1 - filled[..., ::-1].argmax(axis=2)[z, y]
        points = self.grid.point(np.concatenate([np.column_stack([z, y, x]) for x in ends]))
        solid = np.linalg.matrix_rank(points - points[0]) == 3
        return points[ConvexHull(points).vertices] if solid else points

    @property
    def enclosure(self) -> Ball:
        """A ball about the centre of the bounding box that holds the whole part."""
        reach = np.linalg.norm(self.outline - self.grid.center, axis=1).max()
        return Ball(*self.grid.center, float(reach + max(self.grid.voxel_size)))

    def contents(self, ball: Ball, flag: str = "`roi`") -> np.ndarray:
        """The mm³ of each material inside `ball`. A ball that holds none is refused."""
        window, covered = ball.coverage(self.grid)
        amounts = np.array([np.sum(fraction[window] * covered, dtype=float) for fraction in self.fractions])
        if not amounts.sum() > 0:
            box = zip("xyz", self.outline.min(axis=0), self.outline.max(axis=0), strict=True)
            spans = ", ".join(f"{axis} {low:.4g} to {high:.4g}" for axis, low, high in box)
            raise CtsdkError(f"{flag} {ball} lies outside the part's material. The part spans {spans} mm.")
        return amounts * np.prod(self.grid.voxel_size)

    def coarsened(self, voxel_size: float) -> Part:
        """On voxels of at least this size. Each material keeps its volume."""
        if voxel_size <= min(self.grid.voxel_size):
            return self
        sizes = np.maximum(self.grid.voxel_size, voxel_size)
        grid = Grid(np.ceil(self.grid.extent[::-1] / sizes - 1e-6), sizes, self.grid.center)
        fractions = np.stack([Volume(fraction, self.grid).resampled(grid).data for fraction in self.fractions])
        return replace(self, fractions=fractions, grid=grid)

    def sound(self) -> Part:
        """The part without its defects."""
        return replace(self, defects=()) if self.defects else self

    def flawed(self) -> np.ndarray:
        """`fractions` with the defects cut out."""
        fractions = self.fractions.copy() if self.defects else self.fractions
        for defect in dict.fromkeys(self.defects):
            window, covered = defect.coverage(self.grid)
            fractions[:, *window] *= 1 - covered
        return fractions

    def attenuation(self, energy: float = 100.0) -> Volume:
        """The part with its defects, in 1/mm at `energy` keV."""
        values = np.array([material.attenuation(energy) for material in self.materials], np.float32)
        data = np.einsum("m,m...->...", values, self.flawed())
        return Volume(data, self.grid, notice=self.notice, metadata={"effective_energy": energy}, made_by=self.made_by)

    def summary(self) -> dict[str, Any]:
        """The grid, materials, volume, defects and regions, as JSON."""
        return {
            "kind": "part",
            **self.grid.describe(),
            "materials": [str(material) for material in self.materials],
            "volume_mm3": float(self.volumes.sum()),
            "defects": [list(ball) for ball in self.defects],
            "regions": [list(ball) for ball in self.regions],
        }
