"""Whether a part has a defect, where, and how large: `inspect`."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, address, is_path, legible, suffix
from ctsdk._base.tables import write_table
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import balls
from ctsdk.inspection.deviations import deviations
from ctsdk.inspection.findings import COLUMNS, Deviation, Inspection, Inspections
from ctsdk.inspection.region import SearchRegion
from ctsdk.inspection.search import MOST_DEFECTS, Search
from ctsdk.interfaces.backend import choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.registry import Settings, check_settings
from ctsdk.io.files import loaded
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.parts.making import Source
from ctsdk.physics.materials import Materials
from ctsdk.registration.model import Model
from ctsdk.registration.prior import load_prior
from ctsdk.registration.registration import Registration


@guarded()
def inspect(
    scan: Scan | PathLike | Sequence[Scan | PathLike],
    object: Part | Source,
    *,
    roi: Any = None,
    whole: bool = False,
    defect_size: float = 2.0,
    false_alarm: float = 0.01,
    tolerance: float | None = None,
    material: Materials = None,
    units: str | None = None,
    voxel_size: float | None = None,
    projector: str | Projector | None = None,
    device: str | None = None,
    options: Settings = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
) -> Any:
    """An `Inspection` of a scan against the sound `object`, or for a list of scans their `Inspections`.

    It looks in `roi`, else in the part's own regions, else (or with `whole`) everywhere. `false_alarm` is the chance
    that a sound part fails. A part passes only if a pore of diameter `defect_size` would have shown.
    A surface that is more than `tolerance` mm off fails it too. `output` is a .csv or .json file.
    """
    scans, batch, regions = listed(scan), isinstance(scan, list | tuple), balls(roi, "`roi`")
    claim(output, force, (".csv", ".json"))
    claim(report, force, (".html", ".htm"))
    if not scans:
        raise CtsdkError("Give at least one scan to inspect.")
    if regions and whole:
        raise CtsdkError("Give `roi` or `whole=True`, not both.")
    if not 1e-4 <= defect_size <= 1e3:
        raise CtsdkError(f"`defect_size` is a diameter from 0.0001 to 1000 mm, not {defect_size:g}.")
    if not 1e-9 <= false_alarm <= 0.5:
        raise CtsdkError(f"`false_alarm` is a chance from 1e-9 to 0.5, such as 0.01 for 1%, not {false_alarm:g}.")
    if tolerance is not None and not tolerance > 0:
        raise CtsdkError(f"`tolerance` must be above 0 mm, not {tolerance:g}.")
    backend = choose_backend(projector, device, options)
    check_settings(options, backend.plugin)
    model = load_prior(object, material, units, voxel_size)
    regions = () if whole else regions or model.regions
    SearchRegion(model, model, regions).survey()  # refuses an empty region, once for all scans

    def inspected(name: str, source: Any) -> Inspection:
        registration = Registration(loaded(source, "scan"), model, backend)
        search = Search(registration, SearchRegion(registration.model, model, regions), defect_size, false_alarm)
        surface = sorted(deviations(registration.surface) + search.marks, key=lambda patch: -abs(patch.deviation))
        return Inspection(
            name, *_verdict(search, surface, defect_size, tolerance), tuple(search.defects), tuple(surface),
            search.smallest_visible, search.pore_score, search.threshold, false_alarm, defect_size, regions,
            registration.summary(),
        )  # fmt: skip

    results = []
    for number, source in enumerate(scans, 1):
        name = legible(source) if is_path(source) and not model.may_be_patient else f"scan {number}"
        try:
            results.append(inspected(name, source))
        except (CtsdkError, MemoryError) as error:
            if not batch:
                raise
            message = str(error) or "Out of memory."
            warn(f"{name} was not inspected. {message}")
            message = message.replace(address(source), name) if is_path(source) else message
            results.append(Inspection(name, "inconclusive", f"Not inspected. {message}", error=message))
    result = Inspections(results) if batch else results[0]
    write_together({output: partial(_write_table, result), report: partial(_write_report, results, model)}, force)
    return result


def _verdict(search: Search, surface: list[Deviation], size: float, tolerance: float | None) -> tuple[str, str]:
    if count := len(search.defects):
        largest = max(defect.diameter for defect in search.defects)
        if count == 1:
            return "fail", f"One {search.defects[0].kind} of {largest:.2g} mm."
        return "fail", f"{'At least ' * (count == MOST_DEFECTS)}{count} defects, of up to {largest:.2g} mm."
    # Extra material may be the fixture, so unless a tolerance is given only missing material counts.
    for patch in surface:
        if -patch.deviation > size if tolerance is None else abs(patch.deviation) > tolerance:
            return "fail", f"The surface is off by {patch.deviation:+.2g} mm."
    if not search.has_interior:
        return "inconclusive", f"The material is too thin, or the pixels too coarse, to show a pore of {size:g} mm."
    if (visible := search.smallest_visible) is None or visible > size:
        shown = "no pore would show" if visible is None else f"only pores from {visible:.2g} mm would show"
        return "inconclusive", f"In places {shown}, and {size:g} mm is asked for. Use more dose, voltage or views."
    return "pass", f"No defect, and a pore of {visible:.2g} mm would have shown."


def _write_table(result: Inspection | Inspections, path: Path) -> None:
    if suffix(path) == ".json":
        path.write_text(json.dumps(result.summary(), indent=2), encoding="utf-8")
    else:
        write_table(path, COLUMNS, [row.values() for row in result.rows()])  # type: ignore[misc]


def _write_report(results: list[Inspection], model: Model, path: Path) -> None:
    from ctsdk.inspection.report import write_findings_report

    write_findings_report(path, results, model)
