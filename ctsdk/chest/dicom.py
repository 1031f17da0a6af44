"""Radiographs in DICOM, and the size of their pixels at the patient."""

import re
from pathlib import Path

import numpy as np
import pydicom
from scipy import ndimage

from ctsdk._base.errors import CtsdkError, reading
from ctsdk.chest.images import Radiograph, check_size, grey
from ctsdk.chest.projection import View

OTHER_MODALITIES = ("CT", "MR", "US", "PT", "NM", "MG")
# An upright chest stand: the tube's distance from the detector, and that of the middle of the chest.
SOURCE_DISTANCE_MM = 1800.0
CHEST_DISTANCE_MM = {"pa": 140.0, "lateral": 190.0}


def magnification(header: pydicom.Dataset, view: View) -> float:
    """How much larger the chest appears on the detector: as stated, else from the distances."""
    source = float(header.get("DistanceSourceToDetector") or 0)
    patient = float(header.get("DistanceSourceToPatient") or np.inf)
    # Devices write 1 when they do not know.
    for stated in (float(header.get("EstimatedRadiographicMagnificationFactor") or 0), source / patient):
        if 1 < stated < 2:
            return stated
    source = source if 700 <= source <= 4000 else SOURCE_DISTANCE_MM
    return source / (source - CHEST_DISTANCE_MM[view])


def spacing_at_patient(header: pydicom.Dataset, view: View) -> np.ndarray | None:
    """The steps between rows and between columns, in mm."""
    plain, imager = header.get("PixelSpacing"), header.get("ImagerPixelSpacing")
    if not (plain or imager):
        return None
    spacing = np.broadcast_to(np.array(plain or imager, float), 2)
    if not (np.isfinite(spacing).all() and 0 < spacing.max() < 4 * spacing.min()):
        return None
    # PS3.3, 10.7.1.1: a pixel spacing that differs from the detector's has been calibrated already.
    if plain and (header.get("PixelSpacingCalibrationType") or (imager and not np.allclose(plain, imager, 1e-3))):
        return spacing
    return spacing / magnification(header, view)


def _is_ap(header: pydicom.Dataset) -> bool:
    """By the view's position, or its code, or else the words of the series."""
    codes = [item.get("CodeMeaning") for item in header.get("ViewCodeSequence") or []]
    said = header.get("ViewPosition") or next(filter(None, codes), None) or header.get("SeriesDescription")
    return bool(re.search(r"(?i)(?<![a-z])(ap(?![a-z])|antero.?posterior)", str(said)))


def read_dicom_radiograph(path: Path, view: View) -> Radiograph:
    with reading(path, "a DICOM radiograph"):
        header = pydicom.dcmread(path, defer_size="1 MB")
        if header.get("Modality") in OTHER_MODALITIES:
            raise CtsdkError(f"{path} has the modality {header.Modality}. Give a chest radiograph.")
        if int(header.get("NumberOfFrames") or 1) > 1:
            raise CtsdkError(f"{path} holds several images. Give one radiograph in each file.")
        check_size((header.Rows, header.Columns), str(path))
        pixels = grey(header.pixel_array, str(path))
        spacing = spacing_at_patient(header, view)
    if header.PhotometricInterpretation == "MONOCHROME1":
        pixels = 1 - pixels
    if spacing is not None and not np.isclose(spacing[0], spacing[1], rtol=1e-3):
        pixels = ndimage.zoom(pixels, spacing / spacing.max(), order=1, mode="nearest", grid_mode=True)
    flipped = (header.get("PatientOrientation") or [""])[0].startswith("R")
    size = None if spacing is None else float(spacing.max())
    return Radiograph(pixels, str(path), size, flipped=flipped, ap=_is_ap(header))
