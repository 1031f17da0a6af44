"""From a scan to a volume: `reconstruct`."""

from typing import Any

import numpy as np

from ctsdk.backend import choose_backend
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.errors import CtsdkError
from ctsdk.formats.files import check_format, loaded, saved
from ctsdk.geometry.ball import numbers
from ctsdk.geometry.grid import Grid
from ctsdk.registry import Settings, check_settings, create_plugin
from ctsdk.storage.outputs import PathLike
from ctsdk.storage.provenance import provenance


def reconstruct(
    scan: Scan | PathLike,
    method: str = "art",
    *,
    plan: Plan | PathLike | None = None,
    iterations: int | None = None,
    voxel_size: float | None = None,
    shape: Any = None,
    center: Any = None,
    projector: str | None = None,
    device: str | None = None,
    options: Settings = None,
    output: PathLike | None = None,
    force: bool = False,
) -> Volume:
    """Attenuation in 1/mm, in the part's coordinates.

    The grid is that of the scanned part, or else what the views see around the origin.
    `shape` (z, y, x), `voxel_size` and `center` (x, y, z) change it.
    With a `plan` that was selected from this scan, only its views are used.
    """
    check_format(output, "volume", force, [scan, plan])
    data: Scan = loaded(scan, "scan")
    if plan is not None:
        data = data[_indices_in(data, loaded(plan, "plan"))]
    views = data.part_views
    whole = data.grid or views.field_of_view()
    grid = _requested(whole, voxel_size, shape, center)
    working, window = _extended(grid, whole)
    working.require_memory(4, "The reconstruction")  # before the slow imports; the method's own need follows

    options = {**(options or {}), **({} if iterations is None else {f"{method.lower()}.iterations": iterations})}
    plugin, backend = (create_plugin("reconstructor", method, options), choose_backend(projector, device, options))
    check_settings(options, plugin, backend.plugin)
    working.require_memory(4 * plugin.volumes + 4, "The reconstruction")
    values = plugin.reconstruct(data, backend(working, views)).detach().cpu().numpy()
    if values.shape != working.shape or not np.isfinite([values.min(), values.max()]).all():
        raise CtsdkError(
            f"The reconstructor '{plugin.name}' is faulty: its volume is not finite, or not {working.shape}."
        )
    made_by = provenance(
        "reconstruct",
        scan=scan,
        plan=plan,
        method=plugin.name,
        projector=backend.plugin.name,
        **plugin.options.model_dump(mode="json"),
    )
    metadata = {"effective_energy": data.effective_energy} if data.effective_energy else {}
    return saved(Volume(np.ascontiguousarray(values[window]), grid, metadata=metadata, made_by=made_by), output, force)


def _indices_in(scan: Scan, plan: Plan) -> np.ndarray:
    from scipy.spatial import KDTree

    distances, indices = KDTree(scan.views.vectors).query(plan.views.vectors)
    if missing := np.count_nonzero(distances > 0.01):
        raise CtsdkError(f"{missing} of the --plan's {len(plan)} views are not in the scan. Select them from it.")
    return indices


def _requested(whole: Grid, voxel_size: float | None, shape: Any, center: Any) -> Grid:
    middle = whole.center if center is None else numbers(center, "X,Y,Z", "--center")
    if shape is None:
        return (
            Grid(whole.shape, whole.voxel_size, middle)
            if voxel_size is None
            else Grid(Grid.around(whole.bounds, voxel_size).shape, voxel_size, middle)
        )
    counts = Grid(numbers(shape, "Z,Y,X", "--shape")).shape
    if voxel_size is None and center is None:
        # A shape alone asks for the whole part at that size.
        thick = [side / count for side, count in zip(whole.extent[::-1], counts, strict=True) if count > 1]
        voxel_size = max(thick, default=max(whole.voxel_size))
    return Grid(counts, whole.voxel_size if voxel_size is None else voxel_size, middle)


def _extended(grid: Grid, whole: Grid) -> tuple[Grid, tuple[slice, ...]]:
    """`grid` grown to cover `whole`, and its window in that.

    Rays cross the whole part, so on a smaller grid what lies outside would be smeared into the result.
    """
    if (grid.bounds[0] >= whole.bounds[1]).any() or (grid.bounds[1] <= whole.bounds[0]).any():
        raise CtsdkError(f"--center puts the grid outside the scanned box, {whole.bounds.round(2).tolist()} mm.")
    gaps = (grid.bounds - whole.bounds) * [[1], [-1]]
    before, after = np.ceil(gaps / grid.spacing - 1e-3).clip(0)[:, ::-1]
    grown = Grid.from_origin(before + grid.shape + after, grid.voxel_size, grid.point(-before))
    return grown, tuple(slice(int(start), int(start) + count) for start, count in zip(before, grid.shape, strict=True))
