"""Scoring inspectors: which pores they find in simulated scans, and how often they call one that is not there."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ctsdk._base.arguments import keywords, listed, numbers
from ctsdk._base.errors import CtsdkError
from ctsdk._base.memory import require_memory
from ctsdk._base.paths import PathLike, is_path, legible
from ctsdk._base.progress import show_progress, track
from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.scan import Scan
from ctsdk.evaluation.detection import Analysis, hit_miss, rate_bound
from ctsdk.evaluation.plugins import write_scores
from ctsdk.evaluation.seeding import SeededSimulation, placed
from ctsdk.geometry.ball import Ball
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.examining import DEFAULT_INSPECTOR, Examiner, InspectionSettings
from ctsdk.inspection.findings import Defect
from ctsdk.inspection.inspector import Inspector
from ctsdk.interfaces.registry import check_settings, create_plugin
from ctsdk.io.files import loaded
from ctsdk.io.formats.poses import read_part_pose
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.parts.making import as_fixture, as_part
from ctsdk.planning.misplacing import misplacement
from ctsdk.planning.selecting import select
from ctsdk.planning.settings import TaskSettings
from ctsdk.simulation.fitting import check_views
from ctsdk.simulation.scene import Fixture
from ctsdk.simulation.simulating import views_and_scanner

DEFAULT_VIEWS, MOST_SCANS = 25, 1000
PORES = 16  # in a scan, if so many fit
AROUND_CLAIM = (0.4, 1.2)  # a claim is for the worst place, so most pores show below it
FOR_PLANNING = "candidates", "elevation", "azimuth", "blocked", "clearance"


@guarded()
def evaluate_inspectors(
    parts: Sequence[PathLike | Part],
    plugins: Sequence[str | Inspector] = (),
    *,
    plan: Plan | PathLike | None = None,
    k: int | None = None,
    sizes: Any = None,
    scans: int = 6,
    whole: bool = False,
    false_alarm: float = 0.01,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **settings: Unpack[TaskSettings],
) -> dict[str, Any]:
    """Give each inspector `scans` defect-free scans of each part, and as many with pores of diameters within `sizes`.

    The views are those of `plan`, or `k` uniform ones. Each scan has its own noise and misplacement.
    """
    given = keywords(settings, TaskSettings)
    if not 1 <= scans <= MOST_SCANS or scans % 1:
        raise CtsdkError(f"`scans` must be a whole number from 1 to {MOST_SCANS}, not {scans}.")
    span = None if sizes is None else numbers(sizes, "LOW,HIGH", "`sizes`")
    if span and not 1e-4 <= span[0] < span[1] <= 1e3:
        raise CtsdkError(f"`sizes` are a smaller and a larger diameter, from 0.0001 to 1000 mm, not '{sizes}'.")
    if plan is not None:
        for key in ["k"] * (k is not None) + [key for key in FOR_PLANNING if listed(getattr(given, key))]:
            raise CtsdkError(f"The `plan` has its views already. Leave out `{key}`.")
    claim(output, force, [".csv"])
    claim(report, force, (".html", ".htm"))
    inspectors = _named(plugins or [DEFAULT_INSPECTOR], given.options)
    making = {key: settings.pop(key, None) for key in ("material", "units", "voxel_size")}  # type: ignore[misc]
    shared = {key: value for key, value in settings.items() if key in InspectionSettings.__annotations__}
    rows, means, analyses = [], [], []
    for number, source in enumerate(parts, 1):
        part = as_part(source, **making).sound()
        planned = _plan(part, plan, DEFAULT_VIEWS if k is None else k, settings)
        asked: Any = shared | {"whole": whole, "false_alarm": false_alarm, "fixture": planned.fixture}
        study = _Study(part, planned, Examiner(part, asked), inspectors, [seed, number])
        check_settings(given.options, *inspectors.values(), study.examiner.backend.plugin)
        named = is_path(source) and not part.may_be_patient
        case = {"part": number, "name": legible(Path(source).name) if named else f"part {number}"}  # type: ignore[arg-type]
        own = [case | row for row in study.rows(int(scans), span)]
        for method in inspectors:
            mean, analysis = _summarized([row for row in own if row["method"] == method])
            means.append(case | {"method": method} | mean)
            analyses.append(analysis)
        rows += own

    def write_report(path: Path) -> None:
        from ctsdk.evaluation.report import write_detection_report

        write_detection_report(path, means, analyses, rows)

    write_together({output: partial(write_scores, rows), report: write_report}, force)
    return {"cases": len(parts), "means": means, "rows": rows}


def _named(plugins: Sequence[str | Inspector], options: Any) -> dict[str, Inspector]:
    """By the name of their rows. Objects of one class, as with different options, are numbered."""
    unique = dict.fromkeys(each.lower() if isinstance(each, str) else each for each in plugins)
    made = [create_plugin("inspector", each, options) for each in unique]
    names = [each.name for each in made]
    return {
        f"{name} {names[: place + 1].count(name)}" if names.count(name) > 1 else name: made[place]
        for place, name in enumerate(names)
    }


def _plan(part: Part, plan: Plan | PathLike | None, k: int, settings: TaskSettings) -> Plan:
    """The one to scan, with the scanner, pose and fixture of `settings` in place of its own."""
    if plan is None:
        task = settings.copy()
        task["options"] = None  # `select` would refuse the inspectors'
        return select(part, k, selector="uniform", predict=False, **task)
    planned, pose = loaded(plan, "plan"), settings.get("part_pose")
    views, rig = views_and_scanner(planned, settings.get("scanner"))
    pose = planned.part_pose if pose is None else read_part_pose(pose)
    check_views(views.transformed(np.linalg.inv(pose)), rig, part, pose, planned.regions or part.regions)
    holder = as_fixture(settings.get("fixture"), settings.get("fixture_material")) or planned.fixture
    return Plan(views, np.arange(len(views)), rig, pose, regions=planned.regions, fixture=holder)


class _Study:
    """The scans of one part, each registered once for all inspectors."""

    def __init__(
        self, part: Part, plan: Plan, examiner: Examiner, inspectors: Mapping[str, Inspector], seed: list[int]
    ) -> None:
        self.part, self.plan, self.examiner, self.inspectors, self.seed = part, plan, examiner, inspectors, seed
        require_memory(4 * np.prod(plan.views.shape, dtype=float), "The scan", "Use fewer views or a smaller detector.")

    def rows(self, scans: int, span: Sequence[float] | None) -> Iterator[dict[str, Any]]:
        """Defect-free scans and those with pores take turns, so that a fault shows early."""
        seeded: list[list[Ball]] = []
        for index in track(range(2 * scans), "Scanning and inspecting"):
            pores = seeded[index // 2] if index % 2 else []
            with show_progress(False):
                examination = self._examined(index, pores)
                rows = [row for name in self.inspectors for row in self._scored(name, index, examination, pores)]
            if not index:
                claims = [row["smallest_visible"] or examination.defect_size for row in rows]
                low, high = span or (AROUND_CLAIM[0] * min(claims), AROUND_CLAIM[1] * max(claims))
                seeded = self._pores(examination, scans, low, high)
            yield from rows

    def _pores(self, examination: Examination, scans: int, low: float, high: float) -> list[list[Ball]]:
        """Of each scan. Their sizes are spread evenly in the logarithm, and their places over what a claim covers."""
        if examination.flat:
            raise CtsdkError("A misplaced pore would leave the plane of a single detector row. Use a full detector.")
        random, seeded = np.random.default_rng([*self.seed, 0, 1]), []
        pixel = max(float(examination.pixel.max()), examination.blur)
        for _ in range(scans):
            diameters = low * (high / low) ** ((random.permutation(PORES) + random.random(PORES)) / PORES)
            seeded.append(placed(diameters, random.permutation(examination.survey[0]), self.examiner.model, pixel))
        if not all(seeded):
            raise CtsdkError(
                f"No pore of {low:.3g} to {high:.3g} mm can be buried in the material that is searched. "
                "Try smaller `sizes`, a smaller `defect_size`, or another `roi`."
            )
        return seeded

    def _examined(self, index: int, pores: Sequence[Ball]) -> Examination:
        plan, part = self.plan, self.part
        assert plan.scanner is not None
        to_part = np.linalg.inv(plan.part_pose @ misplacement(part, [*self.seed, index, 2]))
        noise = int(np.random.default_rng([*self.seed, index, 3]).integers(2**62))
        holder = Fixture(plan.fixture, to_part) if plan.fixture else None
        real = plan.views.transformed(to_part)
        images = SeededSimulation(part, pores, real, plan.scanner, self.examiner.backend, noise, holder)[:]
        return self.examiner(Scan(images, plan.views, plan.scanner, plan.part_pose, regions=plan.regions))

    def _scored(self, name: str, index: int, examination: Examination, pores: Sequence[Ball]) -> list[dict[str, Any]]:
        """A row for each pore, or else one for the defect-free scan."""
        started = time.perf_counter()
        found = self.inspectors[name].checked(examination)
        seconds, slack = time.perf_counter() - started, 2 * max(float(examination.pixel.max()), examination.blur)

        def is_at(defect: Defect, pore: Ball) -> bool:
            return bool(np.linalg.norm(defect.position - pore.center) <= pore.radius + slack)

        false_calls = sum(not any(is_at(defect, pore) for pore in pores) for defect in found.defects)
        row = {"method": name, "scan": index + 1, **dict.fromkeys(("x", "y", "z", "diameter", "hit", "measured"))}
        row |= {"false_calls": false_calls, "smallest_visible": found.smallest_visible, "seconds": seconds}
        rows = []
        for pore in pores:
            measured = [float(defect.diameter) for defect in found.defects if is_at(defect, pore)]
            outcome = {"diameter": 2 * pore.radius, "hit": bool(measured), "measured": max(measured, default=None)}
            rows.append(row | dict(zip("xyz", pore, strict=False)) | outcome)
        return rows or [row]


def _summarized(rows: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], Analysis]:
    """Of one inspector on one part."""
    pores, clean = ([row for row in rows if (row["diameter"] is None) == wanted] for wanted in (False, True))
    analysis = hit_miss([row["diameter"] for row in pores], [row["hit"] for row in pores])
    claims = [row["smallest_visible"] for row in clean if row["smallest_visible"] is not None]
    called = sum(row["false_calls"] > 0 for row in clean)
    return {
        "pores": len(pores),
        "hits": sum(row["hit"] for row in pores),
        "a50": analysis.a50,
        "a90": analysis.a90,
        "a90_95": analysis.a90_95,
        "smallest_visible": float(np.mean(claims)) if claims else None,
        "defect_free_scans": len(clean),
        "false_call_rate": called / len(clean),
        "false_call_bound": rate_bound(called, len(clean)),
        "stray_calls": sum({row["scan"]: row["false_calls"] for row in pores}.values()),
        "seconds": float(np.mean(list({row["scan"]: row["seconds"] for row in rows}.values()))),
        "note": analysis.note,
    }, analysis
