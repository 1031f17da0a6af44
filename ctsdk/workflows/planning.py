"""Planning a scan: `select`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.formats.files import FORMATS, save
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.fitting import check_views
from ctsdk.planning.task import Task
from ctsdk.registry import Settings, check_settings, create_plugin
from ctsdk.storage.outputs import PathLike, check_outputs, write_together
from ctsdk.storage.provenance import provenance
from ctsdk.training.folder import describe, fingerprint
from ctsdk.workflows.parts import Materials, Source, listed
from ctsdk.workflows.tasks import Candidates, make_task

DEFAULT_SELECTOR = "pulp"


def select(
    object: Part | Scan | Source,
    k: int,
    *,
    roi: Any = None,
    selector: str | None = None,
    model: PathLike | None = None,
    scanner: Scanner | PathLike | None = None,
    candidates: Candidates = None,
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

    `candidates` is a number of directions spread over the sphere (1,000 by default), or the poses that the rig
    can reach. If `object` is a scan, they are its views. The default selector is that of `model`, or else `pulp`.
    """
    inputs = [*listed(object), scanner, candidates, part_pose, model]
    check_outputs([(output, FORMATS["plan"]), (report, (".html", ".htm"))], force, inputs)
    plugin = create_plugin("selector", selector or (describe(model)["plugin"] if model else DEFAULT_SELECTOR), options)
    plugin.load(Path(model) if model else None, device)
    task = make_task(
        object, roi=roi, scanner=scanner, candidates=candidates, defect_size=defect_size, part_pose=part_pose,
        material=material, units=units, voxel_size=voxel_size, projector=projector, device=device, options=options,
    )  # fmt: skip
    check_settings(options, plugin, task.backend.plugin)
    selection = plugin.checked(task, k, seed)

    made_by = provenance(
        "select", seed, object=listed(object), k=k, selector=plugin.name, model=model and fingerprint(model),
        projector=task.backend.plugin.name, options=options, scanner=scanner, candidates=candidates,
        material=listed(material) or None, units=units, voxel_size=voxel_size,
    )  # fmt: skip
    indices = np.asarray(selection.indices, dtype=np.int64)
    scores = None if selection.scores is None else np.asarray(selection.scores, dtype=float)
    diagnostics = json.loads(json.dumps(selection.diagnostics, default=lambda value: value.tolist()))
    poses = _moved(task, indices, selection.directions)
    plan = Plan(
        poses,
        indices,
        task.scanner,
        task.part_pose,
        plugin.name,
        scores,
        diagnostics,
        task.regions,
        defect_size,
        made_by,
    )
    write_together({report: partial(_write_report, plan, task), output: partial(save, plan)}, force)
    return plan


def _moved(task: Task, indices: np.ndarray, directions: np.ndarray | None) -> Trajectory:
    """The candidates in the rig's frame, with the chosen ones where the selector wants them, if they can move."""
    if directions is None or not task.movable or task.scanner is None:
        return task.poses
    moved, vectors = task.scanner.views(directions @ task.part_pose[:3, :3].T), task.poses.vectors.copy()
    check_views(moved.transformed(np.linalg.inv(task.part_pose)), task.scanner, task.part, task.part_pose, task.regions)
    vectors[indices] = moved.vectors
    return Trajectory(vectors, moved.detector_shape)


def _write_report(plan: Plan, task: Task, path: Path) -> None:
    from ctsdk.reports.plan import write_plan_report

    write_plan_report(path, plan, task)
