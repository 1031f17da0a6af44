"""Plans out and geometry in, checked against the formats' own definitions and against ctsimu."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk.io.formats.poses import MATRIX, read_angles, read_views
from truth import Ellipsoids, error, free_poses, rays

SHAPE = (6, 9)
IMAGES = np.zeros((5, *SHAPE), np.float32)
PIXELS = np.moveaxis(np.mgrid[:6, :9], 0, -1)[..., ::-1]  # column, row


def poses(seed=0, center=(30, -20, 10)):
    views = free_poses(5, seed, 200, 0.7, SHAPE, 0.3, center)
    return ctsdk.Trajectory.from_vectors(views.vectors * np.repeat([1, 1, 1, 1.5], 3), SHAPE)  # oblong pixels


def plan_of(views):
    return ctsdk.Plan(views, np.arange(len(views)))


def imported(geometry, **flags):
    return ctsdk.import_scan(IMAGES, geometry, line_integrals=True, **flags).views


def landing(matrices, views):
    """Where the matrices put a point on each pixel's ray."""
    source, directions = rays(views)
    points = np.concatenate([source + 170 * directions, np.ones((*views.shape, 1))], axis=-1)
    scaled = np.einsum("nij,nrcj->nrci", matrices, points)
    return scaled[..., :2] / scaled[..., 2:]


@given(st.integers(0, 10**6), st.sampled_from(["csv", "tsv", "txt", "npy", "xml", "json", "zarr"]))
def test_free_poses_survive_each_format(tmp_path, seed, extension):
    views = poses(seed)
    path = ctsdk.save(plan_of(views), tmp_path / f"plan é.{extension}", force=True)
    np.testing.assert_allclose(imported(path).vectors, views.vectors, atol=1e-7)


@pytest.mark.parametrize("extension", ["txt", "npy"])
def test_written_matrices_put_a_point_on_its_pixel(tmp_path, extension):
    path = ctsdk.export(plan_of(views := poses()), tmp_path / f"matrices.{extension}")
    matrices = np.load(path) if extension == "npy" else np.loadtxt(path).reshape(-1, 3, 4)
    np.testing.assert_allclose(landing(matrices, views), np.broadcast_to(PIXELS, (5, 6, 9, 2)), atol=1e-8)


@given(st.integers(0, 10**6), st.sampled_from([None, 0.7]))
def test_calibrated_matrices_give_the_same_rays_in_any_scale_and_sign(tmp_path, seed, pixel_size):
    views, random = poses(seed), np.random.default_rng(seed)
    matrices = views.matrices * random.choice([-1, 1], (5, 1, 1)) * 10 ** random.uniform(-4, 4, (5, 1, 1))
    np.savetxt(tmp_path / "p.csv", matrices.reshape(5, 12), delimiter=";", header=";".join(MATRIX).upper(), comments="")
    back = imported(tmp_path / "p.csv", pixel_size=pixel_size)
    for ours, true in zip(rays(back), rays(views), strict=True):
        np.testing.assert_allclose(ours, true, atol=1e-7)
    assert pixel_size is None or np.allclose(back.vectors, views.vectors)


def test_matrices_are_not_mistaken_for_views(tmp_path):
    np.savetxt(tmp_path / "p.csv", poses().matrices.reshape(5, 12), delimiter=",")
    with pytest.raises(ctsdk.CtsdkError, match="add the header p11"):
        imported(tmp_path / "p.csv")


def test_a_table_needs_a_scanner_to_become_matrices(tmp_path, scanner):
    table = ctsdk.save(plan_of(poses()), tmp_path / "plan.csv")
    with pytest.raises(ctsdk.CtsdkError, match="`scanner"):
        ctsdk.export(table, tmp_path / "plan.txt")
    back = ctsdk.load(ctsdk.export(table, tmp_path / "plan.txt", scanner=scanner)).views
    assert back.detector_shape == scanner.detector_shape and np.allclose(back.vectors, poses().vectors)


