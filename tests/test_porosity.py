"""Volumes that were made without ctsdk: their pores, their surface, and its comparison with the model."""

import csv
import json

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import ctsdk
import volumes
from commands import run
from ctsdk.surfaces.morphology import dilated
from ctsdk.surfaces.runs import Runs
from solids import Rig, Solid, ball, box, cylinder, frame

VOXEL, SHAPE = 0.2, (72, 76, 80)
GRID = ctsdk.Grid(SHAPE, VOXEL)
BLOCK = [box((-5.5, -5, -4.5), (5.5, 5, 4.5)), -cylinder((2.5, 1, -9), (2.5, 1, 9), 3)]
TURN = (4, -7, 11)


def scanned(body, seed=0, **flaws):
    return ctsdk.Volume(
        volumes.degraded(volumes.shares(body, SHAPE, VOXEL), np.random.default_rng(seed), **flaws), GRID
    )


def nearest(found, point):
    return min(found.defects, key=lambda defect: np.linalg.norm(np.subtract(defect.position, point)))


@pytest.fixture(scope="module")
def porous():
    body = volumes.turned(BLOCK, TURN)
    pores = volumes.scattered_pores(body, [0.8] * 12 + [1, 1.3, 1.7, 2.4], np.random.default_rng(3), 0.6, 6)
    return body, pores, scanned(body + pores)


def test_every_pore_is_found_and_measured(porous):
    body, pores, volume = porous
    found = ctsdk.inspect(volume)
    assert found.verdict == "fail" and [defect.kind for defect in found.defects] == ["pore"] * 16
    depths = volumes.surface_errors(body, np.array([pore.center for pore in pores]), 6)
    for pore, depth in zip(pores, depths, strict=True):
        defect = nearest(found, pore.center)
        assert defect.position == pytest.approx(pore.center, abs=VOXEL / 2)
        assert defect.diameter == pytest.approx(2 * pore.half[0], rel=0.1) and defect.sphericity > 0.9
        assert defect.depth == pytest.approx(depth - pore.half[0], abs=VOXEL)
    void, whole = sum(4 / 3 * np.pi * pore.half[0] ** 3 for pore in pores), 990 - 9 * np.pi * 1.5**2
    assert found.porosity == pytest.approx(100 * void / whole, rel=0.05)
    assert np.sqrt(np.mean(volumes.surface_errors(body, found.surface_map.points[:400], 1) ** 2)) < 0.2 * VOXEL
    assert found.measurements["sides"] == pytest.approx((11, 10, 9), abs=0.6 * VOXEL)


def test_a_sound_part_passes_and_pores_of_the_claimed_size_show(porous):
    found = ctsdk.inspect(scanned(porous[0], grain=0.7))
    assert found.verdict == "pass" and found.porosity == 0 and found.smallest_visible < 4 * VOXEL
    pores = volumes.scattered_pores(porous[0], [found.smallest_visible] * 20, np.random.default_rng(1), 0.4, 6)
    assert 18 <= len(ctsdk.inspect(scanned(porous[0] + pores, 1, grain=0.7)).defects) <= 20
    assert ctsdk.inspect(scanned(porous[0]), defect_size=0.3).verdict == "inconclusive"


def test_kinds_are_told_apart():
    crack = -Solid(np.array([-2.5, -2, 0]), frame((1, 0.3, 0.2)), np.array([2, 2, 0.06]), 2)
    worm, bead = -cylinder((-4, 3, -2), (0, 3, 1), 0.7), ball((2.5, -2.5, 1), 1.2)
    values = scanned([*BLOCK, crack, worm]).data
    values += 3 * volumes.CONTRAST * ndimage.gaussian_filter(volumes.shares([bead], SHAPE, VOXEL), 0.8)
    found = ctsdk.inspect(ctsdk.Volume(values, GRID))
    assert len(found.defects) == 3
    for solid, kind, length, size in (crack, "crack", 4, 1.51), (worm, "pore", 5, 1.92), (bead, "inclusion", 1.2, 0.9):
        defect = nearest(found, solid.center)
        assert (defect.kind, defect.length) == (kind, pytest.approx(length, rel=0.1))
        assert defect.volume == pytest.approx(size, rel=0.3) and (defect.sphericity > 0.8) == (kind == "inclusion")


def test_blocks_and_slabs_do_not_change_the_result(porous, monkeypatch):
    whole, depths = ctsdk.inspect(porous[2]), []
    monkeypatch.setattr("ctsdk.surfaces.blocks.SIDE", 28)
    monkeypatch.setattr("ctsdk.surfaces.blocks.SLAB_BYTES", 1)
    read = ctsdk.Stack.__getitem__
    monkeypatch.setattr(ctsdk.Stack, "__getitem__", lambda *given: (depths.append(len(got := read(*given))), got)[1])
    parts = ctsdk.inspect(ctsdk.Volume(ctsdk.Stack(SHAPE, porous[2].data.__getitem__), GRID))
    assert max(depths) < SHAPE[0] / 2 and sum(depths) == 2 * SHAPE[0]
    assert [d.volume for d in parts.defects] == pytest.approx([d.volume for d in whole.defects], rel=1e-3)
    assert parts.measurements["volume"] == pytest.approx(whole.measurements["volume"], rel=1e-5)


