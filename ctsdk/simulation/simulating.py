"""Scanning a part without a scanner: `simulate`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.cluster import views_from
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.memory import require_memory
from ctsdk._base.paths import PathLike
from ctsdk.data.acquisition import ASSUMED
from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import balls
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.registry import Settings, check_settings
from ctsdk.io.files import claim_output, load, loaded, save
from ctsdk.io.formats.poses import read_part_pose
from ctsdk.io.guard import guarded
from ctsdk.io.provenance import provenance
from ctsdk.io.stores.scans import copy_views
from ctsdk.parts.making import Source, as_fixture, as_part
from ctsdk.physics.materials import Materials
from ctsdk.physics.scanner import Scanner
from ctsdk.simulation.exposure import Simulation
from ctsdk.simulation.features import Features
from ctsdk.simulation.fitting import check_resolution, check_views
from ctsdk.simulation.imperfections import Imperfections
from ctsdk.simulation.scene import Fixture, scanned_grid


@guarded()
def simulate(
    object: Part | Source,
    plan: Plan | PathLike,
    *,
    defect: Any = None,
    crack: Any = None,
    cluster: Any = None,
    missing: Any = None,
    extra: Any = None,
    scanner: Scanner | PathLike | None = None,
    part_pose: Any = None,
    noise: bool = True,
    shift: Any = None,
    turn: Any = None,
    scale: float = 1.0,
    wall: float = 0.0,
    waviness: float = 0.0,
    jitter: float = 0.0,
    fixture: Part | PathLike | None = None,
    fixture_material: Materials = None,
    material: Materials = None,
    units: str | None = None,
    voxel_size: float | None = None,
    projector: str | Projector | None = None,
    device: str | None = None,
    options: Settings = None,
    scheduler: str | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    force: bool = False,
) -> Scan:
    """The scan that `plan` gives of a part, with its stored pores and the defects given here.

    A ray's signal is T = Σ over energies of share x exp(-Σ over materials of μ x path). The scanner adds its blur,
    scatter and noise, and the scan holds -ln of the result. Like a real scan, it knows only the nominal geometry.

    Defects are in mm in the part's coordinates. Each keyword takes one or a list, as numbers or as text. They keep
    their volume also when they are finer than the part's voxels.

    Args:
        object: A part, a mesh, several meshes, or a volume.
        plan: A plan, or its .zarr or .csv file.
        defect: Pores, as X,Y,Z,RADIUS.
        crack: Flat, round gaps, as X,Y,Z,NX,NY,NZ,WIDTH,OPENING: the centre, normal, diameter and thickness.
        cluster: Balls of which small pores take up to 50 percent, as X,Y,Z,RADIUS,PERCENT.
        missing: Material to take away, as X,Y,Z,RADIUS or a mesh file.
        extra: Material to add, in the same forms. It is of the material that it touches.
        scanner: Replaces the plan's tube and detector. The plan's views stay.
        part_pose: Replaces the plan's 4 x 4 matrix from CAD to rig coordinates.
        noise: Whether to add photon and electronic noise.
        shift: X,Y,Z in mm by which the part is misplaced, along the CAD axes.
        turn: A rotation vector in degrees by which it is turned about its centre.
        scale: Its size over the model's.
        wall: The mm by which every surface moves outwards.
        waviness: The mm by which surfaces move in and out, at most.
        jitter: The standard deviation, in mm along each axis, of every view's source and detector.
        fixture: Replaces the plan's: a part or a mesh, in the rig's frame.
        fixture_material: The material of a fixture's mesh.
        material: That of a mesh or a volume; one, or one for each mesh. A CT in HU needs none.
        units: The unit of meshes that declare none.
        voxel_size: The mm at which meshes are sampled.
        projector: Its name. The default is the fastest that works.
        device: "cpu", "cuda" or "mps".
        options: The projector's, by "PLUGIN.KEY".
        scheduler: The address of a Dask scheduler, whose workers compute the views.
        seed: Fixes the noise, the waviness, the jitter and the pores of clusters.
        output: A file to which the scan streams.
        force: Whether to replace `output`.

    Returns:
        The scan: line integrals, with the plan's views and the scanner.

    Examples:
        >>> cube = ctsdk.Part(np.ones((1, 20, 20, 20), "f4"), ctsdk.Grid((20, 20, 20)), (ctsdk.Material("Al", 2.7),))
        >>> rig = ctsdk.Scanner(detector_shape=(40, 40), pixel_size=1.5, spectrum=[(100, 1)])
        >>> plan = ctsdk.Plan(rig.views(np.eye(3)), np.arange(3), rig)
        >>> scan = ctsdk.simulate(cube, plan, crack="0,0,0,1,0,0,12,0.5", noise=False, projector="cpu")
        >>> round(float(scan.projections[0, 20, 20] / cube.materials[0].attenuation(100)), 1)  # mm of aluminium
        19.5
    """
    claim_output(output, "scan", force)
    flaws = Imperfections.parse(shift, turn, scale, wall, waviness, jitter)
    backend = choose_backend(projector, device, options)
    check_settings(options, backend.plugin)
    added, planned = balls(defect, "`defect`"), loaded(plan, "plan")
    features = Features.parse(crack, cluster, missing, extra, units, seed)
    views, rig = views_and_scanner(planned, scanner)
    pose = planned.part_pose if part_pose is None else read_part_pose(part_pose)
    part = as_part(object, material, units, voxel_size)
    for ball in added:
        part.contents(ball, "`defect`")
    part, regions = replace(part, defects=part.defects + added), planned.regions or part.regions
    part_views = views.transformed(np.linalg.inv(pose))
    check_views(part_views, rig, part, pose, regions)
    if smallest := min(part.defects, key=lambda ball: ball.radius, default=None):
        check_resolution(part_views, smallest.center, 2 * smallest.radius)
        if smallest.radius < max(part.grid.voxel_size):
            warn(f"The part's voxels blur the pore {smallest}. Import it with `voxel_size={smallest.radius / 2:.2g}`.")

    holder = as_fixture(fixture, fixture_material) or planned.fixture
    real_part, to_part = flaws.made(part, seed, features), np.linalg.inv(pose @ flaws.mounting(part))
    real_views = flaws.jittered(views, seed).transformed(to_part)
    features.check_seen(part_views)
    simulation = Simulation(
        real_part, real_views, rig, backend, seed if noise else None, holder and Fixture(holder, to_part)
    )
    made_by = provenance(
        "simulate", seed, object=listed(object), plan=plan, defect=[list(ball) for ball in part.defects], noise=noise,
        projector=backend.plugin.name, options=options, material=listed(material) or None, units=units,
        fixture=fixture, **flaws.given(), **features.given(),
    )  # fmt: skip
    grid = features.grown(scanned_grid(part, holder and Fixture(holder, np.linalg.inv(pose))))[0]
    materials = tuple(dict.fromkeys(part.materials + (holder.materials if holder else ())))
    notes = {key: note for key, note in (("goal", planned.goal), ("notice", part.notice)) if note}
    scan = Scan(simulation, views, rig, pose, grid, regions, simulation.effective_energy(), made_by, materials, notes)
    with views_from(simulation, scheduler) as source:
        if output is not None:
            return load(save(replace(scan, projections=source), output, force))
        require_memory(4 * math.prod(views.shape), "The scan", "Give output=, so that it streams to disk.")
        projections = np.empty(views.shape, np.float32)
        copy_views(source, projections, "Simulating")
    return replace(scan, projections=projections)


def views_and_scanner(plan: Plan, scanner: Scanner | PathLike | None) -> tuple[Trajectory, Scanner]:
    """The views and the scanner. The views fix distances and pixels, so a scanner may not contradict them."""
    if scanner is None:
        if plan.scanner is None:
            raise CtsdkError("A .csv plan does not carry its scanner. Give `scanner` FILE.toml, paper or default.")
        return plan.views, plan.scanner
    rig, views = Scanner.load(scanner).tabulated(), plan.views
    pitch = float(np.linalg.norm(views.u, axis=1).mean())
    if rig.pixel_size and not math.isclose(rig.pixel_size, pitch, rel_tol=0.01):
        warn(f"The plan's pixels of {pitch:.4g} mm are used, not the scanner's pixel_size of {rig.pixel_size:g}.")
    keep = ASSUMED not in plan.diagnostics and "detector_shape" not in rig.model_fields_set
    shape = views.detector_shape if keep else rig.detector_shape
    placed = ("source_to_isocenter", "source_to_detector", "isocenter") if plan.scanner else ()
    update = {key: getattr(plan.scanner, key) for key in placed} | {"detector_shape": shape, "pixel_size": pitch}
    return Trajectory(views.vectors, shape), rig.model_copy(update=update)