def test_a_robot_gets_positions_and_quaternions(tmp_path):
    path = ctsdk.save(plan_of(views := poses()), tmp_path / "plan.csv")
    table = np.genfromtxt(path, delimiter=",", names=True)
    beam = views.detector - views.source
    for tool, place, forward in ("source", views.source, beam), ("detector", views.detector, -beam):
        assert np.array_equal(np.column_stack([table[f"{tool}_p{axis}"] for axis in "xyz"]), place)
        quaternions = np.column_stack([table[f"{tool}_q{axis}"] for axis in "xyzw"])
        x, _, z = Rotation.from_quat(quaternions).as_matrix().transpose(2, 0, 1)
        assert (np.sum(z * forward, axis=1) > 0).all() and (np.sum(quaternions[1:] * quaternions[:-1], 1) >= 0).all()
        if tool == "source":
            np.testing.assert_allclose(np.cross(z, beam), 0, atol=1e-9)
        else:
            np.testing.assert_allclose([0.7 * x - views.u, z * 0 + np.sum(z * views.v, 1, keepdims=True)], 0, atol=1e-9)
    path.write_text(path.read_text().partition("\n")[2])
    assert np.array_equal(read_views(path, SHAPE).vectors, views.vectors)


@pytest.mark.parametrize("text", ["0\n0.5\n1\n", "Angle (°)\r\n0\r\n0,5\r\n1\r\n", "View;Angle [deg]\n1;0\n2;0,5\n3;1"])
def test_angles_as_people_save_them(tmp_path, text):
    (tmp_path / "angles.csv").write_text(text, encoding="utf-8")
    assert read_angles(tmp_path / "angles.csv").tolist() == [0, 0.5, 1]


def test_a_table_of_view_numbers_is_not_taken_for_angles(tmp_path):
    (tmp_path / "angles.csv").write_text("View\n1\n2\n3\n")
    with pytest.raises(ctsdk.CtsdkError, match="no column named angle"):
        read_angles(tmp_path / "angles.csv")


def test_short_headings_tell_the_source_from_the_detector(tmp_path):
    header = ",".join(f"{name}{axis}" for name in ("det", "src", "u", "v") for axis in "XYZ")
    swapped = poses().vectors[:, [3, 4, 5, 0, 1, 2, *range(6, 12)]]
    np.savetxt(tmp_path / "views.csv", swapped, delimiter=",", header=header)
    assert np.array_equal(imported(tmp_path / "views.csv").vectors, poses().vectors)


def test_every_flag_that_takes_an_angle_says_degrees():
    from typer.main import get_command

    from ctsdk_cli.main import app

    flags = [flag for command in get_command(app).commands.values() for flag in command.params]
    angular = [flag for flag in flags if any(word in flag.name for word in ("angle", "azimuth", "elevation", "tilt"))]
    assert len(angular) >= 3 and all("degree" in f"{flag.metavar} {flag.help}".lower() for flag in angular)


def ctsimu_rig(view):
    geometry = pytest.importorskip("ctsimu.geometry")
    rig, (source, center, u, v) = geometry.Geometry(), view.reshape(4, 3)
    rig.detector.set_size(SHAPE[1], SHAPE[0], np.linalg.norm(u), np.linalg.norm(v))
    rig.source.center, rig.detector.center = geometry.Vector(*source), geometry.Vector(*center)
    steps = (step / np.linalg.norm(step) for step in (u, v, np.cross(u, v)))
    rig.detector.u, rig.detector.v, rig.detector.w = (geometry.Vector(*step) for step in steps)
    # ctsimu's matrices are for a frame that is half a turn about z from its stage's.
    rig.stage.rotate_around_w(np.pi)
    rig.update()
    return rig