@pytest.mark.parametrize("form", ["padded", "16 bits", "thick slices"])
def test_the_form_of_the_values_does_not_matter(porous, form):
    (_, pores, volume), (_, y, x) = porous, np.indices(SHAPE) - 38
    values, size = {
        "padded": (np.where(np.hypot(x, y) < 45, volume.data, -9000), VOXEL),
        "16 bits": ((volume.data + 20_000).astype(">u2"), VOXEL),
        "thick slices": ((volume.data[::2] + volume.data[1::2]) / 2, (2 * VOXEL, VOXEL, VOXEL)),
    }[form]
    found = ctsdk.inspect(ctsdk.Volume(values, ctsdk.Grid(values.shape, size)))
    assert len(found.defects) == len(pores)
    assert nearest(found, pores[0].center).diameter == pytest.approx(2.4, rel=0.05)


@pytest.fixture(scope="module")
def drawing(tmp_path_factory):
    """An angle with a closed cavity."""
    corners = np.array([(-5, -4), (5, -4), (5, -1), (-1, -1), (-1, 4), (-5, 4)], float)
    mesh = trimesh.creation.extrude_triangulation(corners, np.array([(0, 1, 2), (0, 2, 3), (0, 3, 5), (3, 4, 5)]), 7)
    cavity = trimesh.creation.icosphere(3, 0.9).apply_translation((-3, 2, 1))
    cavity.invert()
    (mesh.apply_translation((0, 0, -3.5)) + cavity).export(path := tmp_path_factory.mktemp("cad") / "angle.stl")
    return path


def angle(*others, off=0.0):
    body = [box((-5, -4, -3.5), (5, off - 1, 3.5)), box((-5, -4, -3.5), (-1, 4, 3.5)), -ball((-3, 2, 1), 1.8), *others]
    return scanned(volumes.turned(body, (70, -100, 20), (0.3, -0.2, 0.1)))


def test_a_wall_that_is_off_is_measured_in_any_pose(drawing, tmp_path):
    found = ctsdk.inspect(angle(off=0.3), drawing, tolerance=0.2, output=tmp_path / "surface.ply")
    assert found.verdict == "fail" and not found.defects
    assert [patch.deviation for patch in found.surface] == [pytest.approx(0.3, abs=0.05)]
    written = trimesh.load(tmp_path / "surface.ply").metadata["_ply_raw"]["vertex"]["data"]
    for points, deviation, thickness in (
        vars(found.surface_map).values(),
        (np.column_stack([written[axis] for axis in "xyz"]), written["deviation"], written["thickness"]),
    ):
        face = (np.abs(points - (2, -1, 0)) < (2, 0.8, 2.5)).all(axis=1)
        assert np.median(deviation[face]) == pytest.approx(0.3, abs=0.05)
        assert np.median(thickness[face]) == pytest.approx(3.3, abs=0.05)
        assert np.abs(deviation[points[:, 1] < -3.5]).mean() < 0.025


def test_missing_and_extra_material_are_found_in_cad_coordinates(drawing):
    flaws = -ball((2, -4, 0), 2.6), cylinder((-1.5, 2, -1), (1.8, 2, -1), 2), -ball((-3, -2, -1), 1)
    found = ctsdk.inspect(angle(*flaws), drawing, criteria={"max_diameter": 2})
    assert found.verdict == "fail" and len(found.defects) == 3 and not found.broken
    for kind, position, size in (
        ("missing", (2, -3.5, 0), 4.6),
        ("extra", (0.4, 2, -1), 8.8),
        ("pore", (-3, -2, -1), 0.52),
    ):
        defect = nearest(found, position)
        assert (defect.kind, defect.position) == (kind, pytest.approx(position, abs=0.2))
        assert defect.volume == pytest.approx(size, rel=0.15)


def test_a_holder_is_no_defect_and_another_part_is_refused(drawing, porous):
    assert ctsdk.inspect(angle(cylinder((-3, 0, -3), (-3, 0, -30), 2)), drawing, tolerance=0.1).verdict == "pass"
    with pytest.raises(ctsdk.CtsdkError, match="does not match"):
        ctsdk.inspect(porous[2], drawing)


