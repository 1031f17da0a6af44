import json
from dataclasses import fields, replace

import nibabel
import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from hypothesis import given
from hypothesis import strategies as st

import ctsdk
from ctsdk._base.tables import read_numbers
from ctsdk.io.formats.poses import COLUMNS, read_part_pose, read_views
from ctsdk.io.outputs import staged

GRID = ctsdk.Grid((5, 7, 9), (0.5, 0.25, 2), (10, -20, 30))
VOLUME = ctsdk.Volume(np.random.default_rng(0).random(GRID.shape, "f4"), GRID)


def assert_same(a, b):
    if isinstance(a, ctsdk.Part | ctsdk.Plan | ctsdk.Scan | ctsdk.Volume | ctsdk.Trajectory):
        for field in fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, ctsdk.Scanner):
        assert a.model_dump() == b.model_dump()
    else:
        assert np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b


def test_stores_lose_nothing(tmp_path, gear, plan, scan):
    steel = ctsdk.Material.parse("steel")
    assembly = replace(
        gear, fractions=gear.fractions * np.float32([[[[0.25]]], [[[0.5]]]]), materials=(*gear.materials, steel)
    )
    for value in assembly, plan, scan, VOLUME:
        assert_same(value, ctsdk.load(ctsdk.save(value, tmp_path / "a é.zarr", force=True)))


def test_a_volume_is_valid_ome_zarr_that_reads_without_our_header(tmp_path):
    path = ctsdk.save(VOLUME, tmp_path / "volume.zarr")
    yaozarrs.validate_ome_json((path / "zarr.json").read_text())
    del zarr.open_group(path).attrs["ctsdk"]
    assert ctsdk.load(path).grid.matches(GRID)


@pytest.mark.parametrize("extension", ["nii.gz", "NII", "tif", "npy"])
@pytest.mark.parametrize("window", [np.s_[:, :, :], np.s_[:1, :, :], np.s_[:3, :, :3]])
def test_volumes_survive_each_format(tmp_path, extension, window):
    volume = ctsdk.Volume(VOLUME.data[window], GRID[window], metadata={"effective_energy": 88.5})
    back = ctsdk.load(ctsdk.export(volume, tmp_path / f"volume.{extension}"))
    assert np.array_equal(back.data, volume.data)
    assert back.grid.matches(volume.grid) == back.placed == (back.metadata == volume.metadata) == (extension != "npy")
    assert ctsdk.compare(back, volume).rmse == 0


def test_other_programs_find_a_voxel_where_it_is(tmp_path):
    image = nibabel.load(ctsdk.save(VOLUME, tmp_path / "volume.nii.gz"))
    assert image.get_fdata()[8, 2, 1] == VOLUME.data[1, 2, 8]
    np.testing.assert_allclose(image.affine @ (8, 2, 1, 1), (-18, 20.25, 29.5, 1))  # RAS
    nibabel.as_closest_canonical(image.as_reoriented([[2, -1], [0, 1], [1, 1]])).to_filename(tmp_path / "ras.nii")
    image.as_reoriented([[2, -1], [0, 1], [1, 1]]).to_filename(tmp_path / "turned.nii")
    for name in "ras.nii", "turned.nii":
        back = ctsdk.load(tmp_path / name)
        assert np.array_equal(back.data, VOLUME.data) and back.grid.matches(GRID)
    with tifffile.TiffFile(ctsdk.save(VOLUME, tmp_path / "volume.tif")) as file:
        assert (file.pages[0].resolution, file.imagej_metadata["spacing"]) == ((0.5, 4), 0.5)


def test_a_scan_is_read_view_by_view(tmp_path, scan):
    path = ctsdk.save(scan, tmp_path / "scan.zarr")
    (path / "projections/c/7/0/0").write_bytes(b"cut")
    stored = ctsdk.load(path)
    assert np.array_equal(stored.read(6)[0], scan.projections[6])
    with pytest.raises(ctsdk.CtsdkError, match=r"scan\.zarr is damaged"):
        stored.read(7)


@pytest.mark.parametrize("damage", ["delete", "cut", "flip"])
def test_no_damage_to_a_store_goes_unnoticed(tmp_path, gear, plan, scan, damage):
    small = replace(scan, projections=scan.projections[:2], views=scan.views[:2])
    for value in gear, plan, small, VOLUME:
        path = ctsdk.save(value, tmp_path / "store.zarr", force=True)
        for file in (file for file in path.rglob("*") if file.is_file() and (damage != "flip" or not file.suffix)):
            whole = file.read_bytes()
            file.unlink()
            if damage != "delete":
                file.write_bytes(whole[:-9] + (b"" if damage == "cut" else bytes([whole[-9] ^ 1]) + whole[-8:]))
            with pytest.raises(ctsdk.CtsdkError, match=r"store\.zarr"):
                ctsdk.export(path, tmp_path / "copy.zarr")
            file.write_bytes(whole)
    assert list(tmp_path.iterdir()) == [path]