def test_openct_agrees_with_ctsimu_both_ways(tmp_path):
    views = poses(center=(0, 0, 0))
    facing = np.sum(np.cross(views.u, views.v) * (views.detector - views.source), axis=1, keepdims=True)
    views = ctsdk.Trajectory.from_vectors(np.hstack([views.vectors[:, :9], views.v * np.sign(facing)]), SHAPE)
    rigs = [ctsimu_rig(view) for view in views.vectors]
    from ctsimu.geometry import create_OpenCT_config

    names = [f"{letter}.tif" for letter in "badce"]
    theirs = create_OpenCT_config(
        rigs[0], str(tmp_path / "theirs.json"), projection_files=names, projection_dir="images", dark_image="dark.tif",
        bright_images=["flat.tif"], matrices=[rig.projection_matrix(mode="OpenCT") for rig in rigs],
    )  # fmt: skip
    ours = json.loads(ctsdk.save(plan_of(views), tmp_path / "ours.json").read_text())
    assert ours["OpenCTJSON"] == theirs["OpenCTJSON"]
    assert (
        all(ours[key].keys() == theirs[key].keys() for key in ("projections", "geometry"))
        and ours.keys() == theirs.keys()
    )
    np.testing.assert_allclose(ours["projections"]["matrices"], theirs["projections"]["matrices"], atol=1e-9)
    np.testing.assert_allclose(ours["geometry"]["detectorSize"], theirs["geometry"]["detectorSize"])

    (tmp_path / "images").mkdir()
    for name, level in (
        ("flat.tif", 1100),
        ("dark.tif", 100),
        *((f"images/{n}", 200 + 200 * i) for i, n in enumerate(names)),
    ):
        tifffile.imwrite(tmp_path / name, np.full(SHAPE, level, np.uint16))
    for arguments in [tmp_path / "theirs.json"], [tmp_path / "images", tmp_path / "theirs.json"]:
        scan = ctsdk.import_scan(*arguments)
        np.testing.assert_allclose(scan.views.vectors, views.vectors, atol=1e-7)
        np.testing.assert_allclose(np.exp(-scan.projections[:, 0, 0]), [0.1, 0.3, 0.5, 0.7, 0.9], rtol=1e-5)


@pytest.mark.parametrize(
    ("section", "change", "signs"),
    [
        ("geometry", {"mirrorDetectorAxis": "U"}, (-1, 1)),
        ("geometry", {"mirrorDetectorAxis": "UV"}, (-1, -1)),
        ("projections", {"detectorCoordinateFrame": "OriginAtDetectorCenter.VerticalAxisRunningUpwards"}, (1, -1)),
    ],
)
def test_openct_mirrors_are_applied(tmp_path, section, change, signs):
    path = ctsdk.save(plan_of(poses()), tmp_path / "plan.json")
    description = json.loads(path.read_text())
    description[section] |= change
    path.write_text(json.dumps(description))
    np.testing.assert_allclose(imported(path).vectors, poses().vectors * np.repeat([1, 1, *signs], 3), atol=1e-7)


NIKON = {
    "Name": "cube", "SrcToObject": 150, "SrcToDetector": 300, "DetectorPixelsX": 44, "DetectorPixelsY": 36,
    "DetectorPixelSizeX": 2.0, "DetectorPixelSizeY": 2.2, "Projections": 40, "InitialAngle": 12, "AngularStep": 9,
    "WhiteLevel": 60000, "OffsetZ": 3, "VirtualDetectorOffsetX": 1,
}  # fmt: skip


def nikon_file(folder, **changes):
    lines = ["[XTekCT]", *(f"{key}={value}" for key, value in (NIKON | changes).items()), "[Xrays]", "XraykV=160"]
    (folder / "cube.xtekct").write_text("\r\n".join(lines), encoding="utf-8")
    return folder / "cube.xtekct"


def nikon_views(folder, **changes):
    return ctsdk.load(nikon_file(folder, **changes)).views


