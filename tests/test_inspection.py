"""Registration and inspection, mostly on exact projections of ellipsoids that no projector made."""

import csv
import json
import tracemalloc
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import ctsdk
from ctsdk._base.binning import summed
from ctsdk._base.filters import blur, sample
from ctsdk.interfaces.backend import choose_backend
from ctsdk.registration.noise import Noise
from ctsdk.registration.prior import fit_prior, load_prior
from ctsdk.registration.registration import Registration
from ctsdk.simulation.imperfections import Imperfections
from ctsdk_cli.main import app
from ctsdk_inspect.clutter import discounted
from ctsdk_inspect.residuals import Residuals
from ctsdk_inspect.scores import Scores
from truth import Ellipsoids, free_poses

# In mm: a body with two cavities, which no turn or mirror maps onto itself.
BODY = [
    (1.0, (0, 0, 0), (24, 18, 14), (0.2, 0.1, 0.4)),
    (-1.0, (10, 5, -2), (6, 3, 5), (0.5, -0.3, 0)),
    (-1.0, (-12, -2, 4), (3, 5, 2.5), (0, 0.7, 0.2)),
]
PORE = (-2.0, -7.0, -3.0)
GRID = ctsdk.Grid((44, 54, 64), 0.8)
VIEWS = free_poses(12, distance=500, pixel=1.1, shape=(72, 80))
ALUMINIUM = ctsdk.Material.parse("Al")


def ball(value, center, radius):
    return value, center, (radius,) * 3, (0, 0, 0)


@cache
def model():
    return ctsdk.Part(Ellipsoids(1, parts=BODY).volume(GRID).clip(0)[None], GRID, (ALUMINIUM,))


def pose(turn=(1, -1.2, 1), shift=(0.6, -0.5, 0.6), scale=1.002):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn, degrees=True).as_matrix() * scale, shift
    return matrix


def scanned(*extra, body=BODY, placed=None, views=VIEWS, jitter=0.0, photons=5e4, density=1.0, seed=0):
    """Two energies, four rays a pixel, and neither a scanner nor a grid: as if from another program."""
    random = np.random.default_rng(seed)
    errors = np.pad(random.normal(0, jitter, (len(views), 6)), ((0, 0), (0, 6)))
    real = replace(views, vectors=views.vectors + errors).transformed(
        np.linalg.inv(pose() if placed is None else placed)
    )
    paths = density * Ellipsoids(1, parts=[*body, *extra]).projections(real.subdivided(2))
    left = summed(0.6 * np.exp(-0.04 * paths) + 0.4 * np.exp(-0.1 * paths), (2, 2)) / 4
    return ctsdk.Scan(np.log(photons / random.poisson(photons * left).clip(0.5)).astype(np.float32), views)


def assert_found(result, position=PORE, diameter=4.0, kind="pore"):
    (defect,) = result.defects
    assert (result.verdict, defect.kind) == ("fail", kind)
    assert np.linalg.norm(np.subtract(defect.position, position)) < 0.3
    assert defect.diameter == pytest.approx(diameter, rel=0.1)


def test_a_pore_is_located_and_sized_and_the_pose_is_recovered():
    scan = scanned(ball(-1, PORE, 2))
    scan.projections[:, 30, 41] = scan.projections[3, :, 20] = np.nan
    result = ctsdk.inspect(scan, model())
    assert_found(result)
    assert result.pore_score == result.defects[0].score > result.threshold and not result.surface
    assert np.allclose(result.registration["turn"], (1, -1.2, 1), atol=0.15)
    assert np.allclose(result.registration["shift"], (0.6, -0.5, 0.6), atol=0.05)


def test_an_inclusion_and_pores_of_several_sizes_are_told_apart():
    truth = [ball(-1, PORE, 4.5), ball(-1, (0, 8, 5), 1.2), ball(2, (12, -4, 3), 2)]
    found = sorted(ctsdk.inspect(scanned(*truth), model()).defects, key=lambda defect: defect.position)
    assert [defect.kind for defect in found] == ["pore", "pore", "inclusion"]
    assert np.allclose([defect.position for defect in found], [each[1] for each in truth], atol=0.3)
    assert np.allclose([defect.diameter for defect in found], [9, 2.4, 4], rtol=0.12)


def test_wrong_walls_a_fixture_and_jitter_are_no_defects():
    thick = [(value, middle, np.add(axes, 0.5 * value), turn) for value, middle, axes, turn in BODY]
    fixture = [(1, (0, 0, -21), (20, 3, 3), (0, 0, 0.5)), (0.5, (0, 25, 0), (14, 3, 12), (0, 0, 0))]
    scan = scanned(*fixture, body=thick, jitter=0.2)
    result = ctsdk.inspect(scan, model(), defect_size=3)
    assert (result.verdict, result.defects) == ("pass", ())
    assert max(result.surface, key=lambda patch: patch.diameter).deviation == pytest.approx(0.5, abs=0.15)
    assert ctsdk.inspect(scan, model(), roi=(*PORE, 4), tolerance=0.3).verdict == "fail"


