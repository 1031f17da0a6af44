import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk_pulp.selector import PulpSelector
from ctsdk_pulp.spacing import cliques


def random_directions(seed, count):
    return Rotation.random(count, seed).apply((0, 0, 1))


def least_separation(directions, opposite_too=False):
    angles = ctsdk.separation(directions, directions)[np.triu_indices(len(directions), 1)]
    return np.minimum(angles, 180 - angles if opposite_too else 180).min(initial=180)


@given(st.integers(0, 10**6), st.integers(1, 5), st.floats(0, 90))
def test_the_program_finds_what_exhaustive_search_does(seed, k, spacing):
    directions, values = random_directions(seed, 13), np.random.default_rng(seed).random(13)
    allowed = [
        list(c) for c in itertools.combinations(range(13), k) if least_separation(directions[list(c)]) >= spacing
    ]
    selector = PulpSelector(spacing=spacing, gap=0)
    if not allowed:
        with pytest.raises(ctsdk.CtsdkError, match="cannot be"):
            selector.choose(directions, values, k)
        return
    selection = selector.choose(directions, values, k)
    assert sorted(selection.indices) == max(allowed, key=lambda views: values[views].sum())
    assert selection.diagnostics["status"] == "optimal" and selection.diagnostics["gap"] < 1e-9


@given(st.integers(0, 10**6), st.floats(1, 170))
def test_cliques_hold_exactly_the_close_pairs(seed, spacing):
    directions = random_directions(seed, 60)
    covered = np.eye(60, dtype=bool)
    for group in cliques(directions, spacing):
        covered[np.ix_(group, group)] = True
    assert np.array_equal(covered, ctsdk.separation(directions, directions) < spacing)


@pytest.mark.parametrize("spacing", [33, 40, 90])
def test_a_spacing_that_cannot_fit_names_one_that_does(spacing):
    directions, values = ctsdk.fibonacci_sphere(200), np.linspace(1, 2, 200)
    with pytest.raises(ctsdk.CtsdkError, match=r"'pulp\.spacing': ") as refusal:
        PulpSelector(spacing=spacing).choose(directions, values, 40)
    offered = float(re.search(r"spacing': ([\d.]+)", str(refusal.value))[1])
    assert offered > 22
    assert least_separation(directions[PulpSelector(spacing=offered).choose(directions, values, 40).indices]) >= offered


@pytest.mark.parametrize(("count", "k"), [(1, 1), (50, 50), (200, 150), (3000, 60)])
def test_the_default_spacing_always_fits(count, k):
    directions = ctsdk.fibonacci_sphere(count)
    selection = PulpSelector(gap=0.1).choose(directions, np.random.default_rng(0).random(count), k)
    assert len(set(selection.indices)) == k
    assert least_separation(directions[selection.indices]) >= selection.diagnostics["spacing"] - 1e-6


def test_pulp_keeps_its_spacing_and_prefers_detectable_views(plan):
    assert plan.diagnostics["status"] == "optimal" and plan.diagnostics["gap"] <= 0.01
    assert least_separation(plan.views.directions((0, 0, 0))) >= np.degrees(0.7 * np.sqrt(4 * np.pi / 40))
    assert plan.scores[plan.indices].mean() > 1.15 * plan.scores.mean()


def test_planning_never_sees_the_defects(gear, scanner, plan):
    other = replace(gear, defects=(ctsdk.Ball(-26, 6, 4, 9),))
    again = ctsdk.select(other, 40, scanner=scanner, candidates=300, defect_size=6, selector="pulp", predict=False)
    assert np.array_equal(again.scores, plan.scores)


def test_uniform_leaves_no_direction_far_from_a_view(gear, scanner):
    views = ctsdk.select(gear, 50, scanner=scanner, selector="uniform", predict=False, defect_size=6).views.directions(
        (0, 0, 0)
    )
    assert np.degrees(np.arccos(np.abs(ctsdk.fibonacci_sphere(500) @ views.T).max(axis=1))).max() < 22
    assert least_separation(views, opposite_too=True) > 5


@pytest.mark.parametrize(("k", "distance"), [(24, 3000), (25, 3000), (24, 150)])
def test_circle_takes_even_steps_with_no_opposites(gear, scanner, k, distance):
    rig = scanner.model_copy(update={"source_to_isocenter": distance})
    plan = ctsdk.select(gear, k, scanner=rig, selector="circle", predict=False, defect_size=6)
    views, axis = plan.views.directions((0, 0, 0)), np.array(plan.diagnostics["axis"])
    assert np.abs(axis).max() > 0.99 and np.abs(views @ axis).max() < 1e-5
    assert np.ptp(np.diag(ctsdk.separation(views, views), 1)) < 1e-6  # which also shows the path to be the shortest
    assert least_separation(views, opposite_too=True) > 170 / (k + 1)


@pytest.mark.parametrize("selector", ["auto", "pulp", "uniform", "circle"])
def test_listed_poses_are_never_moved(tmp_path, gear, scanner, plan, selector):
    ctsdk.save(plan, poses := tmp_path / "poses.csv")
    chosen = ctsdk.select(gear, 12, scanner=scanner, selector=selector, candidates=poses, defect_size=6)
    assert np.array_equal(chosen.views.vectors, plan.views.vectors[chosen.indices])


def test_a_part_that_does_not_fit_is_refused_with_a_pitch_that_does(gear, scanner):
    small = scanner.model_copy(update={"pixel_size": 1.0})
    with pytest.raises(ctsdk.CtsdkError, match="does not fit") as refusal:
        ctsdk.select(gear, 5, scanner=small, selector="uniform", predict=False)
    fitting = scanner.model_copy(update={"pixel_size": float(re.search(r"= ([\d.]+)", str(refusal.value))[1])})
    scan = ctsdk.simulate(
        gear, ctsdk.select(gear, 30, scanner=fitting, selector="uniform", predict=False, defect_size=6), noise=False
    )
    assert max(scan.projections[:, [0, -1]].max(), scan.projections[:, :, [0, -1]].max()) < 0.05
    with pytest.warns(ctsdk.CtsdkWarning, match="overflows"):
        ctsdk.select(
            gear, 5, scanner=small.model_copy(update={"allow_overflow": True}), selector="uniform", predict=False
        )


@pytest.mark.parametrize("name", ["heart-gear", "round-heart-gear", "dent-gear"])
def test_the_papers_detector_sees_each_gear_whole(name):
    plan = ctsdk.select(ctsdk.phantom(name, voxel_size=0.8), 3, scanner="paper", selector="uniform", predict=False)
    assert np.linalg.norm(plan.views.u, axis=1) == pytest.approx(0.4)


def test_the_report_is_one_page_with_its_pictures(tmp_path, gear, scanner):
    ctsdk.select(gear, 10, scanner=scanner, candidates=100, defect_size=6, predict=True, report=tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text()
    assert page.count("<img") == page.count('src="data:image/png;base64,') == 4
    assert "10 of 100 views" in page and "http" not in re.sub(r'src="data:[^"]*"', "", page)


@pytest.mark.parametrize(("source", "detector", "cause"), [(40, 400, "hit the source"), (300, 340, "hit the detector")])
def test_a_part_that_would_hit_the_rig_is_refused(gear, scanner, source, detector, cause):
    rig = scanner.model_copy(update={"source_to_isocenter": source, "source_to_detector": detector})
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.select(gear, 5, scanner=rig)