def test_a_nikon_folder_needs_no_flags_and_finds_its_axis_if_told_to(tmp_path):
    true, shape = nikon_views(tmp_path, ObjectOffsetX=2.5), Ellipsoids(17)
    for index, image in enumerate(np.round(60000 * np.exp(-0.03 * shape.projections(true))), 1):
        tifffile.imwrite(tmp_path / f"cube_{index:04}.tif", np.uint16(image))
    tifffile.imwrite(tmp_path / "cube_slice.tif", np.zeros((5, 5), np.uint16))
    nikon_file(tmp_path, AutomaticCentreOfRotation=1)
    scan = ctsdk.import_scan(tmp_path)
    np.testing.assert_allclose(scan.views.vectors, true.vectors, atol=0.1)
    assert error(scan.projections, 0.03 * shape.projections(true)) < 1e-4 and scan.scanner.voltage == 160
    cropped = ctsdk.import_scan(path := nikon_file(tmp_path, ObjectOffsetX=2.5, RegionStartX=3, RegionPixelsX=30))
    assert cropped.views.detector_shape == (36, 30), path
    assert error(cropped.projections, 0.03 * shape.projections(cropped.views)) < 1e-4


def test_a_closing_nikon_frame_is_left_out_and_hides_no_lost_one(tmp_path):
    for index in range(1, 42):
        tifffile.imwrite(tmp_path / f"cube_{index:04}.tif", np.full((36, 44), 60000 - 100 * index, np.uint16))
    for source in tmp_path, nikon_file(tmp_path):
        passed = 60000 * np.exp(-ctsdk.import_scan(source).projections[:, 9, 9])
        np.testing.assert_allclose(passed, 60000 - 100 * np.arange(1, 41), atol=1)
    with pytest.raises(ctsdk.CtsdkError, match="41 images"):
        ctsdk.import_scan(nikon_file(tmp_path, AngularStep=5))
    (tmp_path / "cube_0017.tif").unlink()
    with pytest.raises(ctsdk.CtsdkError, match="jump from cube_0016"):
        ctsdk.import_scan(nikon_file(tmp_path))


def test_nikon_fields_move_the_axis_as_they_say(tmp_path):
    def axis(**changes):
        """Where two points of the axis land, in mm from the detector's centre along u and v, and their depths."""
        pixels, depths = nikon_views(tmp_path, **changes).project([[0, 0, 19.8], [0, 0, -19.8]])
        assert np.ptp(pixels, axis=0).max() < 1e-9
        return (pixels[0] - (17.5, 21.5))[:, ::-1] * (2, 2.2), depths[0]

    np.testing.assert_allclose(axis()[0], [[0, -39.6], [0, 39.6]], atol=1e-9)
    np.testing.assert_allclose(
        axis(CentreOfRotationTop=1.5, CentreOfRotationBottom=0.5)[0][:, 0], [1.5, 0.5], atol=1e-3
    )
    np.testing.assert_allclose(axis(ObjectOffsetX=0.7)[0][:, 0], 1.4)
    np.testing.assert_allclose(axis(ObjectRoll=2)[0][:, 0], np.sin(np.radians(2)) * np.array([-39.6, 39.6]))
    np.testing.assert_allclose(axis(ObjectTilt=30)[1], (150 + np.array([9.9, -9.9])) / 300)
    np.testing.assert_allclose(axis(DetectorOffsetX=3, DetectorOffsetY=1)[0], [[-3, -38.6], [-3, 40.6]])
    views = nikon_views(tmp_path, InitialAngle=0, AngularStep=90, Units="cm")
    np.testing.assert_allclose(views.source[:2], [[0, 1500, 0], [-1500, 0, 0]], atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"DetectorTilt": 0.3}, "DetectorTilt=0.3 cannot be applied"),
        ({"AngleFile_Use": True}, "AngleFile_Use"),
        ({"ObjectOffsetY": 1}, "ObjectOffsetY"),
        ({"ObjectOffsetX": 1, "CentreOfRotationTop": 9}, "contradict"),
        ({"SrcToObject": ""}, "does not give SrcToObject"),
        ({"SrcToObject": 400}, "must be larger"),
        ({"AngularStep": "nan"}, "AngularStep is 'nan'"),
        ({"Projections": 10**12}, "up to 1,000,000"),
        ({"DetectorPixelsX": 10**9}, "DetectorPixelsX"),
        ({"projections": 41}, "twice"),
    ],
)
def test_a_nikon_field_is_applied_or_refused(tmp_path, changes, cause):
    with pytest.raises(ctsdk.CtsdkError, match=f"cube.xtekct: .*{cause}"):
        nikon_views(tmp_path, **changes)


