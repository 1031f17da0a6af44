"""Whether a part has a defect, where, and how large: `inspect`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, overload

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, address, is_path, legible, suffix
from ctsdk._base.tables import write_table
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.inspection.batch import Batch, Sheet
from ctsdk.inspection.criteria import load_criteria
from ctsdk.inspection.examining import InspectionSettings, checked
from ctsdk.inspection.findings import COLUMNS, Inspection, Inspections
from ctsdk.inspection.inspector import Inspector
from ctsdk.inspection.verdict import Demands
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.parts.making import Source

Inspected = Scan | Volume | PathLike


class _Inspecting(InspectionSettings, total=False):
    criteria: PathLike | Mapping[str, Any] | None
    tolerance: float | None
    inspector: str | Inspector | None
    method: str | Reconstructor | None
    iso_value: float | None
    part_name: str | None
    serial: str | Sequence[str] | None
    output: PathLike | None
    report: PathLike | None
    force: bool


@overload
def inspect(scan: Inspected, object: Part | Source | None = None, **settings: Unpack[_Inspecting]) -> Inspection: ...  # type: ignore[overload-overlap]
@overload
def inspect(
    scan: Sequence[Inspected], object: Part | Source | None = None, **settings: Unpack[_Inspecting]
) -> Inspections: ...


@guarded()
def inspect(
    scan: Inspected | Sequence[Inspected],
    object: Part | Source | None = None,
    *,
    criteria: PathLike | Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    inspector: str | Inspector | None = None,
    method: str | Reconstructor | None = None,
    iso_value: float | None = None,
    part_name: str | None = None,
    serial: str | Sequence[str] | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **settings: Unpack[InspectionSettings],
) -> Inspection | Inspections:
    """Find the defects in a scan or a volume, and give a verdict.

    A scan is compared with the model in its projections, so a few views are enough. Without a model it is
    reconstructed. A volume is searched by its own grey values, and its surface is compared with any model.
    A part passes only if a pore of `defect_size` would have shown everywhere in the regions.

    Args:
        scan: A scan, a volume or its file, or a list of them.
        object: The defect-free part: a `Part`, meshes, or the reconstruction of a good one. The `registration` that
            `examine` made of this scan saves fitting it again.
        criteria: Acceptance rules: a TOML file, or its keys. Without them, any defect fails the part.
        tolerance: Also fail a part whose surface is anywhere more than this many mm off the model's.
        inspector: The method for a scan with a model. Default: "difference".
        method: The reconstructor for a scan without one. Default: "fdk" for a dense circle, and else "tv".
        iso_value: A grey value between a volume's air and its material. Default: from its histogram.
        part_name: For the report. Default: the name of the `object`'s file.
        serial: The serial number, or one for each of a list.
        output: A .csv or .json file for the findings, or for one volume a .ply file of its measured surface.
        report: An HTML page for them.
        force: Whether to replace those files.
        **settings: The `InspectionSettings`, such as `roi` and `defect_size`.

    Returns:
        An `Inspection`, or for a list their `Inspections`.

    >>> values = np.pad(np.ones((24, 24, 24)), 6)
    >>> values[15:19, 15:19, 15:19] = 0
    >>> found = ctsdk.inspect(ctsdk.Volume(values, ctsdk.Grid(values.shape, 0.2)), criteria={"max_diameter": 0.5})
    >>> found.verdict, [(defect.kind, round(defect.volume, 1), defect.rule) for defect in found.defects]
    ('fail', [('pore', 0.5, 'max_diameter = 0.5')])
    """
    sources, is_batch, objects = listed(scan), isinstance(scan, list | tuple), listed(object)
    claim(output, force, (".csv", ".json", ".ply"))
    claim(report, force, (".html", ".htm"))
    if not sources:
        raise CtsdkError("Give at least one scan or volume to inspect.")
    if tolerance is not None and not tolerance > 0:
        raise CtsdkError(f"`tolerance` must be above 0 mm, not {tolerance:g}.")
    if tolerance is not None and not objects:
        raise CtsdkError("`tolerance` needs the model that the surface is compared with. Give it as `object`.")
    if (serials := [_text(each) for each in listed(serial)]) and len(serials) != len(sources):
        raise CtsdkError(f"Give one `serial` for each of the {len(sources)} scans or volumes, not {len(serials)}.")
    given = checked(settings)
    demands = Demands(given.defect_size, given.false_alarm, tolerance, load_criteria(criteria))
    batch = Batch(sources, objects, settings | {"fixture": given.fixture}, demands, inspector, method, iso_value)
    if (meshed := output is not None and suffix(output) == ".ply") and (is_batch or batch.has_examiner):
        raise CtsdkError(f"{output} would hold the surface of one volume. For other findings use .csv or .json.")

    sheets = []
    for number, (source, kind) in enumerate(zip(sources, batch.kinds, strict=True)):
        # Any volume may be a medical CT, and its file be named after the patient.
        is_named = is_path(source) and kind == "scan" and batch.may_name_files
        name = legible(source) if is_named else f"{kind} {number + 1}"
        try:
            sheet = batch.inspected(number, name, pictured=report is not None, meshed=meshed)
        except (CtsdkError, MemoryError) as error:
            if not is_batch:
                raise
            message = str(error) or "Out of memory."
            warn(f"{name} was not inspected. {message}")
            message = _nameless(message, address(source), name, kind) if is_path(source) else message
            sheet = Sheet(Inspection(name, "inconclusive", f"Not inspected. {message}", error=message))
        sheets.append(replace(sheet, result=replace(sheet.result, serial=serials[number] if serials else None)))
    result = Inspections(sheet.result for sheet in sheets) if is_batch else sheets[0].result
    files = (legible(Path(each).name) for each in objects if is_path(each) and batch.may_name_files)
    part = _text(part_name) if part_name else ", ".join(files)
    write_findings = sheets[0].write_surface or partial(_write_table, result)
    write_together({output: write_findings, report: partial(_write_report, sheets, part, demands)}, force)
    return result


def _nameless(message: str, path: str, name: str, kind: str) -> str:
    """A volume's reader may also name the files beside `path` or within it."""
    cause = message.removeprefix(f"{path}: ")
    if kind == "volume":
        return cause if cause != message and path not in cause else "Its file could not be read."
    return message.replace(path, name)


def _text(value: Any) -> str:
    """A terminal may hand over bytes that are no text."""
    return str(value).encode(errors="backslashreplace").decode()


def _write_table(result: Inspection | Inspections, path: Path) -> None:
    if suffix(path) == ".json":
        path.write_text(json.dumps(result.summary(), indent=2), encoding="utf-8")
    else:
        write_table(path, COLUMNS, [row.values() for row in result.rows()])  # type: ignore[misc]


def _write_report(sheets: list[Sheet], part: str, demands: Demands, path: Path) -> None:
    from ctsdk.inspection.report import write_report

    write_report(path, sheets, part, demands)
