"""Planning a scan: `select`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.backend import choose_backend
from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.errors import CtsdkError
from ctsdk.formats.files import check_format, saved
from ctsdk.formats.poses import read_part_pose, read_views
from ctsdk.geometry.ball import balls
from ctsdk.geometry.sphere import fibonacci_sphere
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.fitting import check_resolution, check_views, fitted
from ctsdk.planning.task import Task
from ctsdk.registry import Settings, check_settings, create_plugin
from ctsdk.storage.outputs import PathLike, check_output, staged
from ctsdk.storage.provenance import provenance
from ctsdk.workflows.parts import Materials, Source, as_part, listed

MAX_CANDIDATES = 50_000


def select(
    object: Part | Source,
    k: int,
    *,
    roi: Any = None,
    selector: str = "pulp",
    scanner: Scanner | PathLike | None = None,
    candidates: int | PathLike | Trajectory = 1000,
    defect_size: float = 2.0,
    part_pose: Any = None,
    material: Materials = None,
    units: str | None = None,
    voxel_size: float | None = None,
    projector: str | None = None,
    device: str | None = None,
    options: Settings = None,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
) -> Plan:
    """The `k` views that best show a pore of diameter `defect_size` in the regions `roi` of a part.

    `candidates` is a number of directions spread over the sphere, or the poses that the rig can reach.
    """
    inputs = [*listed(object), scanner, candidates, part_pose]
    check_format(output, "plan", force, inputs)
    check_output(report, force, inputs, (".html", ".htm"))
    plugin, backend = create_plugin("selector", selector, options), choose_backend(projector, device, options)
    check_settings(options, plugin, backend.plugin)
    if not 1e-4 <= defect_size <= 1e3:
        raise CtsdkError(f"--defect-size is a diameter from 0.0001 to 1000 mm, not {defect_size}.")
    regions, pose, rig = balls(roi, "--roi"), read_part_pose(part_pose), Scanner.load(scanner)
    poses = _listed_poses(candidates, rig)
    count = len(poses) if poses else int(str(candidates))
    if not 1 <= count <= MAX_CANDIDATES:
        raise CtsdkError(f"--candidates must give from 1 to {MAX_CANDIDATES:,} views, not {count:,}.")
    if not 1 <= k <= count or k % 1:
        raise CtsdkError(f"-k must be a whole number from 1 to {count}, the number of --candidates, not {k}.")

    part = as_part(object, material, units, voxel_size).sound()
    regions = regions or part.regions
    for region in regions:
        part.contents(region)
    rig = rig.tabulated() if poses else fitted(rig, part, pose)
    views, to_part = poses or rig.views(fibonacci_sphere(count)), np.linalg.inv(pose)
    task = Task(part, regions, defect_size, rig, views.transformed(to_part), backend, movable=poses is None)
    check_views(task.candidates, rig, part, pose, regions)
    check_resolution(task.candidates, task.targets[0].center, defect_size)

    selection = plugin.select(task, int(k), seed)
    selection.check(plugin.name, int(k), count)
    indices = np.asarray(selection.indices, dtype=np.int64)
    if selection.directions is not None and task.movable:
        moved, vectors = rig.views(selection.directions @ pose[:3, :3].T), views.vectors.copy()
        check_views(moved.transformed(to_part), rig, part, pose, regions)
        vectors[indices] = moved.vectors
        views = Trajectory(vectors, views.detector_shape)
    made_by = provenance(
        "select", seed, object=listed(object), k=k, selector=plugin.name, projector=backend.plugin.name,
        options=options, scanner=scanner, candidates=candidates,
        material=listed(material) or None, units=units, voxel_size=voxel_size,
    )  # fmt: skip
    scores = None if selection.scores is None else np.asarray(selection.scores, dtype=float)
    diagnostics = json.loads(json.dumps(selection.diagnostics, default=lambda value: value.tolist()))
    plan = Plan(views, indices, rig, pose, plugin.name, scores, diagnostics, regions, defect_size, made_by)
    with ExitStack() as outputs:
        if report is not None:
            from ctsdk.reports.plan import write_plan_report

            write_plan_report(outputs.enter_context(staged(report, force)), plan, task)
        return saved(plan, output, force)


def _listed_poses(candidates: int | PathLike | Trajectory, scanner: Scanner) -> Trajectory | None:
    if isinstance(candidates, Trajectory):
        return candidates
    if str(candidates).removeprefix("-").isdecimal():
        return None
    return read_views(Path(str(candidates)), scanner.detector_shape)
