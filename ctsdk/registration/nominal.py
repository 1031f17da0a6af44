"""The surface that a volume's is compared with: that of the CAD model, blurred like the volume, or of a good part."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError
from ctsdk._base.filters import convolved, gaussian
from ctsdk._base.paths import is_path, suffix
from ctsdk.data.part import Part
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.io.files import load
from ctsdk.parts.assembly import from_meshes
from ctsdk.parts.making import MESHES
from ctsdk.physics.materials import Material
from ctsdk.surfaces.field import Field
from ctsdk.surfaces.points import SurfacePoints
from ctsdk.surfaces.segmentation import segment

MOST_VOXELS = 2**25  # into which meshes are turned


@dataclass(frozen=True, eq=False)
class Nominal:
    """`field` is 1 in the part as it should be."""

    field: Field
    surface: SurfacePoints

    @classmethod
    def of(cls, field: Field) -> Nominal:
        if not len(surface := SurfacePoints.of(field)):
            raise CtsdkError("The `object` is thinner than the volume's blur everywhere. Check `units`.")
        return cls(field, surface)


class Drawing:
    """What `object` names, for any number of volumes. Only its shape counts."""

    def __init__(self, source: Any, units: str | None) -> None:
        sources, self._units = listed(source), units
        self._meshes = [Path(each) for each in sources if is_path(each) and suffix(each) in MESHES]
        self._source: Any = None
        self.regions: tuple[Ball, ...] = ()
        self.may_be_patient = False
        if sources and len(self._meshes) == len(sources):
            from ctsdk.io.formats.meshes import read_mesh

            corners = np.vstack([read_mesh(path, units).bounds for path in self._meshes])
            self._finest = float(np.ptp(corners, axis=0).prod() / MOST_VOXELS) ** (1 / 3)
            return
        if units is not None:
            raise CtsdkError("`units` is for an `object` that is a mesh. Leave it out.")
        given = load(sources[0], lazy=True) if len(sources) == 1 and is_path(sources[0]) else (sources or [None])[0]
        if len(sources) != 1 or not isinstance(given, Part | Volume):
            raise CtsdkError("`object` needs meshes, one part, or one volume of a good part.")
        if isinstance(given, Part):
            self._source, self.regions, self.may_be_patient = given, given.regions, given.may_be_patient
        else:
            self._source, self.may_be_patient = Nominal.of(segment(given).field), given.unit != "1/mm"

    def nominal(self, voxel: float, blur: float) -> Nominal:
        """As a volume with that `blur`, in mm, would show it. So rounded edges are no deviation."""
        if isinstance(self._source, Nominal):
            return self._source
        voxel = max(voxel, self._finest) if self._meshes else voxel
        if self._meshes and (self._source is None or self._source.grid.voxel_size[0] != voxel):
            self._source = from_meshes(self._meshes, [Material.parse("Al")] * len(self._meshes), self._units, voxel)
        part, sizes = self._source, np.array(self._source.grid.voxel_size)
        # Its voxels are means over their width, which is a blur too.
        widths = np.sqrt(((blur / sizes) ** 2 - 1 / 12).clip(0))
        room = math.ceil(3 * widths.max()) + 2
        grid = Grid(np.add(part.grid.shape, 2 * room), sizes, part.grid.center)
        grid.require_memory(24, "The model")
        shares = convolved(np.pad(part.fractions.sum(axis=0).clip(0, 1), room), [gaussian(each) for each in widths])
        return Nominal.of(Field.of(shares, grid))
