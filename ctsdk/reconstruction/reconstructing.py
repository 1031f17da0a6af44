"""From a scan to a volume: `reconstruct`."""

from dataclasses import replace
from typing import Any

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, suffix
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import balls
from ctsdk.interfaces.backend import choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.interfaces.registry import Settings, check_settings, create_plugin
from ctsdk.io.files import claim_output, loaded, saved
from ctsdk.io.guard import guarded
from ctsdk.io.provenance import provenance
from ctsdk.physics.materials import Materials
from ctsdk.physics.scanner import Scanner
from ctsdk.reconstruction.derived import some_views
from ctsdk.reconstruction.grids import requested_grid, scanned_box
from ctsdk.reconstruction.hardening import correct_hardening
from ctsdk.reconstruction.hounsfield import in_hounsfield_units, voxels_in
from ctsdk.reconstruction.job import Job
from ctsdk.reconstruction.slabs import in_one_piece, reconstruct_by_slabs
from ctsdk.reconstruction.surroundings import with_surroundings, without_surroundings


@guarded()
def reconstruct(
    scan: Scan | PathLike,
    method: str | Reconstructor = "art",
    *,
    prior: Any = None,
    plan: Plan | PathLike | None = None,
    iterations: int | None = None,
    voxel_size: float | None = None,
    shape: Any = None,
    center: Any = None,
    material: Materials = None,
    units: str | None = None,
    scanner: Scanner | PathLike | None = None,
    correct: bool = True,
    hardening: str | None = None,
    hu: bool = False,
    water: Any = None,
    projector: str | Projector | None = None,
    device: str | None = None,
    options: Settings = None,
    scheduler: str | None = None,
    output: PathLike | None = None,
    force: bool = False,
) -> Volume:
    """Reconstruct a scan: solve A x = p for the attenuation x, given the line integrals p.

    The grid is that of the scanned part, or else what the views see around the origin.

    Args:
        scan: The scan, or its file.
        method: "art", "sirt", "cgls", "tv", "mbir", "fdk", another reconstructor's name, or the object.
        prior: A part, meshes, or a good part's volume. It is registered to the scan, and only the difference from it is
            reconstructed. The `registration` that `examine` made of this scan saves fitting it again.
        plan: A plan that was selected from this scan. Only its views are used.
        iterations: The passes over all views, for a method that iterates.
        voxel_size: Changes the grid's voxel size, in mm.
        shape: Changes the grid's number of voxels, as (z, y, x).
        center: Changes the grid's centre, as (x, y, z) in mm.
        material: That of each mesh of `prior`. Without one, the material to correct beam hardening for.
        units: The unit of a mesh of `prior` that declares none.
        scanner: A scanner or its TOML file, whose spectrum and dose replace the scan's.
        correct: Without `prior`, whether to correct beam hardening if the spectrum and a single material are known.
        hardening: "auto" finds the correction of beam hardening from the scan alone, for a part of one material, or
            of a light one with metal in it.
        hu: Give Hounsfield units. With a known spectrum, hardening is corrected for water, which also sets the scale.
        water: With `hu`, a region of water or soft tissue whose mean becomes 0 HU: a `Ball`, or x, y, z and radius in
            mm. It is needed if the spectrum is unknown.
        projector: A projector's name, or the object. Default: the fastest that works.
        device: "cpu", "cuda" or "mps". Default: the fastest that works.
        options: Options of the plugins, keyed "PLUGIN.KEY".
        scheduler: The address of a Dask scheduler, whose workers then make the slabs of "fdk".
        output: A file to save the result to. Without one, nothing is written. A large volume by "fdk" goes into a
            .zarr store slab by slab, and the result's values stay there until they are indexed.
        force: Whether to replace an output that exists.

    Returns:
        The attenuation in 1/mm or HU, in the part's coordinates. Its `metadata` has the `misfit`, |A x - p| / |p|
        over 12 views. If the volume contradicts its scan by more than noise explains, there is a warning.

    >>> views = ctsdk.testing.free_poses(20, distance=100, pixel=1.3, shape=(24, 24))
    >>> blob, grid = ctsdk.testing.Blob(2.5, (0, 0, 0)), ctsdk.Grid((16, 16, 16))
    >>> volume = ctsdk.reconstruct(ctsdk.Scan(0.05 * blob.projections(views), views, grid=grid), "sirt")
    >>> ctsdk.testing.error(volume.data, 0.05 * blob.volume(grid)) < 0.1
    True
    """
    claim_output(output, "volume", force)
    data, materials = _chosen(scan, plan, scanner), listed(material)
    if hardening is not None and str(hardening).lower() != "auto":
        raise CtsdkError(f"`hardening` can only be auto, not '{hardening}'. To name the material, use `material`.")
    if hardening and (prior is not None or materials or not correct):
        raise CtsdkError("`hardening='auto'` works from the scan alone. Leave out `prior`, `material` and `correct`.")
    regions = balls(water, "`water`")
    if regions and not hu:
        raise CtsdkError("`water` sets the scale of Hounsfield units. Add `hu`.")
    if hu and not regions and (data.scanner is None or hardening or not correct or prior is not None):
        raise CtsdkError(
            "`hu` needs water's attenuation. Give a region of water as `water` X,Y,Z,RADIUS. Or give the spectrum as "
            "`scanner`, without `hardening`, `prior` or turning `correct` off."
        )
    if prior is None:
        if units:
            raise CtsdkError("`units` is the unit of a mesh given as `prior`, and there is none.")
        if len(materials) > 1 or (materials and not correct):
            raise CtsdkError("Without `prior`, `material` names the one material to correct beam hardening for.")
        if data.metadata.get("goal") == "inspect":
            warn(
                "This scan was planned for inspection, so its image will have streaks. Give the part's model as "
                "`prior`, or plan the scan with `goal='image'`."
            )
        whole = scanned_box(data)
    else:
        from ctsdk.reconstruction.modelled import load_prior, modelled_box, registered, with_model

        model = load_prior(prior, material, units)
        whole = modelled_box(data, model)
    grid = requested_grid(whole, voxel_size, shape, center)
    storable = output is not None and suffix(output) == ".zarr" and prior is None and not hu
    if not storable:
        grid.require_memory(4, "The reconstruction")  # before the slow imports; the method's own need follows
    in_water = np.any([voxels_in(region, grid) for region in regions], axis=0) if regions else None

    plugin, backend = create_plugin("reconstructor", method, options), choose_backend(projector, device, options)
    plugin = plugin if iterations is None else plugin.changed(iterations=iterations)
    check_settings(options, plugin, backend.plugin)
    if scheduler and not (storable and plugin.by_slabs):
        raise CtsdkError(
            "`scheduler` shares out the slabs of `method='fdk'`. It needs a .zarr `output`, and no `prior` or `hu`."
        )
    in_slabs = storable and plugin.by_slabs and (scheduler or not in_one_piece(grid))
    if not in_slabs:
        grid.require_memory(4 * (plugin.volumes + 1), "The reconstruction")
    if hardening:
        from ctsdk.reconstruction.flatness import flattened

        data = flattened(data, whole, backend)
    elif correct and prior is None:
        data = correct_hardening(data, *(materials or (["water"] if hu and data.scanner else [])))
    made_by = provenance(
        "reconstruct", scan=scan, prior=listed(prior) or None, plan=plan, material=list(map(str, materials)) or None,
        units=units, scanner=scanner, hardening=hardening, hu=hu or None, water=list(map(list, regions)) or None,
        method=plugin.name, projector=backend.plugin.name, **plugin.options.model_dump(mode="json"),
    )  # fmt: skip
    if in_slabs and output:
        return reconstruct_by_slabs(Job(data, grid), whole, plugin, backend, made_by, output, force, scheduler)
    surrounded = plugin.needs_surroundings(data)
    if prior is not None:
        job = with_model(registered(data, model, prior, backend), grid, whole if surrounded else grid)
    else:
        job = (with_surroundings if surrounded else without_surroundings)(data, grid, whole, plugin, backend)
    values, metadata = job.run(plugin, backend, check=True)
    volume = Volume(values, grid, notice=data.metadata.get("notice", ""), metadata=metadata, made_by=made_by)
    return saved(in_hounsfield_units(volume, in_water) if hu else volume, output, force)


def _chosen(scan: Scan | PathLike, plan: Plan | PathLike | None, scanner: Scanner | PathLike | None) -> Scan:
    """The views of `scan` that are in `plan`, with the beam and the dose of `scanner`."""
    data: Scan = loaded(scan, "scan")
    if scanner is not None:
        data = replace(data, scanner=Scanner.load(scanner).tabulated())
    if plan is None:
        return data
    from scipy.spatial import KDTree

    wanted = loaded(plan, "plan").views
    distances, indices = KDTree(data.views.vectors).query(wanted.vectors)
    if missing := np.count_nonzero(distances > 0.01):
        raise CtsdkError(f"{missing} of the `plan`'s {len(wanted)} views are not in the scan. Select them from it.")
    return some_views(data, indices)
