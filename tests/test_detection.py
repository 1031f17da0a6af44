"""The probability of detection: its statistics, the seeded pores, and `evaluate inspector`."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ctsdk
from commands import run
from ctsdk.evaluation.detection import hit_miss, rate_bound
from ctsdk.evaluation.seeding import SeededSimulation, chords
from ctsdk.interfaces.backend import choose_backend
from ctsdk.testing import Ellipsoids, InspectorContract, free_poses


def trial(random, count, slope=8):
    """With an a50 of 1."""
    sizes = np.exp(random.uniform(-0.6, 0.6, count))
    return sizes, random.random(count) < 1 / (1 + sizes**-slope)


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_and_its_bound_match_a_search_over_all_curves(seed):
    sizes, hits = trial(np.random.default_rng(seed), 60)
    middles, widths = np.meshgrid(np.linspace(-0.3, 0.3, 601), np.linspace(0.02, 0.4, 761))
    likelihood = 0
    for size, hit in zip(sizes, hits, strict=True):
        likelihood -= np.logaddexp(0, (middles - np.log(size)) / widths * (1 if hit else -1))
    a90, best, fit = np.exp(middles + np.log(9) * widths), likelihood.argmax(), hit_miss(sizes, hits)
    kept = 2 * (likelihood.max() - likelihood) <= stats.chi2.ppf(0.9, 1)
    assert (fit.a50, fit.a90) == pytest.approx((np.exp(middles.flat[best]), a90.flat[best]), rel=2e-3)
    assert fit.a90_95 == pytest.approx(a90[kept].max(), rel=2e-3)


@pytest.mark.slow
def test_the_bound_holds_the_true_a90_nearly_19_times_in_20():
    random = np.random.default_rng(0)
    bounds = [hit_miss(*trial(random, 96)).a90_95 for _ in range(2000)]
    assert None not in bounds
    assert 0.92 < np.mean(np.array(bounds) >= 9 ** (1 / 8)) < 0.98


@pytest.mark.parametrize(
    ("hits", "cause"),
    [
        ([1, 1, 1, 1, 1], "Every pore was found"),
        ([0, 0, 0, 0, 0], "No pore was found"),
        ([0, 0, 0, 1, 1], "largest miss is 2 mm and the smallest hit 3"),
        ([0, 0, 1, 1, 1], "separated"),
        ([1, 1, 0, 1, 0], "no more often"),
        ([0, 1, 0, 0, 1], "cannot bound"),
    ],
)
def test_data_that_give_no_bound_say_why(hits, cause):
    fit = hit_miss([1, 2, 2, 3, 4], hits)
    assert fit.a90_95 is None and cause in fit.note


def test_a_bound_beyond_the_largest_pore_is_marked():
    sizes, hits = trial(np.random.default_rng(0), 200)
    assert "extrapolated" in hit_miss(sizes[sizes < 1.1], hits[sizes < 1.1]).note


def test_the_bound_on_false_calls_is_the_binomial_one():
    for events, trials in (0, 6), (2, 50), (9, 10):
        assert stats.binom.cdf(events, trials, rate_bound(events, trials)) == pytest.approx(0.05)
    assert rate_bound(3, 3) == 1


@pytest.mark.parametrize("radius", [0.01, 0.15, 2])
def test_a_pore_of_any_size_takes_its_volume_from_every_view(radius):
    part, pore = InspectorContract.case()[1], ctsdk.Ball(0.13, -0.3, 0.2, radius)
    views, rig = free_poses(3, 0, 300, 0.8, (24, 24)), ctsdk.Scanner(spectrum=((100, 1),))
    whole, porous = (SeededSimulation(part, p, views, rig, choose_backend("cpu"), None)[:] for p in ([], [pore]))
    areas = views.pixel_size_at(pore.center).prod(axis=1)
    volume = 4 / 3 * np.pi * radius**3
    cut = [chords(pore, views[view])[1].sum() for view in range(3)]
    assert cut * areas == pytest.approx(volume, rel=0.005)
    if radius > 0.1:  # else the loss is below the rounding of the images
        lost = (whole - porous).sum(axis=(1, 2)) / part.materials[0].attenuation(100)
        assert lost * areas == pytest.approx(volume, rel=0.02)


def test_a_pores_shadow_has_its_exact_shape_also_at_the_detectors_edge():
    views, pore = free_poses(6, 1, 100, 0.8, (8, 10), tilt=0.3), ctsdk.Ball(1, -1.5, 0.5, 1.5)
    ball = Ellipsoids(1.5, pore.center, [(1, (0, 0, 0), (1, 1, 1), (0, 0, 0))])
    for view, exact in enumerate(ctsdk.summed(ball.projections(views.subdivided(20)), (1, 20, 20)) / 400):
        window, lengths = chords(pore, views[view])
        exact[window] -= lengths
        assert np.abs(exact).max() < 0.02


def test_the_command_scores_an_inspector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ctsdk.save(InspectorContract.case()[1], "part.zarr")
    Path("rig.toml").write_text("detector_shape = [48, 48]\nspectrum = [[100, 1]]\nphotons = 10000")
    line = "evaluate inspector part.zarr --scanner rig.toml -k 12 --scans 1 --sizes 0.2,1.6 --report page.html"
    printed = run(line).stdout
    assert "a90/95" in printed and "`" not in printed and "data:image/png" in Path("page.html").read_text()
    with Path("part.detection.csv").open() as table:
        clean, *pores = csv.DictReader(table)
    assert clean["diameter"] == "" and {row["false_calls"] for row in (clean, *pores)} == {"0"}
    claim = float(clean["smallest_visible"])
    assert {row["hit"] for row in pores if float(row["diameter"]) > claim} == {"True"}
    assert {row["hit"] for row in pores if float(row["diameter"]) < claim / 3} == {"False"}


class Recording(ctsdk.Inspector):
    """Finds nothing."""

    name = "recording"

    def __init__(self):
        super().__init__()
        self.seen = []

    def inspect(self, examination):
        self.seen.append(examination)
        return ctsdk.Findings(smallest_visible=0.5)


def test_inspectors_share_scans_that_differ_and_a_seed_repeats_them():
    (scan, part), first, second = InspectorContract.case(), Recording(), Recording()
    settings = {"plan": ctsdk.Plan(scan.views, np.arange(12), scan.scanner), "scans": 1, "roi": "0,0,0,6"}
    result = ctsdk.evaluate("inspector", part, [first, second], **settings)
    assert first.seen == second.seen and len(first.seen) == 2
    one, other = (each.registration for each in first.seen)
    assert np.linalg.norm(one.placement.shift - other.placement.shift) > 0.2
    assert not np.array_equal(one.scan.projections[:, 0], other.scan.projections[:, 0])
    pores = np.array([[row[key] for key in ("x", "y", "z", "diameter")] for row in result["rows"] if row["diameter"]])
    assert (np.linalg.norm(pores[:, :3], axis=1) <= 6).all() and 0.2 <= pores[:, 3].min() < pores[:, 3].max() <= 0.6
    assert result["means"][0]["hits"] == 0 and result["means"][0]["false_call_bound"] == pytest.approx(0.95)
    ctsdk.evaluate("inspector", part, second, **settings)
    assert np.array_equal(second.seen[3].registration.scan.projections, other.scan.projections)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scans": 0}, "`scans` must"),
        ({"sizes": "2,1"}, "a smaller and a larger"),
        ({"sizes": "1"}, "LOW,HIGH"),
        ({"k": 5}, "Leave out `k`"),
        ({"options": {"other.key": 1}}, "`options` other"),
        ({"sizes": (30, 40)}, "can be buried"),
    ],
)
def test_a_bad_request_is_refused(settings, cause):
    scan, part = InspectorContract.case()
    plan = ctsdk.Plan(scan.views, np.arange(12), scan.scanner)
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.evaluate("inspector", part, Recording(), plan=plan, **settings)
