"""Making parts: `phantom` and `import_part`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, is_path, suffix
from ctsdk.data.part import Part
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import balls
from ctsdk.io.files import claim_output, extensions, find_format, load, saved
from ctsdk.io.guard import guarded
from ctsdk.io.provenance import provenance
from ctsdk.parts.assembly import from_meshes, from_volume, grid_of
from ctsdk.parts.tissues import from_hounsfield
from ctsdk.physics.materials import Material, Materials

MESHES = (".stl", ".obj", ".ply", ".3mf", ".step", ".stp")
NO_MATERIAL = (
    "Say what the part is made of with `material`, such as Al or steel; only a CT in HU needs none. "
    "Projections need `geometry`."
)

Source = PathLike | Volume | Sequence[PathLike | Volume]


@guarded()
def phantom(
    name: str, variant: int = 0, *, voxel_size: float = 0.4, output: PathLike | None = None, force: bool = False
) -> Part:
    """Make a test part: a gear with one pore, and a region of interest around that.

    Args:
        name: "heart-gear", "round-heart-gear" or "dent-gear".
        variant: Which of six sites has the pore, from 0 to 5.
        voxel_size: In mm.
        output: A file to save the result to. Without one, nothing is written.
        force: Whether to replace an output that exists.

    Returns:
        The part.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> len(gear.defects), len(gear.regions)
    (1, 1)
    """
    from ctsdk.parts.gears import gear

    claim_output(output, "part", force)
    made_by = provenance("phantom", name=name, variant=variant, voxel_size=voxel_size)
    return saved(replace(gear(name, variant, voxel_size), made_by=made_by), output, force)


@guarded()
def import_part(
    source: Source,
    material: Materials = None,
    *,
    metal: str | Material | None = None,
    units: str | None = None,
    voxel_size: float | None = None,
    roi: Any = None,
    defect: Any = None,
    output: PathLike | None = None,
    force: bool = False,
) -> Part:
    """Make a part from a mesh, from several meshes with a material each, or from a volume.

    A CT in HU needs no material. It becomes soft tissue, bone and metal, in the mixtures that give its values.

    Args:
        source: STL, OBJ, PLY, 3MF or STEP files; or one volume or its file.
        material: One for all, or one for each mesh, such as "Al" or "steel". A volume's bright voxels become it.
        metal: What is above 2,500 HU in a CT without `material`. Default: titanium.
        units: The unit of a mesh that declares none, such as "mm" or "in".
        voxel_size: In mm: that of the voxels into which meshes are turned, or that of a volume whose file gives none.
        roi: The default regions of interest, each a `Ball` or x, y, z and radius in mm.
        defect: Known pores, in the same forms.
        output: A file to save the result to. Without one, nothing is written.
        force: Whether to replace an output that exists.

    Returns:
        The part.

    >>> import trimesh
    >>> _ = trimesh.creation.box((20, 10, 10)).export("block.stl")
    >>> block = ctsdk.import_part("block.stl", "Al", units="mm", voxel_size=1, roi=(5, 0, 0, 3))
    >>> round(float(block.volumes[0]))
    2000
    """
    sources = listed(source)
    claim_output(output, "part", force)
    regions, defects = balls(roi, "`roi`"), balls(defect, "`defect`")
    materials = [Material.parse(item) for item in listed(material)]
    if metal is not None and materials:
        raise CtsdkError("`metal` is for a CT in HU, which needs no `material`. Give one of the two.")
    if not sources or len(materials) not in (0, 1, len(sources)):
        raise CtsdkError(f"Give `material` once, or once for each of the {len(sources)} files.")
    patient, notice = None, ""
    paths = [Path(item) for item in sources if not isinstance(item, Volume)]
    if len(paths) == len(sources) and all(suffix(path) in MESHES for path in paths):
        if not materials:
            raise CtsdkError(NO_MATERIAL)
        part = from_meshes(paths, materials * (len(paths) // len(materials)), units, voxel_size)
    elif len(sources) == 1 and (
        not paths or suffix(paths[0]) == ".zarr" or paths[0].is_dir() or find_format(paths[0], "volume")
    ):
        if units is not None:
            raise CtsdkError("`units` is for meshes. For a volume without a voxel size, give `voxel_size` in mm.")
        volume = _volume(paths[0], bool(materials)) if paths else sources[0]
        patient, notice = volume.unit != "1/mm", volume.notice
        if materials:
            part = from_volume(volume.data, grid_of(volume, voxel_size), materials[0])
        elif volume.in_hounsfield_units:
            part = from_hounsfield(volume.data, grid_of(volume, voxel_size), Material.parse(metal) if metal else None)
        else:
            raise CtsdkError(NO_MATERIAL)
    else:
        raise CtsdkError(
            f"{', '.join(map(str, paths))}: a part is made from meshes ({', '.join(MESHES)}) "
            f"or from one volume ({', '.join(extensions('volume', writing=False))})."
        )
    for flag, group in (("`roi`", regions), ("`defect`", defects)):
        for ball in group:
            part.contents(ball, flag)
    made_by = provenance(
        "import", source=paths, material=list(map(str, materials)), units=units, voxel_size=voxel_size,
        may_be_patient=patient, metal=metal and str(metal), notice=notice or None,
    )  # fmt: skip
    return saved(replace(part, regions=regions, defects=defects, made_by=made_by), output, force)


def _volume(path: Path, has_material: bool) -> Volume:
    try:
        return load(path, "volume")
    except CtsdkError as error:
        if has_material or not path.exists():
            raise
        raise CtsdkError(f"{error} Projections need `geometry`.") from None


def as_part(source: Source | Part, material: Materials, units: str | None, voxel_size: float | None) -> Part:
    """What `object` names: a part, or what `import_part` makes one of."""
    first, *others = listed(source) or [None]
    if not others and is_path(first) and (suffix(first) == ".zarr" or find_format(first, "part")):
        first = load(first)
    if isinstance(first, Part) and not others:
        if listed(material) or units or voxel_size is not None:
            raise CtsdkError(
                "`material`, `units` and `voxel_size` do not change a stored part. Import it again with them."
            )
        return first
    if not isinstance(first, str | os.PathLike | Volume):
        raise CtsdkError(f"`object` needs a part, a mesh or a volume, not a {type(first).__name__.lower()}.")
    return import_part([first, *others], material, units=units, voxel_size=voxel_size)


def as_fixture(source: Part | PathLike | None, material: Materials) -> Part | None:
    """What `fixture` names: a stored part, or a mesh in mm."""
    if source is None:
        if listed(material):
            raise CtsdkError("`fixture_material` needs `fixture`.")
        return None
    is_mesh = not isinstance(source, Part) and suffix(source) in MESHES
    if is_mesh != bool(listed(material)):
        raise CtsdkError("A `fixture` that is a mesh needs `fixture_material`, and a stored part has its own.")
    return as_part(source, material, None, None).sound()
