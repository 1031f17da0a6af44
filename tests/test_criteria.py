"""Acceptance rules, on defects whose sizes and places are given."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctsdk
from ctsdk.inspection.acceptance import Bodies, Searched
from ctsdk.inspection.criteria import load_criteria
from ctsdk.inspection.verdict import Demands, Evidence, judged

CUBE = np.array([[-10.0] * 3, [10.0] * 3])
ZONE = [5, 0, 0, 3]


def pore(x, diameter, kind="pore", depth=3, **others):
    return ctsdk.Defect(kind, (x, 0, 0), diameter, 20, -1, depth=depth, **others)


def judge(defects, rules, visible=0.2):
    searched = Searched((), lambda points: (np.abs(points) < 10).all(axis=1), CUBE, 8000)
    evidence = Evidence(ctsdk.Findings(defects, smallest_visible=visible), searched, lambda: None, 0.1)
    return judged("cube", evidence, Demands(2, 0.01, None, load_criteria(rules)))


@pytest.mark.parametrize(
    ("defects", "rules", "broken"),
    [
        ([pore(0, 1.9), pore(5, 1, "inclusion"), pore(-5, 1, "cluster")], {"max_diameter": 2}, None),
        ([pore(0, 2.1)], {"max_diameter": 2}, "max_diameter = 2"),
        ([pore(0, 1, length=6)], {"max_diameter": 2, "max_length": 5}, "max_length = 5"),
        ([pore(0, 1, depth=0.9)], {"min_depth": 1}, "min_depth = 1"),
        ([pore(0, 0.4, depth=0.1), pore(1, 1)], {"min_depth": 1, "min_spacing": 3, "ignore_below": 0.5}, None),
        ([pore(0, 1), pore(3.9, 1)], {"min_spacing": 3}, "min_spacing = 3"),
        ([pore(0, 1), pore(4.1, 1)], {"min_spacing": 3}, None),
        ([pore(-5, 4), pore(5, 3)], {"max_porosity": 0.5}, "max_porosity = 0.5"),  # 47.6 mm³ of 8000
        ([pore(-5, 4), pore(5, 3)], {"max_porosity": 0.5, "ignore_below": 3.5}, None),
        ([pore(5, 1.5)], {"max_diameter": 2, "zone": [{"roi": ZONE, "max_diameter": 1}]}, "max_diameter = 1 in zone 1"),
        ([pore(1.5, 1.5)], {"zone": {"roi": ZONE, "max_diameter": 1, "name": "seat"}}, "max_diameter = 1 in seat"),
        ([pore(-5, 1.5)], {"max_diameter": 2, "zone": [{"roi": ZONE, "max_diameter": 1}]}, None),
        ([pore(5, 3)], {"max_diameter": 2, "zone": [{"roi": ZONE, "max_diameter": 4}]}, None),
        ([pore(7, 3)], {"max_diameter": 2, "zone": [{"roi": ZONE, "max_diameter": 4}]}, "max_diameter = 2"),
        ([pore(5, 3)], {"max_diameter": 2, "zone": [{"roi": ZONE, "min_depth": 1}]}, "max_diameter = 2 in zone 1"),
        ([pore(5, 3)], {"zone": [{"roi": ZONE, "max_porosity": 12}]}, "max_porosity = 12 in zone 1"),  # an eighth
        ([pore(5, 3)], {"max_porosity": 0.1, "zone": [{"roi": ZONE, "max_porosity": 13}]}, None),
    ],
)
def test_the_verdict_names_the_broken_rule(defects, rules, broken):
    result = judge(defects, rules)
    assert result.verdict == ("fail" if broken else "pass") and len(result.defects) == len(defects)
    assert [sentence.partition(" is broken")[0] for sentence in result.broken] == [broken] * bool(broken)
    assert not broken or result.reason.startswith(broken)


@pytest.mark.parametrize("kind", ["crack", "missing", "extra"])
def test_no_rule_allows_a_crack_or_lost_material(kind):
    assert judge([pore(0, 0.3, kind)], {"ignore_below": 1}).verdict == "fail"


def test_a_rule_that_the_scan_cannot_check_gives_no_pass():
    assert judge([], {"zone": [{"roi": ZONE, "max_diameter": 0.5}]}, visible=0.8).verdict == "inconclusive"
    with pytest.raises(ctsdk.CtsdkError, match=r"zone 1 .* lies outside"):
        judge([], {"zone": [{"roi": [50, 0, 0, 3], "max_diameter": 1}]})


def test_the_rules_judge_a_scan_too():
    scan, part = ctsdk.testing.InspectorContract.case()

    class One(ctsdk.Inspector):
        name = "one"

        def inspect(self, examination):
            return ctsdk.Findings([pore(0, 1.5)], smallest_visible=0.5)

    rules = {"max_diameter": 2, "zone": [{"roi": [0, 0, 0, 3], "max_porosity": 1}]}
    found = ctsdk.inspect(scan, part, inspector=One(), criteria=rules)
    assert found.reason == "max_porosity = 1 in zone 1 is broken: the porosity is 1.56%."  # (0.75 / 3)³


@given(st.integers(0, 999), st.floats(0.1, 8))
def test_gaps_are_those_of_all_pairs(seed, most):
    random, defects = np.random.default_rng(seed), []
    for center in random.uniform(-10, 10, (12, 3)):
        line = center + np.outer(np.linspace(-4, 4, 9), random.normal(size=3)) if random.random() < 0.4 else None
        defects.append(ctsdk.Defect("pore", tuple(center), random.uniform(0.1, 4), 9, -1, outline=line))
    parts = [(np.array([d.position]), d.diameter / 2) if d.outline is None else (d.outline, 0) for d in defects]
    true = np.full(12, most)
    for (i, (a, r)), (j, (b, s)) in combinations(enumerate(parts), 2):
        true[[i, j]] = true[[i, j]].clip(max=max(np.linalg.norm(a[:, None] - b, axis=2).min() - r - s, 0))
    assert Bodies(defects).gaps(np.ones(12, bool), most).clip(max=most) == pytest.approx(true)


def test_a_file_is_read_as_people_save_it(tmp_path):
    text = "\ufeffMax-Diameter = 2 # mm\r\n[[Zone]]\r\nROI = '5, 0, 0, 3'\r\nmax_diameter = 1\r\n"
    (path := tmp_path / "rules.toml").write_bytes(text.encode())
    assert load_criteria(path) == load_criteria({"max_diameter": 2, "zone": [{"roi": ZONE, "max_diameter": 1}]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_diametre = 2", "unknown key 'max_diametre'. Did you mean 'max_diameter'"),
        ("max_length = -1", "max_length: Input should be greater than or equal to 0"),
        ("[[zone]]\nroi = [0, 0, 0, 1]\nmin_depth = -0.1", "min_depth: Input should be greater"),
        ("[[zone]]\nroi = [0, 0, 0, 1]\ndepth = 1", "unknown key 'depth'"),
        ("[[zone]]\nmin_depth = 1", "roi: Field required"),
        ("[[zone]]\nroi = [0, 0, 0]", "X,Y,Z,RADIUS"),
        ("\n", "is empty"),
        ("max_length = true", "valid number"),
        ("max_length = nan", "finite"),
        ("max_length = 0,5", "not valid TOML"),
        ("max_length = 1\nMAX_LENGTH = 2", "given twice"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(text, cause, tmp_path):
    (path := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(ctsdk.CtsdkError, match=f"rules.toml: .*{cause}"):
        ctsdk.inspect("no such volume.tif", criteria=path)
