"""One page to look at a file: `view`."""

from pathlib import Path
from typing import Any

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, is_path, suffix
from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import check_options, kind_of, load
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import staged
from ctsdk.parts.making import MESHES, Source, as_part


@guarded()
def view(
    source: Volume | Scan | Plan | Part | PathLike,
    output: PathLike,
    *,
    object: Part | Source | None = None,
    units: str | None = None,
    options: Settings = None,
    force: bool = False,
) -> Path:
    """Write one HTML page, which needs no server and no network, to look at a volume, scan, plan or part.

    A volume is shown in three planes, a scan view by view, and a plan in 3D. What is large is binned.

    Args:
        source: The object, or its file.
        output: The .html file to write.
        object: The part of a plan, or its meshes.
        units: The unit of such a mesh that declares none.
        options: Options of the file's format, keyed "FORMAT.KEY".
        force: Whether to replace an output that exists.

    Returns:
        The path of `output`.

    >>> ctsdk.view(ctsdk.Volume(np.eye(8)[None], ctsdk.Grid((1, 8, 8))), "volume.html").name
    'volume.html'
    """
    from ctsdk.io.page import write_page
    from ctsdk.viewing.scenes import library

    claim(output, force, (".html", ".htm"))
    check_options(options, [source], None)
    value = load(source, lazy=True, options=options) if is_path(source) else source
    if (kind := kind_of(value)) is None:
        raise CtsdkError(f"A {type(value).__name__} cannot be viewed; a Volume, Scan, Plan or Part can.")
    if (listed(object) or units) and kind != "plan":
        raise CtsdkError(f"`object` and `units` are for the part of a plan, and this is a {kind}. Leave them out.")
    values = {"title": kind.title(), "notice": "", "stack": None, "figures": None} | _page(value, listed(object), units)
    with staged(output, force) as draft:
        write_page(draft, "viewing/view.html", library=library, zip=zip, **values)
    return Path(output)


def _page(value: Any, meshes: list[Any], units: str | None) -> dict[str, Any]:
    from ctsdk.io.slices import ACCENT
    from ctsdk.viewing.plans import plan_page
    from ctsdk.viewing.scenes import RED, scenes, solid, solid_mesh, spheres
    from ctsdk.viewing.stacks import scan_page, volume_page

    if isinstance(value, Plan):
        is_stored = len(meshes) == 1 and (isinstance(meshes[0], Part) or suffix(meshes[0]) not in MESHES)
        return plan_page(value, as_part(meshes, None if is_stored else "Al", units, None) if meshes else None)
    if not isinstance(value, Part):
        return scan_page(value) if isinstance(value, Scan) else volume_page(value)
    marks = ((value.regions, "regions", ACCENT, 0.4), (value.defects, "pores", RED, 1))
    traces = [solid(None, "part", opacity=0.45), *(spheres(*mark) for mark in marks if mark[0])]
    mesh = solid_mesh(value.fractions.sum(axis=0), value.grid)
    return volume_page(value.attenuation()) | {"figures": scenes(mesh, [traces])}