@pytest.mark.parametrize(("sheet", "low", "high"), [(0, 6.8, 7), (3, 2, 5)])
def test_a_peak_on_a_sheet_counts_only_for_what_stands_out(sheet, low, high):
    def totals(points):
        bump, plane = np.square(points).sum(axis=1), np.square(points @ [0.6, 0, 0.8])
        return -(7 - sheet) * np.exp(-bump / 0.25) - sheet * np.exp(-plane / 0.25), np.ones(len(points))

    kernel = SimpleNamespace(width=0.25, extent=0.25, flat=False, radius=0.4, response=lambda radius: 1.0)
    prior = SimpleNamespace(buried=lambda *_: np.ones(1, bool), near=lambda *_: np.full(1, 0.05))
    (score,) = discounted(SimpleNamespace(filter=kernel, totals=totals), prior, np.zeros((1, 3)), np.array([-7.0]))
    assert low <= -score <= high


def test_an_unknown_mounting_is_found():
    far = pose((90, 0, 0), (200, 0, 0), 1)
    scan = scanned(ball(-1, PORE, 2), placed=far @ pose((20, -130, 40), (2, 1, -2)), views=VIEWS.transformed(far))
    assert_found(ctsdk.inspect(scan, model(), roi=(*PORE, 5)))


@pytest.mark.slow
def test_the_smallest_visible_pore_is_found_and_a_starved_scan_never_passes():
    region, dim = (*PORE, 3), {"photons": 400}
    sound = ctsdk.inspect(scanned(**dim), model(), roi=region, defect_size=1.5)
    assert sound.verdict == "inconclusive" and 1.5 < sound.smallest_visible < 5
    for factor, count in ((1.15, 1), (0.55, 0)):
        scan = scanned(ball(-1, PORE, factor * sound.smallest_visible / 2), **dim)
        assert len(ctsdk.inspect(scan, model(), roi=region).defects) == count
    assert ctsdk.inspect(scanned(density=15), model(), roi=region, defect_size=4).verdict == "inconclusive"


def test_the_threshold_keeps_its_false_alarm_rate_on_noise():
    views, kernel, grid = (
        free_poses(12, pixel=4 / 3, shape=(32, 32)),
        ctsdk.BallFilter(1.0, 1.0),
        ctsdk.Grid((12, 12, 12), 0.7),
    )
    points, random, peaks = grid.point(np.argwhere(np.ones(grid.shape))), np.random.default_rng(0), []
    for _ in range(100):
        noise = random.standard_normal(views.shape, np.float32)
        peaks.append(np.abs(Scores(Residuals(noise, 0 * noise + 1, views, np.ones(2), 0), kernel).at(points, 0)).max())
    assert 0.03 < np.mean(np.array(peaks) > ctsdk.BallFilter.threshold([kernel], grid.extent.prod(), 0.3)) <= 0.3


def test_noise_is_measured_without_a_scanner():
    noise = Noise.estimate(scanned(photons=2000).projections, None)
    values = np.array([0, 1, 2], np.float32)
    assert np.allclose(noise(values) / (np.exp(values) / 2000), 1.1, atol=0.25)


def test_dead_rows_through_the_region_prevent_a_pass():
    angles = np.radians(np.arange(13) * 360 / 13)
    views = ctsdk.Trajectory.facing(
        np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]),
        source_distance=500, detector_distance=750, pixel_size=1.1, detector_shape=(72, 80),
    )  # fmt: skip
    scan = scanned(ball(-1, (0, -7, 0), 1.5), views=views)
    scan.projections[:, 32:41] = np.nan
    result = ctsdk.inspect(scan, model(), defect_size=3)
    assert result.verdict == "inconclusive" and "dead pixels" in result.reason
    elsewhere = ctsdk.inspect(replace(scan, regions=(ctsdk.Ball(0, 0, -8, 3),)), model(), defect_size=3)
    assert elsewhere.verdict == "pass" and "one region" in elsewhere.reason


def test_the_tolerance_holds_for_the_size_of_the_part():
    result = ctsdk.inspect(scanned(placed=pose(scale=1.025)), model(), defect_size=3, tolerance=0.4)
    assert (result.verdict, result.defects) == ("fail", ()) and "size" in result.reason
    assert result.surface[0].deviation == pytest.approx(0.025 * 24, abs=0.15)


