"""Chests made of ellipsoids, whose sizes are known exactly, and DICOM files to hold them."""

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, generate_uid

import ctsdk

LUNG_AXES = (50, 70, 110)  # x, y, z in mm
BEAD = (100, -70, 60)  # on the patient's left, in front and high up


def ellipsoid(grid, centre, axes):
    return sum(((p - c) / a) ** 2 for p, c, a in zip(grid.coordinates(), centre, axes, strict=True)) <= 1


def chest(voxel_size=5.0, shape=(60, 64, 76), couch=True, heart=0, seed=None):
    """A body around the origin with a lung at x = ±75, and a heart that is `heart` mm wide."""
    grid = ctsdk.Grid(shape, voxel_size)
    hu = np.full(shape, -1000, np.float32)
    body = ellipsoid(grid, (0, 0, 0), (155, 110, np.inf))
    hu[body] = 40
    if seed is not None:  # large lumps, which make this another patient
        from scipy.ndimage import zoom

        lumps = np.random.default_rng(seed).uniform(-400, 900, (9, 9, 9))
        hu[body] = zoom(lumps, np.array(shape) / 9, order=0)[body]
    for x in (-75, 75):
        hu[ellipsoid(grid, (x, 0, 0), LUNG_AXES)] = -850
    if heart:
        hu[ellipsoid(grid, (15, -25, -20), (heart / 2, 60, 60))] = 40
    hu[ellipsoid(grid, BEAD, (10, 10, 10))] = 1400
    if couch:
        hu[np.broadcast_to(np.abs(grid.coordinates()[1] - 132.5) < 2.6, shape)] = 200
    return ctsdk.Volume(hu, grid, "HU")


def dicom(path, pixels, photometric="MONOCHROME2", bits=16, compress=None, **tags):
    header = pydicom.Dataset()
    header.SOPClassUID = CTImageStorage
    header.PatientName = "Secret^Name"
    header.set_pixel_data(pixels, photometric, bits)
    for key, value in tags.items():
        setattr(header, key, value)
    if compress:
        header.compress(compress)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def series(folder, volume, patient="SECRET-1", prone=False, leave_out=(), **tags):
    """Slices with shuffled names and numbers, and no extension. A prone patient is turned on the pixels."""
    uid, grid, turn = generate_uid(), volume.grid, -1 if prone else 1
    for z, number in enumerate(np.random.default_rng(0).permutation(grid.shape[0]).tolist()):
        if z not in leave_out:
            corner = (z, grid.shape[1] - 1, grid.shape[2] - 1) if prone else (z, 0, 0)
            placement = {
                "ImagePositionPatient": grid.point(corner).tolist(),
                "ImageOrientationPatient": [turn, 0, 0, 0, turn, 0],
                "PixelSpacing": list(grid.voxel_size[1:]),
            }
            names = {"Modality": "CT", "PatientID": patient, "SeriesInstanceUID": uid, "InstanceNumber": number}
            stored = np.round((volume.data[z, ::turn, ::turn] + 1024) * 2).astype(np.uint16)
            dicom(folder / f"{number}", stored, RescaleSlope=0.5, RescaleIntercept=-1024, **placement | names | tags)
    return folder
