"""Waygate's, Bruker's and RX Solutions' folders, made up and real."""

import re
from functools import cache

import numpy as np
import pytest
import tifffile

import ctsdk
from turntable import BLOCK, LEVEL, readings, views

SHAPE, ANGLES = (64, 72), np.arange(24) * 15.0
PCA = f"""[Geometry]\nFDD=280\nFOD=140\nVoxelSizeX=0.5\nVoxelSizeY=0.5\nCalibValue=-2\ncx=35.5\ncy=31.5\nTilt=0
[CalibValue]\nNumberImages=18\n[CT]\nNumberImages=24\nRotationSector=360\n[Image]\nDimX=72\nDimY=64\nFreeRay={LEVEL}
[Helixscan]\nActive=0\n[Xray]\nVoltage=150\nFilter=0.7 mm Cu"""
LOG = f"""[System]\nCamera Pixel Size (um)=500\n[Acquisition]\nFilename Prefix=part\nNumber Of Files=  25
Number Of Rows= 64\nNumber Of Columns= 72\nCamera binning=2x2\nObject to Source (mm)=140\nCamera to Source (mm)=280
Image Pixel Size (um)=500\nRotation Step (deg)=15\nRotation Direction=CC\nScanning Trajectory=ROUND
Reference Intensity={LEVEL}\nSource Voltage (kV)= 150\nFilter=Cu 0.5 + Cu 0.2"""
XML = '<unireconstruction><conebeam><correction offsetX="-2" offsetY="0" tiltZ="0"/></conebeam></unireconstruction>'
TRUE = views(ANGLES, slide=2)


@cache
def counts():
    return np.uint16(readings(BLOCK, TRUE, shape=SHAPE))


def geom_csv():
    source, middle, u, v = views(ANGLES).swapaxes(0, 1)
    points = np.stack([source, middle, middle - 32 * v, middle + 36 * u], axis=1)[..., [1, 2, 0]] + (0, -150, 0)
    rows = [
        f"G:\\Tomo\\Proj\\part{index:05}.tif;{';'.join(map(str, row.ravel()))};" for index, row in enumerate(points)
    ]
    headings = "name;;source;;;Imager Center;;;Imager Top;;;Imager Right;;;", ";x;y;z" * 4
    return "\n".join([*headings, *rows, rows[0].replace("Proj", "Ref")])


FILES = {
    "waygate": {
        "part.pca": PCA,
        "part.pcp": "ImgNr\tRotPos\tU\n" + "".join(f"{i + 1}\t{15 * i}\t150\n" for i in range(25)),
    },
    "bruker": {"part.log": LOG, "part_rec.log": LOG, "backup.log": "copied"},
    "rx": {"geom.csv": geom_csv(), "unireconstruction.xml": XML},
}


def folder_of(vendor, folder, change=lambda text: text):
    for name, text in FILES[vendor].items():
        (folder / name).write_text(change(text), encoding="utf-8", newline="\r\n")
    (inner := folder / "Proj" if vendor == "rx" else folder).mkdir(exist_ok=True)
    for index, image in enumerate([*counts(), counts()[0]][: 24 if vendor == "rx" else 25]):
        tifffile.imwrite(inner / f"part{index:05}.tif", image)
    tifffile.imwrite(folder / "part_preview.tif", np.zeros((5, 5), np.uint8))
    return folder


@pytest.mark.filterwarnings("ignore:Without `flat`")
@pytest.mark.parametrize("vendor", FILES)
@pytest.mark.parametrize("change", [str, str.upper, lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text)])
def test_a_folder_needs_no_flags(tmp_path, vendor, change):
    folder_of(vendor, tmp_path, lambda text: text if text == XML else change(text))
    assert ctsdk.import_kind([tmp_path], {}, {}) == "scan"
    scan = ctsdk.import_scan(tmp_path)
    np.testing.assert_allclose(scan.projections, -np.log(counts() / LEVEL), atol=0.005)
    assert scan.metadata["center_of_rotation"] == pytest.approx(33.5, abs=0.1) and "step_reversed" not in scan.metadata
    if vendor != "bruker":  # whose log does not place the axis
        np.testing.assert_allclose(scan.views.vectors, TRUE.reshape(-1, 12), atol=1e-6)
    assert vendor == "rx" or (scan.scanner.voltage, scan.scanner.filters) == (150, {"Cu": 0.7})


@pytest.mark.parametrize(
    ("vendor", "old", "new", "cause"),
    [
        ("waygate", "Tilt=0", "Tilt=0.4", "Tilt=0.4 cannot be applied"),
        ("waygate", "Active=0", "Active=1", "Helixscan"),
        ("waygate", "FOD=140", "", "does not give FOD"),
        ("waygate", "DimX=72", "DimX=70", "64 x 70 pixels"),
        ("bruker", "ROUND", "SPIRAL", "SPIRAL cannot be applied"),
        ("bruker", "=CC", "=left", "CW or CC"),
        ("rx", 'tiltZ="0"', 'tiltZ="1"', "tiltZ=1 cannot be applied"),
        ("rx", "part00007", "part00070", "part00070.tif, which is not in"),
    ],
)
def test_a_field_is_applied_or_refused(tmp_path, vendor, old, new, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.import_scan(folder_of(vendor, tmp_path, lambda text: text.replace(old, new)))


@pytest.mark.parametrize("vendor", FILES)
def test_a_closing_frame_hides_no_lost_one(tmp_path, vendor):
    next(folder_of(vendor, tmp_path).rglob("part00011.tif")).unlink()
    with pytest.raises(ctsdk.CtsdkError, match=r"part0001[01]\.tif"):
        ctsdk.import_scan(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "pitch", "voxel", "turn", "tube"),
    [
        ("waygate-vtomex.pca", (2000, 2024, 1600), 0.2, 0.00559693, 360, (100, {"Cu": 0.1})),
        ("waygate-other.pca", (1200, 1900, 1100), 0.2, 0.02637679, 360, (190, {"Cu": 0.5})),
        ("bruker-2214.log", (1104, 1944, 3072), 0.0748, 0.00834876, -220.8, (70, {})),
        ("rx-solutions/unireconstruction.xml", (1120, 2872, 1432), 0.15, 0.056937, 360, None),
    ],
)
def test_real_files_agree_with_their_own_sizes(real_data, name, shape, pitch, voxel, turn, tube):
    from ctsdk.io.files import read_geometry

    told = read_geometry(real_data / "vendors" / name, shape[1:], None)
    assert told.views.shape == shape and tube == (told.scanner and (told.scanner.voltage, told.scanner.filters))
    np.testing.assert_allclose(np.linalg.norm([told.views.u, told.views.v], axis=2), pitch, rtol=1e-3)
    np.testing.assert_allclose(told.views.pixel_size_at((0, 0, 0)), voxel, rtol=1e-3)
    angles = np.degrees(np.unwrap(np.arctan2(told.views.source[:, 1], told.views.source[:, 0])))
    assert np.diff(angles).mean() * shape[0] == pytest.approx(turn, abs=0.01)
