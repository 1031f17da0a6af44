"""Whether a part has a defect, where, and how large: `inspect`."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from ctsdk._base.arguments import keywords, listed
from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, address, is_path, legible, suffix
from ctsdk._base.tables import write_table
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import balls
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.findings import COLUMNS, Inspection, Inspections
from ctsdk.inspection.inspector import Inspector
from ctsdk.inspection.region import SearchRegion
from ctsdk.inspection.verdict import judged
from ctsdk.interfaces.backend import choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.registry import Settings, check_settings, create_plugin
from ctsdk.io.files import loaded
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.parts.making import MESHES, Source, as_fixture
from ctsdk.physics.materials import Materials
from ctsdk.registration.model import Model
from ctsdk.registration.prior import load_prior
from ctsdk.registration.registration import Registration

DEFAULT_INSPECTOR = "difference"


class InspectionSettings(TypedDict, total=False):
    """The keywords that `inspect`, `examine` and `evaluate` take to describe an inspection. Lengths are in mm.

    >>> ctsdk.InspectionSettings(defect_size=1.5, whole=True)
    {'defect_size': 1.5, 'whole': True}
    """

    roi: Any
    """Where to look. Default: the scan's own regions, or else the part's, or else everywhere."""
    whole: bool
    """Whether to look everywhere in spite of stored regions."""
    defect_size: float
    """The diameter of the pore that must be visible for a pass. Default: 2."""
    false_alarm: float
    """The chance that noise fails a defect-free part. Default: 0.01."""
    fixture: Part | PathLike | None
    """A part or mesh that holds the part, in the rig's frame. Nothing within it is extra material."""
    material: Materials
    """The material of each mesh, if the object is not a stored part."""
    units: str | None
    """The unit of a mesh that declares none."""
    voxel_size: float | None
    """The voxels into which a mesh is turned."""
    projector: str | Projector | None
    """Default: the fastest that works."""
    device: str | None
    """Default: the fastest that works."""
    options: Settings
    """Options of the plugins, keyed "PLUGIN.KEY"."""


class Examiner:
    """The model and the settings, checked once for any number of scans."""

    def __init__(self, object: Part | Source | Model, settings: InspectionSettings) -> None:
        given = keywords(settings, InspectionSettings, defect_size=2.0, false_alarm=0.01)
        self._given, self._regions = given, balls(given.roi, "`roi`")
        if self._regions and given.whole:
            raise CtsdkError("Give `roi` or `whole=True`, not both.")
        if not 1e-4 <= given.defect_size <= 1e3:
            raise CtsdkError(f"`defect_size` is a diameter from 0.0001 to 1000 mm, not {given.defect_size:g}.")
        if not 1e-9 <= (chance := given.false_alarm) <= 0.5:
            raise CtsdkError(f"`false_alarm` is a chance from 1e-9 to 0.5, such as 0.01 for 1%, not {chance:g}.")
        self.backend = choose_backend(given.projector, given.device, given.options)
        self.model = load_prior(object, given.material, given.units, given.voxel_size)
        is_mesh = is_path(given.fixture) and suffix(given.fixture) in MESHES
        self._fixture = as_fixture(given.fixture, "Al" if is_mesh else None)  # only its shape matters
        if self._regions:
            SearchRegion(self.model, self.model, self._regions).survey()  # refuses an empty one

    def __call__(self, source: Scan | PathLike) -> Examination:
        scan, given = loaded(source, "scan"), self._given
        regions = () if given.whole else self._regions or scan.regions or self.model.regions
        registration = Registration(scan, self.model, self.backend)
        return Examination(registration, regions, given.defect_size, given.false_alarm, self._fixture)


def examine(scan: Scan | PathLike, object: Part | Source, **settings: Unpack[InspectionSettings]) -> Examination:
    """What `inspect` gives its inspector, from the same arguments.

    Args:
        scan: A scan or its file.
        object: The defect-free part, as for `inspect`.
        **settings: The `InspectionSettings`.

    Returns:
        The scan with the model registered to it.

    >>> round(ctsdk.examine(*ctsdk.testing.InspectorContract.case()).registration.match, 1)
    1.0
    """
    return Examiner(object, settings)(scan)


class _Inspecting(InspectionSettings, total=False):
    inspector: str | Inspector | None
    tolerance: float | None
    output: PathLike | None
    report: PathLike | None
    force: bool


@overload
def inspect(scan: Scan | PathLike, object: Part | Source, **settings: Unpack[_Inspecting]) -> Inspection: ...  # type: ignore[overload-overlap]
@overload
def inspect(scan: Sequence[Scan | PathLike], object: Part | Source, **settings: Unpack[_Inspecting]) -> Inspections: ...


@guarded()
def inspect(
    scan: Scan | PathLike | Sequence[Scan | PathLike],
    object: Part | Source,
    *,
    inspector: str | Inspector | None = None,
    tolerance: float | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **settings: Unpack[InspectionSettings],
) -> Inspection | Inspections:
    """Find the defects in a scan by comparing it with the defect-free part, and give a verdict.

    A part passes only if the model explains the scan, live pixels cover the regions, and a pore of `defect_size`
    would have shown everywhere in them.

    Args:
        scan: A scan or its file, or a list of them.
        object: The defect-free part: a `Part`, meshes with a `material`, or the reconstruction of a good one.
        inspector: The method. Default: "difference".
        tolerance: Also fail a part whose surface is anywhere more than this many mm off the model's.
        output: A .csv or .json file for the findings.
        report: An HTML page for them.
        force: Whether to replace those files.
        **settings: The `InspectionSettings`, such as `roi` and `defect_size`.

    Returns:
        An `Inspection`, or for a list of scans their `Inspections`.

    >>> ctsdk.inspect(*ctsdk.testing.InspectorContract.case(), defect_size=4).verdict
    'pass'
    """
    scans, batch = listed(scan), isinstance(scan, list | tuple)
    claim(output, force, (".csv", ".json"))
    claim(report, force, (".html", ".htm"))
    if not scans:
        raise CtsdkError("Give at least one scan to inspect.")
    if tolerance is not None and not tolerance > 0:
        raise CtsdkError(f"`tolerance` must be above 0 mm, not {tolerance:g}.")
    plugin = create_plugin("inspector", inspector or DEFAULT_INSPECTOR, settings.get("options"))
    examiner = Examiner(object, settings)
    check_settings(settings.get("options"), plugin, examiner.backend.plugin)
    model, results = examiner.model, []
    for number, source in enumerate(scans, 1):
        name = legible(source) if is_path(source) and not model.may_be_patient else f"scan {number}"
        try:
            examination = examiner(source)
            results.append(judged(name, examination, plugin.checked(examination), tolerance))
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


def _write_table(result: Inspection | Inspections, path: Path) -> None:
    if suffix(path) == ".json":
        path.write_text(json.dumps(result.summary(), indent=2), encoding="utf-8")
    else:
        write_table(path, COLUMNS, [row.values() for row in result.rows()])  # type: ignore[misc]


def _write_report(results: list[Inspection], model: Model, path: Path) -> None:
    from ctsdk.inspection.report import write_findings_report

    write_findings_report(path, results, model)