def test_a_part_of_another_material_does_not_pass():
    steel = replace(model(), materials=(ctsdk.Material.parse("steel"),))
    result = ctsdk.inspect(scanned(density=0.7), steel, defect_size=3)
    assert result.verdict == "inconclusive" and "material" in result.reason


def test_what_touches_the_part_and_is_like_it_is_extra_unless_it_is_the_fixture():
    body = [(1.0, (0, 0, 0), (20, 15, 11), (0, 0, 0)), (-1.0, (8, 4, -2), (5, 3, 4), (0.5, -0.3, 0))]
    part = ctsdk.Part(Ellipsoids(1, parts=body).volume(GRID).clip(0)[None], GRID, (ALUMINIUM,))
    scan = scanned(ball(1, (0, 0, 14.9), 4), body=body, placed=np.eye(4))
    (defect,) = ctsdk.inspect(scan, part, defect_size=3).defects
    assert (defect.kind, defect.depth) == ("extra", 0) and defect.volume == pytest.approx(268, rel=0.2)
    clamp = ctsdk.Part(np.ones((1, 4, 4, 4), np.float32), ctsdk.Grid((4, 4, 4), 2, (0, 0, 15)), (ALUMINIUM,))
    assert ctsdk.inspect(scan, part, defect_size=3, fixture=clamp).verdict == "pass"


@pytest.mark.slow
def test_many_regions_take_no_more_memory_than_the_whole_part():
    scan, peaks = scanned(), []
    for regions in None, [(*point, 3) for point in np.random.default_rng(0).uniform(-7, 7, (300, 3))]:
        examination = ctsdk.examine(scan, model(), roi=regions)
        tracemalloc.start()
        ctsdk.create_plugin("inspector", "difference").inspect(examination)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] <= 1.02 * peaks[0]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ctsdk.save(replace(model(), regions=(ctsdk.Ball(*PORE, 5),)), "part.zarr")
    ctsdk.save(scanned(ball(-1, PORE, 2)), "<b>pore.zarr")
    ctsdk.save(scanned(seed=1), "=sound.zarr")
    return lambda *arguments: CliRunner().invoke(app, ["inspect", "--object", "part.zarr", *arguments])


def test_the_command_gives_json_and_exit_codes(files):
    result = files("<b>pore.zarr", "--json", "--check")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["verdict"]) == (3, "fail")
    assert printed["defects"][0].keys() >= {"position", "diameter", "score"}
    assert files("=sound.zarr", "--check", "--defect-size", "3").exit_code == 0
    for flags, cause in (
        (["--roi", "90,0,0,2"], "outside"),
        (["--false-alarm", "5"], "chance"),
        (["-o", "a.x"], "csv"),
    ):
        assert cause in str(files("=sound.zarr", *flags).exception)


def test_a_batch_goes_on_past_a_bad_scan(files, tmp_path):
    with pytest.warns(ctsdk.CtsdkWarning, match="lost.zarr"):
        result = files("lost.zarr", "<b>pore.zarr", "=sound.zarr", "-o", "all.csv", "--report", "all.html")
    assert result.exit_code == 0 and "pore" in result.stdout
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [row["verdict"] for row in rows] == ["inconclusive", "fail", "pass"]
    assert rows[2]["scan"] == "'=sound.zarr" and float(rows[1]["y"]) == pytest.approx(PORE[1], abs=0.3)
    page = (tmp_path / "all.html").read_text()
    assert page.count('class="card"') == 1 and "<b>pore" not in page


def test_a_scan_of_something_else_is_refused(monkeypatch):
    monkeypatch.setattr("ctsdk.registration.search.ROTATIONS", 200)  # to give up sooner
    other = [(1.0, (0, 0, 0), (20, 20, 9), (0, 0, 0)), (1.0, (0, 8, 14), (4, 4, 8), (0, 0, 0))]
    with pytest.raises(ctsdk.CtsdkError, match="does not match"):
        ctsdk.reconstruct(scanned(body=other), prior=model())


def test_a_prior_shows_the_pore_and_a_good_part_serves_as_one():
    good = ctsdk.reconstruct(scanned(seed=2), prior=model())
    flawed = scanned(ball(-1, PORE, 2))
    for prior in (model(), good):
        volume = ctsdk.reconstruct(flawed, prior=prior)
        hole, solid = sample(volume.data, volume.grid.index([PORE, (0, 8, 5)]))
        assert hole < 0.4 * solid and solid == pytest.approx(0.055, rel=0.15)
    assert_found(ctsdk.inspect(flawed, good, roi=(*PORE, 5)))


