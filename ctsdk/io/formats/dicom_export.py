"""Volumes as DICOM CT series. They are always derived, and belong to no real patient."""

import hashlib
import io
import json
import math
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.valuerep import format_number_as_ds

from ctsdk._base.errors import CtsdkError
from ctsdk.data.stack import slabs
from ctsdk.data.volume import Volume
from ctsdk.io.formats.dicom_series import PRIVATE

LEVELS = 65535
SOFT_TISSUE_WINDOW = 40, 400  # its centre and width, in HU
RESCALE_TYPES = ("HU", "HU_MOD", "OD", "MGML", "Z_EFF", "ED", "EDW", "PCT")  # the units that DICOM has a term for
# The standard wants these present, and lets them be empty.
UNKNOWN = (
    "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "ReferringPhysicianName", "AccessionNumber",
    "PatientPosition", "PositionReferenceIndicator", "KVP", "AcquisitionNumber",
)  # fmt: skip


def _text(*numbers: float) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def write_series(folder: Path, volume: Volume) -> None:
    """A folder with a file a slice. Values are kept to the nearest HU, or else to 1/65,535 of their range."""
    low, high, whole = math.inf, -math.inf, True
    digest = hashlib.sha256(repr((volume.grid, volume.description())).encode())
    for _, slab in slabs(volume.data, "Finding the range"):
        if not np.isfinite(slab).all():
            raise CtsdkError("The volume holds values that are not finite, which DICOM cannot. Use .nii.gz or .tif.")
        low, high = min(low, float(slab.min())), max(high, float(slab.max()))
        whole = whole and bool((slab == np.round(slab)).all())
        digest.update(np.ascontiguousarray(slab).data)
    rounded = (whole or volume.unit == "HU") and high - low < LEVELS
    intercept, slope = _text(math.floor(low), 1) if rounded else _text(low, (high - low) / LEVELS or 1)

    header = _header(volume, digest.hexdigest())
    header.RescaleIntercept, header.RescaleSlope = intercept, slope
    window = SOFT_TISSUE_WINDOW if volume.unit == "HU" else ((low + high) / 2, high - low or 1)
    header.WindowCenter, header.WindowWidth = _text(*window)
    if not rounded or high - low < 1:
        header.VOILUTFunction = "LINEAR_EXACT"  # the default function counts in whole numbers, and needs a width of 1
    folder.mkdir()
    for start, slab in slabs(volume.data):
        for index, image in enumerate(slab, start):
            header.InstanceNumber = index + 1
            header.SOPInstanceUID = uid.generate_uid(entropy_srcs=[digest.hexdigest(), str(index)])
            header.ImagePositionPatient = _text(*volume.grid.point((index, 0, 0)))
            header.SliceLocation = header.ImagePositionPatient[2]
            levels = np.round((image.astype(float) - float(intercept)) / float(slope))
            header.PixelData = levels.clip(0, LEVELS).astype("<u2").tobytes()
            # Through memory, since pydicom puts a traceback in the message of a disk's error.
            header.save_as(encoded := io.BytesIO(), enforce_file_format=True)
            (folder / f"ctsdk-{index + 1:05}.dcm").write_bytes(encoded.getbuffer())


def _header(volume: Volume, digest: str) -> pydicom.Dataset:
    """What all slices share. Identifiers come from the values, so the same volume gives the same files."""
    header = pydicom.Dataset()
    header.file_meta = pydicom.dataset.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    synthetic = "synthetic" in volume.notice.lower()
    values = dict.fromkeys(UNKNOWN) | {
        **{
            f"{level}UID": uid.generate_uid(entropy_srcs=[digest, level])
            for level in ("StudyInstance", "SeriesInstance", "FrameOfReference")
        },
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["DERIVED", "SECONDARY", "AXIAL", *(["SYNTHETIC"] if synthetic else [])],
        "Manufacturer": "ctsdk",
        "PatientName": "SYNTHETIC^NOT FOR DIAGNOSIS" if synthetic else "ctsdk^volume",
        "PatientID": f"ctsdk-{digest[:12]}",
        "StudyID": "1",
        "SeriesNumber": 1,
        "SeriesDescription": volume.notice[:64] or f"ctsdk volume{f' in {volume.unit}' if volume.unit else ''}",
        "DerivationDescription": volume.notice[:1024] or "Written by ctsdk",
        "ImageComments": volume.notice,
        "ImagesInAcquisition": volume.grid.shape[0],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "SliceThickness": _text(volume.grid.voxel_size[0]),
        "PixelSpacing": _text(*volume.grid.voxel_size[1:]),
        "Rows": volume.grid.shape[1],
        "Columns": volume.grid.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleType": volume.unit if volume.unit in RESCALE_TYPES else "US",
        **({"SyntheticData": "YES"} if synthetic else {}),
    }
    for keyword, value in values.items():
        setattr(header, keyword, value)
    header.private_block(*PRIVATE, create=True).add_new(1, "UT", json.dumps(volume.description()))
    return header
