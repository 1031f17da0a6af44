"""Volumes in DICOM, .vgi and folders of slices, and volumes that stream."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import tifffile
import zarr

import ctsdk
from ctsdk.io.stores.store import StoredArray
from truth import Ellipsoids

GRID = ctsdk.Grid((5, 7, 9), (0.0125, 0.25, 2), (10.001, -20, 30))
VOLUME = ctsdk.Volume(np.random.default_rng(0).random(GRID.shape, "f4") - 0.1, GRID, metadata={"effective_energy": 88})


@pytest.mark.parametrize("extension", ["dcm", "vgi", "vol"])
@pytest.mark.parametrize("depth", [1, 5])
def test_volumes_keep_their_values_place_and_unit(tmp_path, extension, depth):
    volume = replace(VOLUME, data=VOLUME.data[:depth], grid=GRID[:depth, :, :])
    ctsdk.save(VOLUME, path := tmp_path / f"ma pièce.{extension}")
    back = ctsdk.load(ctsdk.save(volume, path, force=True))
    np.testing.assert_allclose(back.data, volume.data, atol=1e-5 * (extension == "dcm"))
    assert back.grid.matches(volume.grid) and back.description() == volume.description()


def test_pydicom_finds_each_value_where_it_is(tmp_path):
    slices = [pydicom.dcmread(file) for file in sorted(ctsdk.save(VOLUME, tmp_path / "ct.dcm").iterdir())]
    values = [pydicom.pixels.apply_modality_lut(image.pixel_array, image) for image in slices]
    np.testing.assert_allclose(values, VOLUME.data, atol=1e-5)
    image = slices[1]
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3))
    place = image.ImagePositionPatient + 8 * image.PixelSpacing[1] * across + 2 * image.PixelSpacing[0] * down
    np.testing.assert_allclose(place, GRID.point((1, 2, 8)))
    assert len({image.SOPInstanceUID for image in slices}) == 5 and "SyntheticData" not in image


def test_a_generated_ct_is_marked_as_derived_and_synthetic(tmp_path):
    from ctsdk.chest.result import NOTICE

    chest = replace(VOLUME, data=np.round(VOLUME.data * 2000 - 800), unit="HU", notice=NOTICE)
    path = ctsdk.save(chest, tmp_path / "ct.dcm")
    for image in map(pydicom.dcmread, path.iterdir()):
        assert image.ImageType[:2] == ["DERIVED", "SECONDARY"] and image.SyntheticData == "YES"
        assert image.SeriesDescription == image.ImageComments == NOTICE
    assert np.array_equal(ctsdk.load(path).data, chest.data)
    assert ctsdk.load(ctsdk.export(path, tmp_path / "ct.vgi")).notice == NOTICE


def test_a_real_series_exports_without_its_patient(real_data, tmp_path):
    folder = real_data / "dicom/Lung_Dx-A0002"
    original, path = pydicom.dcmread(folder / "1-01.dcm"), ctsdk.export(folder, tmp_path / "ct.dcm")
    written = b"".join(file.read_bytes()[:4096] for file in path.iterdir())
    for key in "PatientID", "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID":
        assert original.get(key).encode() not in written
    first, second = ctsdk.load(folder), ctsdk.load(path)
    assert np.array_equal(first.data, second.data) and first.grid.matches(second.grid) and second.unit == "HU"


@pytest.mark.parametrize("lost", [1, 3])
@pytest.mark.parametrize("kept", [None, 0, 700, -20])
def test_a_series_with_a_lost_or_cut_slice_is_refused(tmp_path, lost, kept):
    file = ctsdk.save(VOLUME, tmp_path / "ct.dcm") / f"ctsdk-{lost:05}.dcm"
    file.unlink() if kept is None else file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ctsdk.CtsdkError, match=r"ct\.dcm"):
        ctsdk.load(tmp_path / "ct.dcm")


def test_a_vol_file_is_the_bare_values_that_its_header_describes(tmp_path):
    lines = ctsdk.save(VOLUME, tmp_path / "part.vgi").read_text().splitlines()
    assert {"Size = 9 7 5", "Name = part.vol", "Datatype = float", "resolution = 2.0 0.25 0.0125"} <= set(lines)
    assert np.array_equal(np.fromfile(tmp_path / "part.vol", "<f4"), VOLUME.data.ravel())
    with pytest.raises(ctsdk.CtsdkError, match="an input"):
        ctsdk.export(tmp_path / "part.vgi", tmp_path / "part.vol", force=True)
    (tmp_path / "part.vgi").unlink()
    with pytest.raises(ctsdk.CtsdkError, match=r"part\.vol exists"):
        ctsdk.save(VOLUME, tmp_path / "part.vgi")


def test_a_header_by_ctsimu_is_read(tmp_path):
    scenario = pytest.importorskip("ctsimu.scenario").Scenario()
    tomogram = scenario.metadata.output.tomogram
    tomogram.set("datatype", "uint16")
    for axis, count, size in zip("xyz", (9, 7, 5), (0.1, 0.2, 0.3), strict=True):
        tomogram.dimensions.set(axis, count)
        tomogram.voxelsize.set(axis, size)
    scenario.write_recon_VGI("part", "part.raw", str(tmp_path / "part.vgi"))
    values = np.arange(315, dtype="<u2").reshape(5, 7, 9)
    values.tofile(tmp_path / "part.raw")
    volume = ctsdk.load(tmp_path / "part.vgi")
    assert np.array_equal(volume.data, values) and volume.grid == ctsdk.Grid((5, 7, 9), (0.3, 0.2, 0.1))


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("Name = part.vol", "Name = D:\\scans\\part.vol\r\nMirror = 0 1 1", VOLUME.data[::-1, ::-1]),
        ("Size = 9 7 5", "Size = 90000 70000 50000", "has 1,260 bytes"),
        ("Size = 9 7 5", "Size = 9 7 4", "has 1,260 bytes"),
        ("rotate = 1 0 0 0 1 0", "rotate = 0 1 0 -1 0 0", "rotate"),
        ("FileFormat = raw", "FileFormat = tiff", "only raw"),
    ],
)
def test_a_vgi_field_is_applied_or_refused(tmp_path, old, new, result):
    path = ctsdk.save(VOLUME, tmp_path / "part.vgi")
    path.write_text(path.read_text().replace(old, new))
    if isinstance(result, str):
        with pytest.raises(ctsdk.CtsdkError, match=result):
            ctsdk.load(path)
    else:
        assert np.array_equal(ctsdk.load(path).data, result)


def test_a_folder_of_slices_is_a_volume_once_it_has_a_voxel_size(tmp_path):
    (folder := tmp_path / "slices").mkdir()
    for index, image in enumerate(VOLUME.data, 8):
        tifffile.imwrite(folder / f"z{index}.tif", image)
    back = ctsdk.load(ctsdk.export(folder, tmp_path / "volume.nii", voxel_size=0.5))
    assert np.array_equal(back.data, VOLUME.data) and back.grid.voxel_size == (0.5, 0.5, 0.5)
    (folder / "z10.tif").unlink()
    with pytest.raises(ctsdk.CtsdkError, match="jump"):
        ctsdk.load(folder)


@pytest.mark.parametrize("extension", ["zarr", "nii.gz", "tif", "dcm", "vgi"])
def test_a_reconstruction_stands_in_for_the_cad_model(tmp_path, extension):
    grid = ctsdk.Grid((24, 30, 36), (1.2, 1, 1), (50, -8, 3))
    solid = Ellipsoids(1, grid.center, [(1, (1, 0, 0), (14, 10, 8), (0.2, 0.1, 0.4))]).volume(grid)
    noisy = 0.05 * solid + np.random.default_rng(0).normal(0, 0.002, grid.shape).astype("f4")
    part = ctsdk.import_part(ctsdk.save(ctsdk.Volume(noisy, grid), tmp_path / f"ct.{extension}"), "Al")
    assert part.volumes[0] == pytest.approx(4 / 3 * np.pi * 14 * 10 * 8, rel=0.03)
    np.testing.assert_allclose(part.grid.center, (51, -8, 3), atol=0.7)


def test_a_volume_streams_from_format_to_format(tmp_path, monkeypatch):
    depths, shape = [], (300, 4, 6)

    def watched(read):
        return lambda self, index: (depths.append(len(slab := read(self, index))), slab)[1]

    for lazy in ctsdk.Stack, StoredArray:
        monkeypatch.setattr(lazy, "__getitem__", watched(lazy.__getitem__))
    source = ctsdk.Volume(ctsdk.Stack(shape, lambda z: np.full(shape[1:], z)), ctsdk.Grid(shape))
    for extension in "zarr", "vgi", "tif", "npy":
        source = ctsdk.export(source, tmp_path / f"tall.{extension}")
    assert depths == [128, 128, 44] * 4 and np.array_equal(np.load(source)[:, 3, 5], np.arange(300))


@pytest.mark.parametrize("ours", [True, False])
def test_a_store_that_declares_an_absurd_size_is_refused_at_once(tmp_path, ours):
    group = zarr.open_group(path := ctsdk.save(VOLUME, tmp_path / "volume.zarr"))
    description = path / "0/zarr.json"
    description.write_text(
        description.read_text().replace("\n    7,", "\n    7000000,", 1).replace("\n    9\n", "\n    9000000\n", 1)
    )
    if not ours:
        del group.attrs["ctsdk"]
    for attempt in ctsdk.load, ctsdk.info, lambda path: ctsdk.export(path, tmp_path / "copy.vgi"):
        with pytest.raises(ctsdk.CtsdkError, match="missing" if ours else "GiB"):
            attempt(path)


def test_voxels_beyond_the_reach_of_32_bits_are_found(tmp_path):
    sparse = np.lib.format.open_memmap(tmp_path / "large.npy", "w+", np.uint8, (4200, 1024, 1024))
    sparse[4199, 1000, 3] = 7
    sparse.flush()
    volume = ctsdk.load(tmp_path / "large.npy", lazy=True)
    assert volume.grid.size > 2**32 and np.argwhere(volume.data[-1]).tolist() == [[1000, 3]]


def test_an_ome_zarr_of_the_previous_version_is_read(tmp_path):
    group = zarr.create_group(tmp_path / "old.zarr", zarr_format=2)
    group.create_array("s0", data=VOLUME.data[None])
    axes = [{"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "zyx")]
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 30, 20, 10]}]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
    volume = ctsdk.load(tmp_path / "old.zarr")
    assert np.array_equal(volume.data, VOLUME.data) and volume.grid.voxel_size == (0.03, 0.02, 0.01)