def test_a_registration_serves_again_for_its_own_scan_only(monkeypatch):
    flawed = scanned(ball(-1, PORE, 2))
    fitted = ctsdk.examine(flawed, model()).registration
    monkeypatch.setattr(Registration, "__init__", lambda *_: 1 / 0)
    assert ctsdk.reconstruct(flawed, prior=fitted).metadata["prior"]["match"] > 0.9
    assert_found(ctsdk.inspect(flawed, fitted, roi=(*PORE, 5)))
    with pytest.raises(ZeroDivisionError):
        ctsdk.examine(scanned(), fitted)


def test_one_row_over_a_short_arc_registers_a_solid_disc_to_one_with_holes():
    angles, grid = np.radians(np.arange(0, 60, 2)), ctsdk.Grid((1, 120, 120), 0.4)
    directions = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    views = ctsdk.Trajectory.facing(
        directions, source_distance=400, detector_distance=550, pixel_size=0.4, detector_shape=(1, 180)
    )
    disc = [(1.0, (0, 0, 0), (20, 20, 1e3), (0, 0, 0))]
    holes = [ball(-1, (x, y, 0), 4) for x, y in ((0, 9), (-8, -9), (9, -7), (-9, 8))]
    scan = scanned(*holes, body=disc, placed=pose((0, 0, 0), (1, -0.7, 0), 1), views=views)
    prior = ctsdk.Part(Ellipsoids(1, parts=disc).volume(grid)[None], grid, (ALUMINIUM,))
    fit = fit_prior(Registration(scan, load_prior(prior), choose_backend()), grid)
    found = fit.metadata["prior"]
    assert np.allclose(found["shift"], (1, -0.7, 0), atol=0.15) and np.allclose(found["turn"][:2], 0)
    assert found["attenuation"] == pytest.approx(0.053, rel=0.1)


def test_a_simulation_has_its_flaws_but_stores_the_nominal_geometry():
    plan = ctsdk.Plan(VIEWS, np.arange(len(VIEWS)), ctsdk.Scanner(detector_shape=(72, 80)).tabulated())
    flaws = {"shift": "1,0,-0.5", "turn": (0, 2, 1), "scale": 1.01, "wall": -0.5, "jitter": 0.2}
    pin = ctsdk.Part(np.ones((1, 3, 3, 20), np.float32), ctsdk.Grid((3, 3, 20), 1, (0, 0, -21)), (ALUMINIUM,))
    scan = ctsdk.simulate(model(), plan, defect=(*PORE, 2), fixture=pin, **flaws)
    assert np.array_equal(scan.views.vectors, VIEWS.vectors) and np.array_equal(scan.part_pose, np.eye(4))
    assert scan.grid.bounds[0, 2] < -21
    result = ctsdk.inspect(replace(scan, made_by={}), model())
    assert_found(result)
    expected = {"shift": (1, 0, -0.5), "turn": (0, 2, 1), "wall": -0.5, "view_error": 0.16}
    assert all(np.allclose(result.registration[key], value, atol=0.2) for key, value in expected.items())
    assert result.registration["scale"] == pytest.approx(1.01, abs=0.004)
    with pytest.raises(ctsdk.CtsdkError, match="`scale"):
        ctsdk.simulate(model(), plan, scale=0.002)


@pytest.mark.parametrize("wall", [0.7, -0.5])
def test_walls_move_by_what_is_asked(wall):
    grid = ctsdk.Grid((28, 28, 28), 0.5)
    part = ctsdk.Part(Ellipsoids(1, parts=[ball(1, (0, 0, 0), 6)]).volume(grid)[None], grid, (ALUMINIUM,))
    volume = Imperfections(wall=wall).made(part, 0).volumes[0]
    assert np.cbrt(volume * 3 / (4 * np.pi)) == pytest.approx(6 + wall, abs=0.04)


@given(st.tuples(*[st.integers(1, 12)] * 3), st.floats(0.3, 4), st.integers(0, 99))
def test_the_kernels_agree_with_scipy(shape, sigma, seed):
    random = np.random.default_rng(seed)
    data, places = random.random(shape, np.float32), random.random((9, 3)) * (np.array(shape) - 1)
    assert np.allclose(blur(data, sigma), ndimage.gaussian_filter(data, (0, sigma, sigma), truncate=3), atol=1e-5)
    assert np.allclose(sample(data, places), ndimage.map_coordinates(data, places.T, order=1), atol=1e-5)


@given(st.integers(1, 7), st.integers(1, 7))
def test_a_binned_pixel_lies_in_the_middle_of_its_block(down, across):
    fine, coarse = (views.project(PORE)[0] for views in (VIEWS, VIEWS.binned(down, across)))
    assert np.allclose((coarse + 0.5) * (down, across), fine + 0.5)
