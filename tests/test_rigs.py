import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk.planning.route import short_order


@pytest.fixture(scope="module")
def slab():
    grid = ctsdk.Grid((6, 14, 30), 3.0, (20, -10, 5))
    return ctsdk.Part(
        np.pad(np.ones((1, 4, 12, 28), "f4"), [(0, 0)] + [(1, 1)] * 3), grid, (ctsdk.Material("Al", 2.7),)
    )


@pytest.fixture(scope="module")
def near(scanner):
    return scanner.changed(source_to_isocenter=120, source_to_detector=190, detector_shape=(48, 48))


def select(part, k, scanner, **more):
    return ctsdk.select(part, k, scanner=scanner, **{"candidates": 120, "defect_size": 9, "predict": False} | more)


def mounted(seed):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=seed).as_matrix(), np.random.default_rng(seed).normal(0, 80, 3)
    return pose


def towards(azimuth, elevation):
    return Rotation.from_euler("yz", [-elevation, azimuth], degrees=True).apply([1, 0, 0])


@settings(max_examples=30)
@given(
    st.sampled_from(["auto", "pulp", "uniform", "circle"]),
    st.integers(0, 1000),
    st.tuples(st.integers(-90, 10), st.integers(0, 80)),
    st.tuples(st.integers(-180, 180), st.integers(60, 360)),
    st.lists(st.tuples(st.integers(-180, 180), st.integers(-90, 90), st.integers(5, 40)), max_size=2),
    st.integers(0, 45),
    st.booleans(),
)
def test_no_plan_holds_a_forbidden_pose(slab, near, selector, seed, elevation, azimuth, blocked, clearance, listed):
    pose, (low, height), (start, span) = mounted(seed), elevation, azimuth
    center = (pose @ (*slab.grid.center, 1))[:3]
    offered = near.changed(pixel_size=4, isocenter=center).views(Rotation.random(300, seed).apply([1, 0, 0]))
    try:
        plan = select(
            slab, 6, near, selector=selector, part_pose=pose, elevation=(low, low + height), blocked=blocked,
            azimuth=(start, start + span - 360 * (start + span > 360)), clearance=clearance,
            candidates=offered if listed else 120,
        )  # fmt: skip
    except ctsdk.CtsdkError as refusal:
        assert int(str(refusal).split()[1]) < 6 and "poses remain" in str(refusal)
        return
    views = plan.views
    assert len(np.unique(views.vectors, axis=0)) == 6
    assert not listed or np.array_equal(views.vectors, offered.vectors[plan.indices])
    stops, shares = plan.path.source - center, np.linspace(0, 1, 30)[:, None, None]
    if plan.table_angles is None:
        passed = ((1 - shares) * stops[:-1] + shares * stops[1:]).reshape(-1, 3)
    else:
        passed = np.array([towards(angle, low) for angle in np.linspace(*plan.table_angles[[0, -1]], 200)])
    x, y, z = outward = passed.T / np.linalg.norm(passed, axis=1)
    assert (np.abs(np.degrees(np.arcsin(z.clip(-1, 1))) - low - height / 2) <= height / 2 + 0.01).all()
    assert ((np.degrees(np.arctan2(y, x)) - start + 1e-4) % 360 <= span + 2e-4)[np.hypot(x, y) > 1e-6].all()
    for *axis, angle in blocked:
        assert (np.abs(towards(*axis) @ outward) <= np.cos(np.radians(angle - 0.01))).all()
    solid = np.stack(np.meshgrid(*(np.linspace(-half, half, 15) for half in (42, 18, 6))), -1).reshape(-1, 3)
    solid = solid @ pose[:3, :3].T + center
    for view in range(6):
        steps = np.stack(np.meshgrid(*[np.linspace(-24, 24, 9)] * 2), -1).reshape(-1, 2)
        rig = np.vstack([views.source[view], views.detector[view] + steps @ [views.u[view], views.v[view]]])
        assert np.linalg.norm(solid[:, None] - rig, axis=2).min() >= clearance


def test_a_robot_goes_round_a_blocked_cone_and_its_table_says_how(tmp_path, slab, near):
    ends = near.changed(pixel_size=4, isocenter=slab.grid.center).views([towards(-40, 0), towards(40, 0)])
    plan = select(slab, 2, near, candidates=ends, blocked="0,0,30", output=tmp_path / "plan.csv")
    rows, via = (
        np.loadtxt(tmp_path / name, delimiter=",", skiprows=1, ndmin=2) for name in ("plan.csv", "plan.via.csv")
    )
    assert rows.shape == (2, 26) and (via[:, 26] == 0).all() and 1 <= len(via) <= 5
    stops = np.vstack([rows[0, :3], via[:, :3], rows[1, :3]]) - slab.grid.center
    passed = np.linspace(stops[:-1], stops[1:], 500).reshape(-1, 3)
    assert (passed[:, 0] / np.linalg.norm(passed, axis=1)).max() < np.cos(np.radians(29.99))
    assert ctsdk.load(ctsdk.save(plan, tmp_path / "plan.zarr")).path_length == plan.path_length > 2 * 120 * 0.64
    select(slab, 2, near.changed(source_to_detector=300), candidates=8, output=tmp_path / "plan.csv", force=True)
    assert not (tmp_path / "plan.via.csv").exists()