def test_the_real_nikon_file(real_data, tmp_path):
    path = real_data / "scans/nikon.xtekct"
    plan = ctsdk.load(path)
    assert plan.views.shape == (3142, 2000, 2000) and (plan.scanner.voltage, plan.scanner.filters) == (
        160,
        {"Cu": 0.25},
    )
    np.testing.assert_allclose(plan.views.pixel_size_at((0, 0, 0)), 0.0136091712918298)  # its own VoxelSizeX
    turned = np.unwrap(np.arctan2(-plan.views.source[:, 0], plan.views.source[:, 1]))
    np.testing.assert_allclose(np.degrees(turned[[0, -1]]), 5.8475 + np.array([0, 360 * 3141 / 3142]), atol=1e-4)
    (tmp_path / "typed.xtekct").write_text("\ufeff" + path.read_text().upper().replace(".", ",").replace("=", " = "))
    assert np.array_equal(ctsdk.load(tmp_path / "typed.xtekct").views.vectors, plan.views.vectors)
    with pytest.raises(ctsdk.CtsdkError, match="2000 x 2000 pixels, but these have 6 x 9"):
        imported(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<GantryAngle>", "<GantryAngle>1", "contradicts"),
        ("<Projection>", "<Projection><CollimationUInf>4</CollimationUInf>", "CollimationUInf cannot be applied"),
        ('version="3"', 'version="1"', "version 2 or 3"),
        ("</RTKThreeDCircularGeometry>", "", "damaged"),
        ("ctsdk:", "", "`pixel_size`"),
    ],
)
def test_an_rtk_field_is_applied_or_refused(tmp_path, old, new, cause):
    path = ctsdk.save(plan_of(poses()), tmp_path / "plan.xml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ctsdk.CtsdkError, match=f"plan.xml.*{cause}"):
        imported(path)


@pytest.mark.parametrize("extension", ["csv", "txt", "npy", "xml", "json", "xtekct"])
@pytest.mark.parametrize("content", [b"", b"[]", bytes(range(256))])
def test_a_file_that_is_no_geometry_is_named(tmp_path, extension, content):
    (path := tmp_path / f"odd.{extension}").write_bytes(content)
    with pytest.raises(ctsdk.CtsdkError, match=path.name):
        imported(path)


class VendorOptions(ctsdk.Options):
    gain: float = 1


class Vendor(ctsdk.Format):
    name, holds, extensions = "vendor", "scan", (".vendor.json",)
    options: VendorOptions

    def read(self, path: Path):
        views = ctsdk.Trajectory.from_vectors(json.loads(path.read_text()), SHAPE)
        return ctsdk.Scan(ctsdk.Stack(views.shape, lambda view: np.full(SHAPE, view * self.options.gain)), views)

    def write(self, path: Path, value):
        path.write_text(json.dumps(value.views.vectors.tolist()))


def test_a_vendors_format_is_a_plugin(tmp_path, monkeypatch):
    from ctsdk.interfaces.registry import registry

    monkeypatch.setitem(registry().classes("format"), "vendor", Vendor)
    path = ctsdk.export(ctsdk.Scan(IMAGES, poses()), tmp_path / "a.vendor.json")
    assert ctsdk.import_kind([path], {}, {}) == "scan" and ctsdk.info(path)["views"] == 5
    scan = ctsdk.import_scan(path, bin=3, options={"vendor.gain": "0.5"}, output=tmp_path / "scan.zarr")
    assert scan.views.shape == (5, 2, 3) and scan.projections[:, 0, 0].tolist() == [0, 0.5, 1, 1.5, 2]
    with pytest.raises(ctsdk.CtsdkError, match="`options` vendro"):
        ctsdk.import_scan(path, options={"vendro.gain": 2})
