"""Planning a scan: `select`."""

import json
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.paths import PathLike
from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.registry import check_settings
from ctsdk.io.files import claim_output, save
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.io.provenance import provenance
from ctsdk.parts.making import Source
from ctsdk.planning.forecast import error_curve, forecast
from ctsdk.planning.route import short_order
from ctsdk.planning.selector import Selector
from ctsdk.planning.settings import TaskSettings, make_task
from ctsdk.training.folder import describe, fingerprint, loaded_plugin

DEFAULT_SELECTOR = "auto"
RECORDED = ("options", "scanner", "candidates", "material", "units", "voxel_size", "fixture")


@guarded()
def select(
    object: Part | Scan | Source,
    k: int,
    *,
    selector: str | Selector | None = None,
    model: PathLike | None = None,
    predict: bool = True,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **settings: Unpack[TaskSettings],
) -> Plan:
    """The `k` views that best show a pore of diameter `defect_size` in the regions `roi` of a part.

    `candidates` is a number of directions spread over the sphere (1,000 by default), or the poses that the rig
    can reach. If `object` is a scan, they are its views. The default selector is that of `model`, or else `auto`.
    `elevation`, `azimuth`, `blocked` and `clearance` limit the poses, as the scanner's keys of those names do.
    With `predict`, the plan's error is predicted beside that of the plain scans.
    """
    claim_output(output, "plan", force)
    claim(report, force, (".html", ".htm"))
    selector, options = selector or (describe(model)["plugin"] if model else DEFAULT_SELECTOR), settings.get("options")
    plugin = loaded_plugin("selector", selector, model, options, settings.get("device"))
    task = make_task(object, **settings)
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
        projector=task.backend.plugin.name, **{key: settings.get(key) for key in RECORDED},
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
        task.defect_size,
        made_by,
        task.fixture and task.fixture.part,
        expected.summary() if expected else None,
    )

    def write_report(path: Path) -> None:
        from ctsdk.planning.report import write_plan_report

        curve = error_curve(task, plugin, k, expected, seed) if expected else None
        write_plan_report(path, plan, task, expected, curve)

    write_together({report: write_report, output: partial(save, plan)}, force)
    return plan