def test_a_scan_without_a_model_is_reconstructed():
    rig, angles = Rig(120, (("Cu", 8.96), 0.3), 20_000, blur=0.6), np.arange(60) * np.pi / 30
    directions = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    views = ctsdk.Trajectory.facing(
        directions, source_distance=150, detector_distance=150, pixel_size=0.4, detector_shape=(32, 44)
    )
    primary = rig.primary([*BLOCK, -ball((-2, -1, 0.5), 2)], [("Al", 2.7)], views.vectors.reshape(-1, 4, 3), (32, 44))
    scan = ctsdk.Scan(-np.log(rig.readings(primary, np.random.default_rng(0)) / rig.level), views)
    (pore,) = ctsdk.inspect(scan).defects
    assert (*pore.position, pore.diameter) == pytest.approx((-2, -1, 0.5, 2), abs=0.2)
    few = ctsdk.inspect(scan[::6], method="fdk")
    assert few.verdict == "inconclusive" and "too few" in few.reason


def test_the_printed_cube_has_its_size_and_its_gaps(real_data):
    found = ctsdk.inspect(real_data / "volumes/printed-cube.nii.gz")
    assert found.measurements["sides"][:2] == pytest.approx((20, 20), rel=0.02)
    assert max(defect.length for defect in found.defects) > 5 and "runs out of the volume" in found.reason


NOISE = np.random.default_rng(0).standard_normal((40, 40, 40))
RADII = np.hypot(*np.indices((40, 40)) - 19.5)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (0 * NOISE, "no part"),
        (NOISE, "no part"),
        (NOISE.clip(0), "no part"),
        (ndimage.gaussian_filter(NOISE, 2), "no part"),
        (NOISE + RADII**2 / 50, "no part"),
        ((NOISE + 10) * (RADII < 20), "no part"),
        (NOISE > 3, "no part"),
        (np.where(RADII < 10, 1, np.nan) + 0 * NOISE, "not finite"),
        ((RADII < 10)[None], "8 along each axis"),
    ],
)
def test_a_volume_without_a_part_is_refused(values, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.inspect(ctsdk.Volume(values, ctsdk.Grid(values.shape)))


def test_the_command_takes_files_and_names_none(porous, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("Doe.npy", porous[2].data)
    (tmp_path / "Doe.vol").write_bytes(b"")
    assert "no voxel size. Say it in mm with --voxel-size" in run("inspect Doe.npy", ok=False).stderr
    assert "--object" in run("inspect Doe.npy --voxel-size 0.2 --tolerance 1", ok=False).stderr
    assert "one --serial for each" in run("inspect Doe.npy Doe.vol --serial 1", ok=False).stderr
    both = run("inspect Doe.npy Doe.vol --voxel-size 0.2 --serial =A1 --serial B2 -o found.csv --json").json
    assert [each["verdict"] for each in both["scans"]] == ["fail", "inconclusive"]
    table = (tmp_path / "found.csv").read_text()
    assert [row["serial"] for row in csv.DictReader(table.splitlines())] == ["'=A1"] * 16 + ["B2"]
    assert "Doe" not in table + json.dumps(both)


@pytest.mark.parametrize("extension", ["stl", "ply"])
def test_the_exported_surface_is_closed_also_where_the_volume_ends(extension, tmp_path):
    volume = scanned([cylinder((0, 0, -4), (0, 0, 30), 10), -ball((1, 0, 0), 3)])
    mesh = trimesh.load(ctsdk.export(volume, tmp_path / f"surface.{extension}"))
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.body_count == 2
    assert mesh.volume == pytest.approx(25 * np.pi * (4 + 7.2) - 4.5 * np.pi, rel=0.02)
    side = mesh.vertices[(np.hypot(*mesh.vertices.T[:2]) > 4) & (np.abs(mesh.vertices[:, 2] - 2) < 4)]
    assert np.sqrt(np.mean((np.hypot(*side.T[:2]) - 5) ** 2)) < 0.2 * VOXEL


def test_three_slices_are_exported(tmp_path):
    values = np.zeros((20, 20, 20))
    values[:, :10, :10] = 1  # the corner of low x and y
    image = np.asarray(Image.open(ctsdk.export(ctsdk.Volume(values, ctsdk.Grid(values.shape)), tmp_path / "a.PNG")))
    assert [image[row, column, 0] for row in (180, 420) for column in (180, 420)] == [0, 0, 255, 0]


@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 4), st.floats(0.05, 0.6), st.integers(0, 99))
def test_runs_and_dilation_agree_with_scipy(shape, reach, share, seed):
    values = np.random.default_rng(seed).random(shape, np.float32) - np.float32(share)
    assert np.array_equal(dilated(values, reach), ndimage.maximum_filter(values, 2 * reach + 1))
    mask = values < 0
    runs = Runs.of(np.pad(mask.astype(np.int32), ((0, 0), (0, 1), (0, 1))), 0, shape)
    runs = Runs(shape, runs.starts, runs.stops, runs.components().astype(np.int32) + 1)
    labels = ndimage.label(mask, np.ones((3, 3, 3)))[0]
    assert np.array_equal(runs.painted((slice(None),) * 3), labels)
    assert np.array_equal(runs.at(np.indices(shape).reshape(3, -1).T), labels.ravel())
