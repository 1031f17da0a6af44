"""Planning a scan: `select`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.formats.files import claim_output, save
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.forecast import error_curve, forecast
from ctsdk.planning.route import short_order
from ctsdk.registry import Settings, check_settings, create_plugin
from ctsdk.storage.guard import claim, guarded
from ctsdk.storage.outputs import PathLike, write_together
from ctsdk.storage.provenance import provenance
from ctsdk.training.folder import describe, fingerprint
from ctsdk.workflows.parts import Materials, Source, listed
from ctsdk.workflows.tasks import Candidates, make_task

DEFAULT_SELECTOR = "auto"


@guarded()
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
    elevation: Any = None,
    azimuth: Any = None,
    blocked: Any = None,
    clearance: float | None = None,
    fixture: Part | PathLike | None = None,
    fixture_material: Materials = None,
    predict: bool = True,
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
    can reach. If `object` is a scan, they are its views. The default selector is that of `model`, or else `auto`.
    `elevation`, `azimuth`, `blocked` and `clearance` limit the poses, as the scanner's keys of those names do.
    With `predict`, the plan's error is predicted beside that of the plain scans.
    """
    claim_output(output, "plan", force)
    claim(report, force, (".html", ".htm"))
    plugin = create_plugin("selector", selector or (describe(model)["plugin"] if model else DEFAULT_SELECTOR), options)
    plugin.load(Path(model) if model else None, device)
    task = make_task(
        object, roi=roi, scanner=scanner, candidates=candidates, defect_size=defect_size, part_pose=part_pose,
        elevation=elevation, azimuth=azimuth, blocked=blocked, clearance=clearance, fixture=fixture,
        fixture_material=fixture_material,
        material=material, units=units, voxel_size=voxel_size, projector=projector, device=device, options=options,
    )  # fmt: skip
    check_settings(options, plugin, task.backend.plugin)
    selection = plugin.checked(task, k, seed)

    chosen = task.views(selection)
    order = short_order(chosen)
    indices, vectors = task.reachable[np.asarray(selection.indices)], task.offered.vectors.copy()
    moved = (chosen.vectors != task.candidates.vectors[selection.indices]).any(axis=1)
    vectors[indices[moved]] = chosen.transformed(task.part_pose).vectors[moved]
    scores = None
    if selection.scores is not None:
        scores = np.full(len(vectors), np.nan)
        scores[task.reachable] = selection.scores
    expected = forecast(task, plugin.name, chosen, seed) if predict and isinstance(task.subject, Part) else None

    made_by = provenance(
        "select", seed, object=listed(object), k=k, selector=plugin.name, model=model and fingerprint(model),
        projector=task.backend.plugin.name, options=options, scanner=scanner, candidates=candidates,
        material=listed(material) or None, units=units, voxel_size=voxel_size, fixture=fixture,
    )  # fmt: skip
    plan = Plan(
        Trajectory(vectors, chosen.detector_shape),
        indices[order].astype(np.int64),
        task.scanner,
        task.part_pose,
        plugin.name,
        scores,
        json.loads(json.dumps(selection.diagnostics, default=lambda value: value.tolist())),
        task.regions,
        defect_size,
        made_by,
        task.fixture and task.fixture.part,
        expected.summary() if expected else None,
    )

    def write_report(path: Path) -> None:
        from ctsdk.reports.plan import write_plan_report

        curve = error_curve(task, plugin, k, expected, seed) if expected else None
        write_plan_report(path, plan, task, expected, curve)

    write_together({report: write_report, output: partial(save, plan)}, force)
    return plan
