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
    """Plan a scan: choose the `k` views that best show a pore in the regions of interest of a part.

    Args:
        object: A part, meshes or a volume, or their files. For a scan, the choice is among its views.
        k: The number of views.
        selector: A selector's name, or the object. Default: that of `model`, or else "auto".
        model: The folder of a trained model.
        predict: Whether to predict the plan's error, beside that of the plain scans, by a trial simulation.
        seed: The seed of all random draws.
        output: A file to save the result to. Without one, nothing is written.
        report: An HTML file for a report.
        force: Whether to replace an output that exists.
        **settings: The `TaskSettings`: the regions `roi`, the `defect_size`, the `scanner`, its limits and more.

    Returns:
        The plan, with its views in a short scanning order.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> plan = ctsdk.select(gear, 6, selector="uniform", predict=False, scanner=scanner, defect_size=14)
    >>> plan.views.shape
    (6, 30, 32)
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
