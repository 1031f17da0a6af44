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
from ctsdk.simulation.fitting import check_resolution, check_views
from ctsdk.simulation.imperfections import Imperfections
from ctsdk.simulation.scene import Fixture, scanned_grid


@guarded()
def simulate(
    object: Part | Source,
    plan: Plan | PathLike,
    *,
    defect: Any = None,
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
    """The scan that `plan` gives of a part, with its stored pores and those in `defect`.

    `scanner`, `part_pose` and `fixture` replace the plan's; its views stay. With `output` the scan streams to disk.
    `shift` to `jitter` are the `Imperfections` of a real scan. As in one, the result holds only the nominal geometry.
    With `scheduler`, the address of a Dask scheduler, its workers compute the views.
    """
    claim_output(output, "scan", force)
    flaws = Imperfections.parse(shift, turn, scale, wall, waviness, jitter)
    backend = choose_backend(projector, device, options)
    check_settings(options, backend.plugin)
    added, planned = balls(defect, "`defect`"), loaded(plan, "plan")
    views, rig = _rig(planned, scanner)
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
    real_part, to_part = flaws.made(part, seed), np.linalg.inv(pose @ flaws.mounting(part))
    real_views = flaws.jittered(views, seed).transformed(to_part)
    simulation = Simulation(
        real_part, real_views, rig, backend, seed if noise else None, holder and Fixture(holder, to_part)
    )
    made_by = provenance(
        "simulate", seed, object=listed(object), plan=plan, defect=[list(ball) for ball in part.defects], noise=noise,
        projector=backend.plugin.name, options=options, material=listed(material) or None, units=units,
        fixture=fixture, **flaws.given(),
    )  # fmt: skip
    grid = scanned_grid(part, holder and Fixture(holder, np.linalg.inv(pose)))
    materials = tuple(dict.fromkeys(part.materials + (holder.materials if holder else ())))
    scan = Scan(simulation, views, rig, pose, grid, regions, simulation.effective_energy(), made_by, materials)
    with views_from(simulation, scheduler) as source:
        if output is not None:
            return load(save(replace(scan, projections=source), output, force))
        require_memory(4 * math.prod(views.shape), "The scan", "Give output=, so that it streams to disk.")
        projections = np.empty(views.shape, np.float32)
        copy_views(source, projections, "Simulating")
    return replace(scan, projections=projections)


def _rig(plan: Plan, scanner: Scanner | PathLike | None) -> tuple[Trajectory, Scanner]:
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
