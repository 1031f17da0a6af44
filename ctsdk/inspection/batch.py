"""Taking each scan or volume its way to the verdict, with what all of a batch share made once."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsdk._base.errors import CtsdkError, naming
from ctsdk._base.paths import is_path, suffix
from ctsdk._base.threads import one_blas_thread
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.inspection.examining import DEFAULT_INSPECTOR, Examiner, InspectionSettings, checked
from ctsdk.inspection.findings import Inspection
from ctsdk.inspection.region import in_fixture
from ctsdk.inspection.scans import scan_evidence
from ctsdk.inspection.verdict import Demands, judged
from ctsdk.inspection.volumes import VolumeAnalysis
from ctsdk.interfaces.registry import check_settings, create_plugin
from ctsdk.io.files import check_options, find_format, kind_of, load, loaded
from ctsdk.registration.nominal import Drawing
from ctsdk.surfaces.points import moved

if TYPE_CHECKING:
    from ctsdk.inspection.pictures import Pictures

MOST_CLOSE_UPS, FEWEST_CLOSE_UPS = 100, 4  # in a report, and for each of a batch
MOST_IN_3D = 10
VIEWS_PER_COLUMN = 0.25  # with fewer, a reconstruction's streaks may hide or feign pores


@dataclass(frozen=True)
class Sheet:
    """What is kept of one scan or volume."""

    result: Inspection
    pictures: Pictures | None = None
    write_surface: Callable[[Path], None] | None = None


def _kind(source: Any) -> str:
    """Without reading its values. What is no volume counts as a scan, and reading it then says what is wrong."""
    if is_path(source):
        with suppress(CtsdkError, OSError):
            if suffix(source) != ".zarr":
                return "volume" if getattr(find_format(source, None), "holds", None) == "volume" else "scan"
            source = load(source, lazy=True)
    return "volume" if kind_of(source) == "volume" else "scan"


class Batch:
    """Settings that fit none of the `sources` are refused at once."""

    def __init__(
        self, sources: list[Any], objects: list[Any], settings: InspectionSettings, demands: Demands, inspector: Any,
        method: Any, iso_value: float | None,
    ) -> None:  # fmt: skip
        self._sources, self._demands, self._method, self._iso_value = sources, demands, method, iso_value
        self._given, self.kinds = checked(settings), [_kind(source) for source in sources]
        self.has_examiner = bool(objects) and "scan" in self.kinds
        if inspector and not self.has_examiner:
            raise CtsdkError("`inspector` is for scans with an `object`. Leave it out.")
        if method and (objects or "scan" not in self.kinds):
            raise CtsdkError("`method` is for scans without an `object`, which are reconstructed. Leave it out.")
        if iso_value is not None and objects and "volume" not in self.kinds:
            raise CtsdkError("`iso_value` is for volumes. Leave it out.")
        self._drawing = Drawing(objects, self._given.units) if objects and "volume" in self.kinds else None
        if self.has_examiner:
            self._plugin = create_plugin("inspector", inspector or DEFAULT_INSPECTOR, self._given.options)
            self._examiner = Examiner(objects, settings)
            check_settings(self._given.options, self._plugin, self._examiner.backend.plugin)
        elif "scan" not in self.kinds:
            check_options(self._given.options, sources, None)
        # Only a model tells that what was scanned is no patient, whose name a file's may be.
        model = self._examiner.model if self.has_examiner else self._drawing
        self.may_name_files = model is not None and not model.may_be_patient
        self._close_ups = max(MOST_CLOSE_UPS // len(sources), FEWEST_CLOSE_UPS)

    def inspected(self, number: int, name: str, pictured: bool, meshed: bool) -> Sheet:
        source, given = self._sources[number], self._given
        shown = (self._close_ups, number < MOST_IN_3D) if pictured else None
        if self.kinds[number] == "volume":
            volume = load(source, "volume", lazy=True, options=given.options) if is_path(source) else source
            with naming(source) if is_path(source) else nullcontext():
                return self._of_volume(name, _placed(volume, given.voxel_size), None, shown, meshed)
        if self.has_examiner:
            return self._of_scan(name, source, shown)
        scan = loaded(source, "scan")
        return self._of_volume(name, self._reconstructed(scan), scan, shown, meshed)

    def _of_scan(self, name: str, source: Any, shown: tuple[int, bool] | None) -> Sheet:
        examination = self._examiner(source)
        found = self._plugin.checked(examination)
        with one_blas_thread():
            result = judged(name, scan_evidence(examination, found), self._demands)
        result = replace(result, registration=examination.registration.summary())
        if not shown:
            return Sheet(result)
        from ctsdk.inspection.pictures import scan_pictures

        return Sheet(result, scan_pictures(examination, result, *shown))

    @one_blas_thread()
    def _of_volume(
        self, name: str, volume: Volume, scan: Scan | None, shown: tuple[int, bool] | None, meshed: bool
    ) -> Sheet:
        given, holder = self._given, scan or self._drawing
        to_rig = np.eye(4) if scan is None else scan.part_pose

        def held(points: np.ndarray) -> np.ndarray:
            return in_fixture(given.fixture, moved(points, to_rig), 2 * max(volume.grid.voxel_size))

        sparse = None
        if scan is not None and not _is_dense(scan, volume.grid):
            sparse = f"Without a model, {len(scan)} views are too few to tell defects from streaks. Give the `object`."
        try:
            analysis = VolumeAnalysis(volume, self._drawing, self._demands, held, self._iso_value)
        except CtsdkError as error:
            raise CtsdkError(sparse or str(error)) from None
        regions = () if given.whole else given.roi or (holder.regions if holder else ())
        evidence = replace(analysis.evidence(regions), untrusted=sparse)
        result = replace(judged(name, evidence, self._demands), **analysis.measurements())
        sheet = Sheet(result, None, partial(_write_surface, analysis) if meshed else None)
        if not shown:
            return sheet
        from ctsdk.inspection.pictures import volume_pictures

        return replace(sheet, pictures=volume_pictures(analysis, scan, result, *shown))

    def _reconstructed(self, scan: Scan) -> Volume:
        from ctsdk.reconstruction.grids import scanned_box
        from ctsdk.reconstruction.reconstructing import reconstruct

        if scan.views.detector_shape[0] == 1:
            raise CtsdkError("A scan of one detector row has no volume to search. Give its model as `object`.")
        names = ("voxel_size", "material", "projector", "device", "options")
        run = partial(reconstruct, scan, **{name: getattr(self._given, name) for name in names})
        if not self._method and _is_dense(scan, scanned_box(scan)):
            with suppress(CtsdkError):  # it is no circle; any other fault comes again
                return run(method="fdk")
        return run(method=self._method or "tv")


def _is_dense(scan: Scan, grid: Grid) -> bool:
    pixel = max(float(np.median(scan.part_views.pixel_size_at(grid.center))), min(grid.voxel_size))
    return len(scan) >= VIEWS_PER_COLUMN * min(np.median(grid.extent) / pixel, max(scan.views.detector_shape))


def _placed(volume: Volume, voxel_size: float | None) -> Volume:
    if voxel_size is None or (volume.placed and np.allclose(volume.grid.voxel_size, voxel_size)):
        return volume
    if volume.placed:
        raise CtsdkError(f"The volume has its own voxel size, {volume.grid.voxel_size}. Leave out `voxel_size`.")
    return replace(volume, grid=Grid(volume.grid.shape, voxel_size), placed=True)


def _write_surface(analysis: VolumeAnalysis, path: Path) -> None:
    from ctsdk.io.formats.meshes import write_mesh
    from ctsdk.surfaces.meshing import mesh_of

    points, faces = mesh_of(analysis.segmentation.field)
    found = analysis.mapped(points)
    write_mesh(path, found.points, faces, analysis.volume.notice, deviation=found.deviation, thickness=found.thickness)
