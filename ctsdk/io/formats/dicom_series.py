"""CT series in DICOM, found by content wherever their files lie."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError
from scipy import ndimage

from ctsdk._base.errors import CtsdkError, reading, warn
from ctsdk._base.memory import require_memory
from ctsdk.data.volume import Volume
from ctsdk.io.formats.nifti import upright

LEAST_SLICES = 10
BRIDGED_GAP_MM = 6.0  # training data may lack slices, if they leave no longer gap than this
AIR = -1024
PRIVATE = (0x0011, "ctsdk")  # the block in which a series that ctsdk wrote describes itself


@dataclass
class Series:
    patient: str  # an identifier: for grouping only, never to be stored
    files: list[Path] = field(default_factory=list)


def find_series(files: Iterable[Path]) -> tuple[list[Series], list[Path]]:
    """The series among `files`, and the files that should be DICOM but cannot be read."""
    found: dict[str, Series] = {}
    unreadable = []
    for path in files:
        try:
            header = pydicom.dcmread(path, specific_tags=["SeriesInstanceUID", "PatientID", "StudyInstanceUID"])
            patient = str(header.get("PatientID") or header.get("StudyInstanceUID") or path.parent)
            found.setdefault(str(header.SeriesInstanceUID), Series(patient)).files.append(path)
        except Exception as error:
            foreign = isinstance(error, InvalidDicomError) and path.suffix.lower() != ".dcm"
            if not foreign and path.name != "DICOMDIR":
                unreadable.append(path)
    return list(found.values()), unreadable


def _slices(files: Sequence[Path], name: str) -> list[pydicom.FileDataset]:
    """The headers of the stack itself: a series may also hold a scout or a dose report."""
    headers = [pydicom.dcmread(path, stop_before_pixels=True) for path in files]
    if (modality := headers[0].get("Modality")) != "CT":
        raise CtsdkError(f"{name} is no CT: its modality is {modality or 'not stated'}.")
    if any("PerFrameFunctionalGroupsSequence" in header for header in headers):
        raise CtsdkError(f"{name} is a multi-frame (enhanced) CT. Convert it to NIfTI, as dcm2niix does.")
    headers = [
        header
        for header in headers
        if "LOCALIZER" not in header.get("ImageType", ()) and header.get("ImageOrientationPatient")
    ]
    layouts = [(h.Rows, h.Columns, *np.round([*h.ImageOrientationPatient, *h.PixelSpacing], 2)) for h in headers]
    usual = max(Counter(layouts).items(), key=lambda item: item[1], default=((), 0))[0]
    return [header for header, layout in zip(headers, layouts, strict=True) if layout == usual]


def _unit(header: pydicom.Dataset) -> str | None:
    """A CT that states no RescaleType is in HU. US stands for unspecified."""
    stated = str(header.get("RescaleType") or "HU").strip()
    return "HU" if stated.upper().startswith("HOUNSFIELD") else {"HU": "HU", "US": None}.get(stated.upper(), stated)


def _values(path: Path) -> np.ndarray:
    with reading(path, "a DICOM slice"):
        image = pydicom.dcmread(path)
        stored = image.pixel_array
        values = stored * np.float32(image.get("RescaleSlope") or 1) + np.float32(image.get("RescaleIntercept") or 0)
    # Scanners also label HU as unspecified, which their intercept gives away.
    air = AIR if _unit(image) == "HU" or (_unit(image) is None and (image.get("RescaleIntercept") or 0) <= -1000) else 0
    return np.where(stored == (image.get("PixelPaddingValue") or np.nan), air, values)


def read_dicom(path: Path) -> Volume:
    """The one series in a folder, or that of a file in it. No slice may be missing."""
    files = sorted(filter(Path.is_file, path.rglob("*") if path.is_dir() else path.parent.glob(f"*{path.suffix}")))
    found, unreadable = find_series(file for file in files if not file.name.startswith("."))
    for file in unreadable[:1]:
        raise CtsdkError(f"{file} is damaged or is not DICOM. Copy it again.")
    found = [series for series in found if path.is_dir() or path in series.files]
    if len(found) != 1:
        raise CtsdkError(f"{path} holds {len(found)} DICOM series. Give the folder of one, or of TIFF or PNG slices.")
    return read_series(found[0].files, str(path), least=1, bridged=0)


def read_series(files: Sequence[Path], name: str, least: int = LEAST_SLICES, bridged: float = BRIDGED_GAP_MM) -> Volume:
    """A series in its own unit. Slices are ordered by position, since names and numbers often are not."""
    with reading(files[0], "a CT series"):
        headers = _slices(files, name)
        scout = CtsdkError(f"{name} is a scout, or has fewer than {least} slices.")
        if len(headers) < least:
            raise scout
        headers.sort(key=lambda header: int(header.get("InstanceNumber") or 0))
        first = headers[0]
        across, down = np.reshape(first.ImageOrientationPatient, (2, 3)).astype(float)
        positions = np.array([header.ImagePositionPatient for header in headers], float)
        row_step, column_step = map(float, first.PixelSpacing)
        ours = PRIVATE[1] in first.private_creators(PRIVATE[0])
        own = json.loads(first.private_block(*PRIVATE)[1].value) if ours else {"unit": _unit(first)}
        numbers = np.array([int(header.get("InstanceNumber") or 0) for header in headers])
    if len(units := {_unit(header) or "US" for header in headers}) > 1:
        raise CtsdkError(f"{name} mixes slices in {' and '.join(sorted(units))}. Give each kind a folder of its own.")
    # Of slices at one position (copies, or later phases) the first is kept.
    normal = np.cross(across, down)
    order = np.unique(np.round(positions @ normal / min(0.01, row_step / 20)), return_index=True)[1]
    heights = positions[order] @ normal
    if len(order) < least:
        raise scout
    if ours and len(order) != first.ImagesInAcquisition:
        raise CtsdkError(f"{name} lacks slices: it has {len(order)} of {first.ImagesInAcquisition}. Copy it again.")
    gaps = np.diff(heights) if len(order) > 1 else np.array([float(first.get("SliceThickness") or 1)])
    step = _step(gaps)
    if (gap := _lost(gaps, np.abs(np.diff(numbers[order])), step).max(initial=0)) > bridged:
        raise CtsdkError(f"{name} lacks slices: there is a gap of {gap:.3g} mm. Copy it again.")
    if not bridged and gaps.max() > 1.1 * step:
        warn(f"{name} has slices {gaps.min():.3g} to {gaps.max():.3g} mm apart. It is resampled to {step:.3g} mm.")
    count = round(np.ptp(heights) / step) + 1
    require_memory(12.0 * count * first.Rows * first.Columns, f"Reading {name}", "Use thicker slices.")
    data = np.empty((count, first.Rows, first.Columns), np.float32)
    _fill(data, [Path(str(headers[index].filename)) for index in order], heights)

    # The step between positions, not the slices' normal, so that a tilted gantry's shear is undone.
    start, end = positions[order[[0, -1]]]
    onward = (end - start) / (count - 1) if count > 1 else step * normal
    axes = np.stack([across * column_step, down * row_step, onward], axis=1)
    image = nibabel.spatialimages.SpatialImage(data.T, nibabel.affines.from_matvec(axes, start))
    image = image.as_reoriented(nibabel.io_orientation(image.affine))
    return Volume(*upright(np.asarray(image.dataobj), image.affine), **own)


def _step(gaps: np.ndarray) -> float:
    """The usual distance between slices, or the finest if the series has several."""
    threes = np.lib.stride_tricks.sliding_window_view(np.pad(gaps, 1, "reflect"), 3)
    usual, finest = np.median(gaps), np.median(threes, axis=1).min()  # one short gap is no spacing
    return float(finest if finest < 0.9 * usual else usual)


def _lost(gaps: np.ndarray, counted: np.ndarray, step: float) -> np.ndarray:
    """The gaps that lost slices left. `counted` is how far the slices' numbers advance over each gap.

    Another spacing lasts for three steps or more, and the numbers run on through it.
    """
    local = np.maximum(ndimage.grey_opening(gaps, 3, mode="constant"), step)
    lost = gaps > 1.5 * local
    if counted.any():
        steps = counted / counted[counted > 0].min()
        for i in np.flatnonzero(steps > 1.5):
            lost[i] |= gaps[i] > 1.2 * local[i] or np.isclose(gaps[i] / steps[i], gaps, rtol=0.05).any()
    return gaps[lost]


def _fill(data: np.ndarray, files: list[Path], heights: np.ndarray) -> None:
    """Interpolate slices onto even steps, decoding each once and holding two at a time."""
    places = np.interp(np.linspace(heights[0], heights[-1], len(data)), heights, np.arange(len(files)))
    held: dict[int, np.ndarray] = {}
    for out, place in zip(data, places, strict=True):
        low, high = int(place + 1e-4), int(np.ceil(place - 1e-4))  # positions are rounded text
        held = {i: held[i] if i in held else _values(files[i]) for i in {low, high}}
        out[:] = held[low] + np.float32(place - low) * (held[high] - held[low])
