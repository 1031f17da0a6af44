"""Planning a scan: `select`."""

import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, suffix
from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.registry import check_settings
from ctsdk.io.files import claim_output, save
from ctsdk.io.formats.poses import via_path
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.io.provenance import provenance
from ctsdk.parts.making import Source
from ctsdk.planning.counting import fewest_views
from ctsdk.planning.forecast import forecast
from ctsdk.planning.moves import Route, route
from ctsdk.planning.orbit import orbit_route
from ctsdk.planning.route import short_order
from ctsdk.planning.selection import Selection
from ctsdk.planning.selector import Selector
from ctsdk.planning.settings import TaskSettings, make_task
from ctsdk.planning.task import Task
from ctsdk.training.folder import describe, fingerprint, loaded_plugin

DEFAULT_SELECTOR = "auto"
MOST_AREAS = 5  # that are given up, one after the other, for one that hangs together
RECORDED = ("goal", "path", "options", "scanner", "candidates", "material", "units", "voxel_size", "fixture")


@guarded()
def select(
    object: Part | Scan | Source,
    k: int | Literal["auto"],
    *,
    selector: str | Selector | None = None,
    model: PathLike | None = None,
    predict: bool | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **settings: Unpack[TaskSettings],
) -> Plan:
    """Plan a scan: choose the `k` views that best show a pore in the regions of interest of a part.

    Args:
        object: A part, meshes or a volume, or their files. For a scan, the choice is among its views.
        k: The number of views, or "auto" for the fewest that show `defect_size` everywhere in the regions.
        selector: A selector's name, or the object. Default: that of `model`, or else "auto".
        model: The folder of a trained model.
        predict: Whether to predict the error of the plan's image, beside that of the plain scans, by a trial
            simulation. Default: only for the `goal` "image" on a free `path`.
        seed: The seed of all random draws.
        output: A file to save the result to. Without one, nothing is written.
        report: An HTML file for a report.
        force: Whether to replace an output that exists.
        **settings: The `TaskSettings`: the `goal`, the regions `roi`, the `defect_size`, the `scanner` and more.

    Returns:
        The plan, with its views in a short scanning order, and the `smallest_visible` pore that it promises.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> plan = ctsdk.select(gear, 6, scanner=scanner, candidates=40, defect_size=14)
    >>> plan.views.shape, plan.smallest_visible < 14
    ((6, 30, 32), True)
    """
    claim_output(output, "plan", force)
    claim(report, force, (".html", ".htm"))
    if isinstance(k, str) and k.lower() != "auto":
        raise CtsdkError(f"`k` is a number of views or auto, not '{k}'.")
    selector, options = selector or (describe(model)["plugin"] if model else DEFAULT_SELECTOR), settings.get("options")
    plugin = loaded_plugin("selector", selector, model, options, settings.get("device"))
    task = make_task(object, **settings)
    check_settings(options, plugin, task.backend.plugin)
    task, selection, way = _runnable(task, plugin, k, seed)

    chosen, modelled = task.views(selection), isinstance(task.subject, Part)
    indices, vectors = task.reachable[np.asarray(selection.indices)], task.offered.vectors.copy()
    moved = (chosen.vectors != task.candidates.vectors[selection.indices]).any(axis=1)
    vectors[indices[moved]] = chosen.transformed(task.part_pose).vectors[moved]
    scores = None
    if selection.scores is not None:
        scores = np.full(len(vectors), np.nan)
        scores[task.reachable] = selection.scores
    predict = (task.goal, task.path) == ("image", "free") if predict is None else predict
    expected = forecast(task, plugin.name, chosen, seed) if predict and modelled else None
    visible = task.visibility.sight(chosen).smallest() if modelled and task.visibility.buried else math.inf

    made_by = provenance(
        "select", seed, object=listed(object), k=k, selector=plugin.name, model=model and fingerprint(model),
        projector=task.backend.plugin.name, **{key: settings.get(key) for key in RECORDED},
    )  # fmt: skip
    plan = Plan(
        Trajectory(vectors, chosen.detector_shape),
        indices[way.order].astype(np.int64),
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
        task.goal if plugin.follows_goal else None,
        visible if math.isfinite(visible) else None,
        way.table_angles,
        way.via,
        way.after,
    )

    def write_report(path: Path) -> None:
        from ctsdk.planning.report import write_plan_report

        write_plan_report(path, plan, task, plugin, expected, seed)

    write_together({report: write_report, output: partial(save, plan)}, force)
    if output and force and plan.via is None and suffix(output) in (".csv", ".tsv"):
        via_path(Path(output)).unlink(missing_ok=True)  # those of the plan that was replaced would mislead a robot
    return plan


def _runnable(task: Task, selector: Selector, k: int | str, seed: int) -> tuple[Task, Selection, Route]:
    """A choice of views between which the rig can move. The task is narrowed if its limits leave separate areas."""
    for _ in range(MOST_AREAS):
        selection = selector.checked(task, fewest_views(task, selector, seed) if isinstance(k, str) else k, seed)
        views = task.views(selection)
        if task.path == "orbit":
            return task, selection, orbit_route(task, views, selector.name)
        if task.reach is None or isinstance(task.subject, Scan):
            return task, selection, Route(short_order(views))
        if isinstance(way := route(views.transformed(task.part_pose), task.reach, task.turntable), Route):
            return task, selection, way
        task = replace(task, reach=way)
        task.check_count(1)
    raise CtsdkError("The rig's limits leave no way from some of the views to the others. Loosen a limit.")