def test_a_rig_that_its_limits_cut_in_two_stays_in_the_larger_part(slab, near):
    plan = select(slab, 8, near, selector="uniform", elevation=(-10, 10), azimuth=(0, 170), blocked="50,0,20")
    x, y, _ = plan.path.directions(slab.grid.center).T
    assert np.degrees(np.arctan2(y, x)).min() > 60


@pytest.mark.parametrize("elevation", [0, 30])
def test_a_turntable_turns_one_way_within_its_range(tmp_path, slab, near, elevation):
    select(slab, 7, near, elevation=(elevation, elevation), azimuth=(100, 20), output=tmp_path / "plan.csv")
    table = np.genfromtxt(tmp_path / "plan.csv", delimiter=",", names=True)
    angles, views = table["table_angle"], ctsdk.load(tmp_path / "plan.csv").views
    assert len(table.dtype.names) == 27 and (np.diff([100, *angles, 380]) >= 0).all()
    np.testing.assert_allclose(views.directions(slab.grid.center), [towards(a, elevation) for a in angles], atol=1e-6)


@pytest.mark.parametrize("selector", ["uniform", "circle"])
def test_the_plain_scans_spread_over_what_the_limits_leave(slab, near, selector):
    plan = select(slab, 10, near, selector=selector, elevation=(0, 0), azimuth=(0, 100), candidates=400)
    np.testing.assert_allclose(plan.table_angles, np.arange(5, 100, 10), atol=3)


def test_too_few_poses_are_counted_with_their_causes(slab, near):
    kept = np.count_nonzero(np.abs(ctsdk.fibonacci_sphere(120)[:, 2]) <= np.cos(np.radians(80)))
    with pytest.raises(ctsdk.CtsdkError, match=f"Only {kept} of the 120 poses remain.*{120 - kept} by blocked"):
        select(slab, kept + 1, near, blocked="0,90,80")
    assert len(select(slab, kept, near, blocked="0,90,80", selector="uniform")) == kept


def test_a_clearance_rules_out_only_what_it_must(slab, near):
    """The detector is 70 mm from the centre, and the slab reaches 42 mm along x but 6 mm along z."""
    views = ctsdk.make_task(slab, scanner=near, clearance=40, defect_size=9).candidates
    reach = np.abs(views.directions(slab.grid.center)) @ (42, 18, 6)
    assert 25 < reach.max() <= 30


def test_a_turntable_keeps_all_its_candidates(slab, near):
    plan = select(slab, 20, near, elevation="0,0", selector="uniform")
    assert np.allclose(plan.candidates.source[:, 2], 5) and len(plan.candidates) == 120


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("elevation", "40,10", "lowest"),
        ("elevation", "0,120", "90"),
        ("blocked", "0,90", "ANGLE"),
        ("clearance", -1, "0"),
        ("goal", "verdict", "inspect or image"),
    ],
)
def test_a_bad_limit_is_refused(slab, near, flag, value, cause):
    with pytest.raises(ctsdk.CtsdkError, match=f"`{flag}`.*{cause}"):
        select(slab, 5, near, **{flag: value})


def test_limits_come_from_a_scanner_file_and_stay_with_the_plan(tmp_path, slab):
    (path := tmp_path / "rig.toml").write_text("elevation = [0, 30]\nblocked = [[0, 0, 20]]\ndetector_shape = [48, 48]")
    select(slab, 8, path, blocked=["90,0,20"], selector="uniform", output=tmp_path / "plan.zarr")
    scanner = ctsdk.load(tmp_path / "plan.zarr").scanner
    assert scanner.elevation == (0, 30) and scanner.blocked == ((0, 0, 20), (90, 0, 20))


def test_a_fixture_steers_views_away_and_stays_with_the_plan(tmp_path, slab, scanner):
    pose, part = mounted(1), replace(slab, regions=(ctsdk.Ball(20, -10, 5, 6),))
    grid = ctsdk.Grid((10, 10, 10), 4.0, (pose @ (20, -10, 5, 1))[:3] + 65 * (face := pose[:3, 2]))
    lead = ctsdk.Part(np.ones((1, 10, 10, 10), "f4"), grid, (ctsdk.Material.parse("Pb"),))
    free, held = (select(part, 1, scanner, selector="pulp", part_pose=pose, fixture=f) for f in (None, lead))
    along = [np.abs(plan.views.directions(plan.scanner.isocenter) @ face).max() for plan in (free, held)]
    assert along[0] > np.cos(np.radians(15)) > along[1]
    assert ctsdk.load(ctsdk.save(held, tmp_path / "plan.zarr")).fixture.grid == grid


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_the_path_is_near_the_shortest_and_ignores_the_given_order(scanner, seed, count):
    views = scanner.changed(pixel_size=1).views(Rotation.random(count, seed).apply([1, 0, 0]))

    def length(order):
        return np.linalg.norm(np.diff(views.source[list(order)], axis=0), axis=1).sum()

    order = short_order(views)
    assert length(order) <= 1.15 * min(map(length, itertools.permutations(range(count))))
    assert np.array_equal(views[::-1][short_order(views[::-1])].vectors, views[order].vectors)


def test_a_plan_gives_its_path(plan):
    steps = np.linalg.norm(np.diff(plan.views.source, axis=0), axis=1)
    assert plan.summary()["path_length"] == pytest.approx(steps.sum())
    assert steps.mean() < 1.1 * 3000 * np.sqrt(4 * np.pi / 40)
