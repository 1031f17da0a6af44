"""CT series in DICOM, found by content wherever their files lie."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError

from ctsdk.data.volume import Volume
from ctsdk.errors import CtsdkError, reading
from ctsdk.formats.nifti import upright
from ctsdk.memory import require_memory

LEAST_SLICES = 10
BRIDGED_GAP_MM = 6.0  # uneven steps up to this are interpolated; a longer one means lost slices
AIR = -1024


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


def _hounsfield(path: Path) -> np.ndarray:
    with reading(path, "a DICOM slice"):
        image = pydicom.dcmread(path)
        stored = image.pixel_array
        hu = stored * np.float32(image.get("RescaleSlope") or 1) + np.float32(image.get("RescaleIntercept") or 0)
    return np.where(stored == (image.get("PixelPaddingValue") or np.nan), AIR, hu)


def read_series(files: Sequence[Path], name: str) -> Volume:
    """A series in HU. Slices are ordered by position, since names and numbers often are not."""
    with reading(files[0], "a CT series"):
        headers = _slices(files, name)
        scout = CtsdkError(f"{name} is a scout, or has fewer than {LEAST_SLICES} slices.")
        if len(headers) < LEAST_SLICES:
            raise scout
        headers.sort(key=lambda header: int(header.get("InstanceNumber") or 0))
        first = headers[0]
        across, down = np.reshape(first.ImageOrientationPatient, (2, 3)).astype(float)
        positions = np.array([header.ImagePositionPatient for header in headers], float)
        row_step, column_step = map(float, first.PixelSpacing)
    # Of slices at one position (copies, or later phases) the first is kept.
    heights, order = np.unique(np.round(positions @ np.cross(across, down), 2), return_index=True)
    if len(order) < LEAST_SLICES:
        raise scout
    gaps = np.diff(heights)
    step = np.median(gaps)
    if gaps.max() > max(1.5 * step, BRIDGED_GAP_MM):
        raise CtsdkError(f"{name} lacks slices: there is a gap of {gaps.max():.0f} mm. Copy it again.")
    count = round(np.ptp(heights) / step) + 1
    require_memory(12.0 * count * first.Rows * first.Columns, f"Reading {name}", "Use thicker slices.")
    data = np.empty((count, first.Rows, first.Columns), np.float32)
    _fill(data, [Path(str(headers[index].filename)) for index in order], heights)

    # The step between positions, not the slices' normal, so that a tilted gantry's shear is undone.
    start, end = positions[order[[0, -1]]]
    axes = np.stack([across * column_step, down * row_step, (end - start) / (count - 1)], axis=1)
    image = nibabel.spatialimages.SpatialImage(data.T, nibabel.affines.from_matvec(axes, start))
    image = image.as_reoriented(nibabel.io_orientation(image.affine))
    return Volume(*upright(np.asarray(image.dataobj), image.affine), unit="HU")


def _fill(data: np.ndarray, files: list[Path], heights: np.ndarray) -> None:
    """Interpolate slices onto even steps, decoding each once and holding two at a time."""
    places = np.interp(np.linspace(heights[0], heights[-1], len(data)), heights, np.arange(len(files)))
    held: dict[int, np.ndarray] = {}
    for out, place in zip(data, places, strict=True):
        low = min(int(place), len(files) - 2)
        held = {i: held[i] if i in held else _hounsfield(files[i]) for i in (low, low + 1)}
        out[:] = held[low] + np.float32(place - low) * (held[low + 1] - held[low])
