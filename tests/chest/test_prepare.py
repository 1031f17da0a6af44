"""From folders of scans to datasets."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import RLELossless

import ctsdk
from chest import phantoms
from ctsdk.chest import preparing
from ctsdk.chest.identity import is_among
from ctsdk.chest.sources import find_sources, read_ct
from ctsdk.chest.splits import listed_split, random_split


@pytest.mark.parametrize("tags", [{"prone": True}, {"compress": RLELossless}])
def test_a_series_is_read_in_hu_and_in_place(tmp_path, tags):
    volume = phantoms.chest((10, 5, 4), (30, 64, 90))
    read = read_ct(phantoms.series(tmp_path, volume, **tags))
    assert read.grid.matches(volume.grid)
    assert np.array_equal(read.data, volume.data)


def test_a_jpeg_lossless_series_is_read(tmp_path):
    import gdcm

    volume = phantoms.chest(10, (12, 32, 38))
    for path in phantoms.series(tmp_path, volume).iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert np.array_equal(read_ct(tmp_path).data, volume.data)


def test_a_short_gap_is_bridged_and_a_long_one_refused(tmp_path):
    grid = ctsdk.Grid((20, 8, 8), 2.5)
    ramp = ctsdk.Volume(np.broadcast_to(4 * grid.coordinates()[2], grid.shape), grid, "HU")
    assert np.allclose(read_ct(phantoms.series(tmp_path / "a", ramp, leave_out=[7])).data, ramp.data)
    with pytest.raises(ctsdk.CtsdkError, match="gap of 10 mm"):
        read_ct(phantoms.series(tmp_path / "b", ramp, leave_out=[7, 8, 9]))


def test_a_download_is_prepared_without_identifiers_and_bad_series_are_listed(tmp_path):
    folder, small = tmp_path / "Secret download", phantoms.chest(10, (12, 32, 38))
    for name, patient, seed in (("a/first", "SECRET-1", 1), ("a/second", "SECRET-1", 2), ("b", "SECRET-2", 3)):
        phantoms.series(folder / name, phantoms.chest(10, (30, 32, 38), seed=seed), patient)
    phantoms.series(folder / "scout", small, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    phantoms.series(folder / "mri", small, Modality="MR")
    cut = phantoms.series(folder / "cut", small) / "3"
    cut.write_bytes(cut.read_bytes()[:-500])
    phantoms.series(folder / "belly", ctsdk.Volume(np.where(small.data == -850, 0, small.data), small.grid))
    (folder / "broken.nii.gz").write_text("not a volume")
    (folder / "b" / "annotations.xml").write_text("<xml/>")

    result = ctsdk.prepare(folder, tmp_path / "out.zarr")

    reasons = {entry["source"].rpartition("/")[2]: entry["reason"] for entry in result["skipped"]}
    words = {"scout": "is a scout", "mri": "MR", "cut": "damaged", "belly": "no lungs", "broken.nii.gz": "damaged"}
    assert reasons.keys() == words.keys()
    assert all(word in reasons[name] for name, word in words.items())
    first, second, other = ctsdk.chest.Dataset(tmp_path / "out.zarr").cases
    assert (first.patient, first.split) == (second.patient, second.split)
    assert other.split != first.split
    assert np.array_equal(first.read(16)[16:-16, 16:-16, 16:-16], first.read())
    for path in (tmp_path / "out.zarr").rglob("*"):
        assert b"secret" not in (path.name.encode() + (path.read_bytes() if path.is_file() else b"")).lower()
    assert {path.name for path in tmp_path.iterdir()} == {folder.name, "out.zarr"}


def test_a_stopped_run_goes_on_and_copies_of_a_scan_are_one_patient(tmp_path, monkeypatch):
    for name, seed in (("a", 1), ("b", 2), ("copy of a", 1)):
        ctsdk.save(phantoms.chest(seed=seed), tmp_path / "in" / f"{name}.nii")
    real, read = preparing._cube, []

    def stop_at_the_second(source):
        read.append(source.path.stem)
        if len(read) == 2:
            raise KeyboardInterrupt
        return real(source)

    monkeypatch.setattr(preparing, "_cube", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        ctsdk.prepare(tmp_path / "in", tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()
    assert ctsdk.prepare(tmp_path / "in", tmp_path / "out.zarr")["resumed"] == 1
    assert read == ["a", "b", "b", "copy of a"]
    assert [case.patient for case in ctsdk.chest.Dataset(tmp_path / "out.zarr").cases] == [1, 2, 1]


@settings(max_examples=50)
@given(st.lists(st.integers(0, 500), min_size=3, unique=True), st.integers(0, 9))
def test_a_random_split_fills_every_part_whatever_the_order(patients, seed):
    split = random_split(patients, seed)
    assert split == random_split(patients[::-1] * 2, seed)
    assert split.keys() == set(patients)
    assert set(split.values()) == {"train", "validation", "test"}


def test_the_split_has_the_papers_counts():
    names = list(random_split(range(1010), 0).values())
    assert [names.count(name) for name in ("train", "validation", "test")] == [707, 202, 101]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,split\na.nii,train\nsub/b.nii.gz,test\n", ["train", "test"]),
        ("\ufeffOur cases\r\n\r\nSplit;File\r\n Val ;A\r\nTEST;sub\\b.nii.gz\r\n", ["validation", "test"]),
        ("file,split\na.nii,trian\n", "line 2"),
        ("file,split\na.nii,train\na.nii,test\n", "line 3"),
        ("file,patient,split\na.nii,p,train\nb.nii.gz,P,test\n", "two splits"),
        ("name,split\na.nii,train\n", "no column file"),
    ],
)
def test_a_listed_split_is_followed_or_refused(tmp_path, text, expected):
    (tmp_path / "sub").mkdir()
    for name in ("a.nii", "sub/b.nii.gz"):
        (tmp_path / name).touch()
    (tmp_path / "patients.csv").write_text(text, encoding="utf-8")
    found = find_sources(tmp_path)[0]
    if isinstance(expected, str):
        with pytest.raises(ctsdk.CtsdkError, match=expected):
            listed_split(tmp_path, found)
    else:
        sources, splits = listed_split(tmp_path, found)
        assert [splits[source.patient] for source in sources] == expected


def test_a_real_scan_is_the_same_case_as_dicom_and_as_nifti(tmp_path, real_data):
    shutil.copytree(real_data / "dicom", tmp_path / "in", copy_function=shutil.copyfile)
    (tmp_path / "in").chmod(0o755)
    for name in ("Lung_Dx-A0001", "Lung_Dx-A0002"):
        shutil.copy(real_data / "chest" / f"{name}.nii.gz", tmp_path / "in")
    ctsdk.prepare(tmp_path / "in", tmp_path / "out.zarr")
    other, nifti, dicom = ctsdk.chest.Dataset(tmp_path / "out.zarr").cases
    assert ctsdk.chest.psnr(dicom.read(), nifti.read()) > 40
    assert is_among(dicom.id, [nifti.id])
    assert not is_among(dicom.id, [other.id])
