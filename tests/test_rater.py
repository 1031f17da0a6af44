"""The `ranking` selector's default network, which learns each view's d²."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

import ctsdk
from ctsdk_ranking import shadows
from ctsdk_ranking.random_parts import random_task
from ctsdk_ranking.rater_training import RaterJob, worth_loss
from ctsdk_ranking.selector import BUNDLED
from ctsdk_ranking.spacing import spaced
from solids import Rig, box, cylinder, fractions

pytestmark = pytest.mark.filterwarnings("error::ctsdk.CtsdkWarning")
K, ROI, TITANIUM = 15, (-6, 2, -3, 4), ("Ti", 4.5)


@pytest.fixture(scope="module")
def clevis():
    """A scan that was made without ctsdk and states no scanner, and the task of the part's model."""
    body = [box((-18, -9, -8), (16, 9, 8)), -box((0, -4, -9), (17, 4, 9)), -cylinder((9, -10, 0), (9, 10, 0), 7)]
    views = ctsdk.Trajectory.facing(
        ctsdk.fibonacci_sphere(150), source_distance=200, detector_distance=500, pixel_size=2.6, detector_shape=(48, 52)
    )
    rig = Rig(160, (("Cu", 8.96), 0.5), 50_000, blur=0.7, scatter=0.1, gains=0.002)
    primary = rig.primary(body, [TITANIUM], views.vectors.reshape(-1, 4, 3), views.detector_shape)
    scan = ctsdk.Scan(-np.log(rig.readings(primary, np.random.default_rng(0)) / rig.level), views)
    origin, shape = np.array([-19.5, -10.5, -9.5]), (20, 22, 38)
    grid = ctsdk.Grid.from_origin(shape, 1.0, origin)
    part = ctsdk.Part(fractions(body, origin, shape, 1)[None], grid, (ctsdk.Material(*TITANIUM),))
    return scan, ctsdk.make_task(part, roi=ROI, candidates=views, defect_size=3)


def choose(scan, **settings):
    return ctsdk.select(scan, K, selector="ranking", **{"roi": ROI, "defect_size": 3} | settings)


def test_the_bundled_model_chooses_from_a_foreign_scan_as_the_label_does_from_the_model(clevis):
    scan, task = clevis
    plan, worth = choose(scan), task.detectability
    label, even = (ctsdk.create_plugin("selector", name).checked(task, K) for name in ("pulp", "uniform"))
    assert np.corrcoef(plan.scores, worth)[0, 1] > 0.95
    ours, best, plain = (worth[one.indices].mean() for one in (plan, label, even))
    assert best > 1.1 * plain and ours - plain > 0.8 * (best - plain)
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) < 1e6


def test_the_views_keep_the_spacing(clevis):
    scan, task = clevis
    directions = task.directions[choose(scan, options={"ranking.spacing": 30}).indices]
    assert ctsdk.separation(directions, directions)[np.triu_indices(K, 1)].min() >= 30
    crowded = choose(scan, options={"ranking.spacing": 0})
    assert set(crowded.indices) == set(np.argsort(crowded.scores)[-K:])
    with pytest.raises(ctsdk.CtsdkError, match=r"not found 90 degrees apart.*ranking\.spacing"):
        choose(scan, options={"ranking.spacing": 90})


@pytest.mark.parametrize("seed", range(3))
def test_annealing_finds_the_best_spaced_set(seed):
    directions, scores = ctsdk.fibonacci_sphere(24), np.random.default_rng(seed).random(24)
    sets = np.array(list(combinations(range(24), 4)))
    close = (ctsdk.separation(directions, directions) < 60) & ~np.eye(24, dtype=bool)
    allowed = sets[~close[sets[:, :, None], sets[:, None]].any(axis=(1, 2))]
    assert set(spaced(directions, scores, 4, 60, seed)[0]) == set(allowed[scores[allowed].sum(axis=1).argmax()])


def test_the_default_spacing_narrows_to_what_fits():
    twice = np.repeat(np.eye(3), 2, axis=0)
    chosen, spacing = spaced(twice, np.arange(6.0), 4, None, 0)
    assert (sorted(chosen), spacing) == ([2, 3, 4, 5], 0)


def test_a_view_within_limits_is_rated_by_its_own_image(clevis):
    scan, task = clevis
    scores = choose(scan, elevation=(-90, 10)).scores
    allowed = np.isfinite(scores)
    assert not allowed[:50].any() and np.corrcoef(scores[allowed], task.detectability[allowed])[0, 1] > 0.95