def test_a_newer_store_is_refused(tmp_path):
    path = ctsdk.save(VOLUME, tmp_path / "volume.zarr")
    description = json.loads((path / "zarr.json").read_text())
    description["attributes"]["ctsdk"]["format_version"] += 1
    (path / "zarr.json").write_text(json.dumps(description))
    with pytest.raises(ctsdk.CtsdkError, match="newer ctsdk"):
        ctsdk.load(path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_keeps_the_previous_output(tmp_path, failure):
    path = ctsdk.save(VOLUME, tmp_path / "volume.zarr")
    with pytest.raises((KeyboardInterrupt, ctsdk.CtsdkError)), staged(path, force=True) as draft:
        draft.mkdir()
        raise failure
    assert_same(VOLUME, ctsdk.load(path))
    assert list(tmp_path.iterdir()) == [path]


def test_outputs_need_force_and_never_replace_inputs_or_other_folders(tmp_path):
    path = ctsdk.save(VOLUME, tmp_path / "volume.zarr")
    (tmp_path / "link.zarr").symlink_to(path)
    (tmp_path / "photos.zarr").mkdir()
    (tmp_path / "photos.zarr" / "album.json").touch()
    with pytest.raises(ctsdk.CtsdkError, match="`force"):
        ctsdk.save(VOLUME, path)
    for output in path, tmp_path / "link.zarr", path / "inside.npy":
        with pytest.raises(ctsdk.CtsdkError, match="an input"):
            ctsdk.export(path, output, force=True)
    with pytest.raises(ctsdk.CtsdkError, match="is kept"):
        ctsdk.export(path, tmp_path / "photos.zarr", force=True)


def test_a_csv_plan_has_the_promised_columns_and_simulates_with_its_scanner(tmp_path, gear, plan, scan, scanner):
    path = ctsdk.export(plan, tmp_path / "plan.csv")
    assert path.read_text().startswith(
        "source_x,source_y,source_z,detector_x,detector_y,detector_z,u_x,u_y,u_z,v_x,v_y,v_z"
    )
    assert np.array_equal(np.loadtxt(path, delimiter=",", skiprows=1)[:, :12], plan.views.vectors)
    with pytest.raises(ctsdk.CtsdkError, match="`scanner"):
        ctsdk.simulate(gear, path)
    assert np.array_equal(ctsdk.simulate(gear, path, scanner=scanner).projections, scan.projections)


@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), (", ", ".")]),
    st.none() | st.permutations(range(12)),
    st.sampled_from([str, str.upper, lambda name: f'"{name.replace("_", " ").title()} (mm)"']),
    st.sampled_from(["", "Robot cell 2, 2027-01-02\n\n", "# poses\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_pose_tables_as_people_save_them(tmp_path, plan, marks, order, heading, title, newline, encoding):
    separator, decimal = marks
    rows = [[repr(number).replace(".", decimal) for number in row] for row in plan.views.vectors[:3].tolist()]
    if order:
        rows = [[row[column] for column in order] for row in [[heading(name) for name in COLUMNS], *rows]]
    (tmp_path / "poses.csv").write_bytes((title + newline.join(map(separator.join, rows))).encode(encoding))
    assert np.array_equal(read_views(tmp_path / "poses.csv", (9, 9)).vectors, plan.views.vectors[:3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n", "line 3: b is empty"),
        ("a,b\n1,2\n3,x\n", "line 3: 'x'"),
        ("1,2\n# a note\n#DIV/0!,4\n", "line 3: '#DIV/0!'"),
        ("1,nan\n3,4\n", "line 1: 'nan'"),
        ("0,1,2\n1,3,4\n", "3 cells"),
        ("a,b\n1,5,2,5\n", "more cells"),
        ("a;b\n3,000;2\n", "decimals or thousands"),
        ("a;b\n1,5;2.5\n", "written like the others"),
        ("b,c\n1,2\n", "no column a"),
        ("a (cm),b\n1,2\n", "'cm'"),
    ],
)
def test_doubtful_tables_name_the_cause(tmp_path, text, cause):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        read_numbers(tmp_path / "table.csv", ("a", "b"), "mm")


@pytest.mark.parametrize(
    "pose", [np.diag([2, 2, 2, 1]), np.diag([-1, 1, 1, 1]), np.eye(4) + np.eye(4, k=-3), np.eye(3)]
)
def test_a_pose_must_be_rigid(pose):
    with pytest.raises(ctsdk.CtsdkError, match="`part_pose"):
        read_part_pose(pose)


def test_a_scan_exports_its_line_integrals(tmp_path, scan):
    stored = ctsdk.save(scan, tmp_path / "scan.zarr")
    assert np.array_equal(np.load(ctsdk.export(stored, tmp_path / "scan.npy")), scan.projections)
    assert np.array_equal(tifffile.imread(ctsdk.export(stored, tmp_path / "scan.tif")), scan.projections)