def test_dead_pixels_do_not_pass_for_a_clear_view(clevis):
    scan, _ = clevis
    before, projections = choose(scan).scores, scan.projections.copy()
    best, worst = np.argsort(before)[[-2, 0]]
    projections[best] = projections[worst, ::2] = np.nan
    projections[:, :, 27] = np.nan
    plan = choose(replace(scan, projections=projections))
    assert plan.scores[worst] < before[worst] and plan.scores[best] < 1e-3 and best not in plan.indices
    assert np.corrcoef(np.delete(plan.scores, best), np.delete(before, best))[0, 1] > 0.95


def test_a_region_in_the_air_is_named(clevis):
    with pytest.warns(ctsdk.CtsdkWarning, match="may lie in air"):
        plan = choose(clevis[0], roi=(0, 0, 18, 3))
    assert plan.diagnostics["outside_training"]


def test_the_loss_is_0_for_the_truth_and_1_for_no_opinion():
    worth = torch.tensor([[0.0, 1, 2, 5], [3.0, 3.2, 2.8, 3.1]])
    assert worth_loss(worth + torch.tensor([[7.0], [-2]]), worth) < 0.02
    assert float(worth_loss(torch.zeros(2, 4), worth)) == pytest.approx(1, abs=0.01)


def test_random_parts_repeat_and_fit_their_scanners():
    first, again = random_task(0, 1, "cpu"), random_task(0, 1, "cpu")
    assert np.array_equal(first.part.fractions, again.part.fractions) and first.regions == again.regions
    assert first.candidates.sees(first.part.outline).all()
    assert all(first.part.contents(region).sum() > 0 for region in first.regions)


@pytest.fixture(scope="module")
def train(tmp_path_factory, gear):
    """On a steel gear, whose beam hardens far more than counting photons can tell."""
    folder = tmp_path_factory.mktemp("rater")
    (folder / "rig.toml").write_text("detector_shape = [48, 48]\nspectrum = [[80, 3], [200, 1]]\nphotons = 1e7")
    part = ctsdk.save(replace(gear.coarsened(2.5), materials=(ctsdk.Material.parse("steel"),)), folder / "gear.zarr")
    small = {"pretrained": False, "epochs": 16, "learning_rate": 0.01, "defect_size": 8, "checkpoint_every": 4}

    def run(name, inputs=part, uses=(), resume=False, **settings):
        options = {f"ranking.{key}": value for key, value in (small | settings).items()}
        options["ranking.examples"] = str(folder / "examples")
        rig = {"scanner": folder / "rig.toml", "candidates": 40}
        return ctsdk.train("selector", inputs, folder / name, **rig, uses=uses, options=options, resume=resume)

    return run


@pytest.fixture(scope="module")
def trained(train):
    return train("model")


def test_training_brings_the_scores_nearer_to_d_squared(trained, clevis):
    assert trained.history[-1]["loss"] < 0.5 * trained.history[0]["loss"] and trained.validation["correlation"] > 0.95
    assert ctsdk.training.describe(trained.model)["model"]["parts"][0]["name"] == "gear.zarr"
    with pytest.warns(ctsdk.CtsdkWarning, match="outside its training"):
        assert len(choose(clevis[0], model=trained.model)) == K


def test_an_interrupted_training_resumes_without_simulating_again(train, trained, monkeypatch):
    monkeypatch.setattr(shadows, "batches", None)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RaterJob, "rate", lambda job, step: (1 - step / job.steps) * (1 // (step < 9)))
        train("broken")
    assert ctsdk.training.fingerprint(train("broken", resume=True).model) == ctsdk.training.fingerprint(trained.model)


def test_settings_of_the_two_networks_do_not_mix(train, trained):
    with pytest.raises(ctsdk.CtsdkError, match=r"`loss` is for the rater.*`crop` is for the ResNet"):
        train("mixed", loss="detectability", crop=64)
    with pytest.raises(ctsdk.CtsdkError, match=r"model is for the rater.*`loss` is for the ResNet"):
        train("mixed", uses=[trained.model], loss="label")
    with pytest.raises(ctsdk.CtsdkError, match="Give the parts"):
        train("mixed", inputs=[])


@pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")
class TestRanking(ctsdk.testing.SelectorContract):
    name = "ranking"
