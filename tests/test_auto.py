import csv
from dataclasses import replace

import numpy as np
import pytest

import ctsdk

CORNERS = [(28, 0, 0, 12), (-12, -12, 16, 12)]
QUICK = {"defect_size": 6, "candidates": 200, "goal": "image"}


def measured(part, plan, seed):
    """Through the public commands, against the part."""
    volume = ctsdk.reconstruct(ctsdk.simulate(part, plan, seed=seed), voxel_size=2.4)
    return ctsdk.compare(volume, part, roi=plan.regions or None).rmse


@pytest.fixture(scope="module")
def gem():
    """Its faces lie across no principal axis, so no plain scan grazes them."""
    grid, normals = ctsdk.Grid((64, 64, 64), 1.2), ctsdk.fibonacci_sphere(7)
    x, y, z = grid.coordinates()
    outside = np.max([a * x + b * y + c * z for a, b, c in normals], axis=0) - 19
    return ctsdk.Part((0.5 - outside / 1.2).clip(0, 1).astype("f4")[None], grid, (ctsdk.Material("Al", 2.7),))


@pytest.mark.parametrize("regions", [CORNERS[:1], CORNERS, []], ids=["one region", "two", "the whole part"])
def test_auto_beats_the_plain_scans_as_it_predicts(gem, scanner, regions):
    part = replace(gem, regions=tuple(ctsdk.Ball(*region) for region in regions))
    part = replace(part, defects=ctsdk.make_task(part, scanner=scanner, **QUICK).rehearsal(12).pores)
    plan = ctsdk.select(part, 12, scanner=scanner, options={"auto.effort": 0.4}, **QUICK)
    plain = [ctsdk.select(part, 12, scanner=scanner, selector=s, predict=False, **QUICK) for s in ("uniform", "circle")]
    errors, predicted = [measured(part, each, 5) for each in (plan, *plain)], plan.predicted["rmse"]
    assert plan.selector == "auto" and list(predicted) == ["auto", "uniform", "circle"]
    assert errors[0] < 0.9 * min(errors[1:])
    assert list(predicted.values()) == pytest.approx(errors, rel=0.3)


def test_auto_repeats_itself_on_any_number_of_threads_and_never_sees_the_defects(gear, scanner):
    plans = []
    for threads, part in (1, gear), (3, replace(gear, defects=(ctsdk.Ball(-26, 6, 4, 9),))):
        with ctsdk.torch_threads(threads):
            plans.append(ctsdk.select(part, 8, scanner=scanner, predict=False, options={"auto.effort": 0.2}, **QUICK))
    assert np.array_equal(plans[0].views.vectors, plans[1].views.vectors)


@pytest.mark.parametrize(("k", "candidates"), [(1, 1), (1, 30), (2, 30), (9, 10), (10, 10)])
def test_auto_takes_any_count(gear, scanner, k, candidates):
    plan = ctsdk.select(gear, k, scanner=scanner, options={"auto.effort": 0.2}, **QUICK | {"candidates": candidates})
    assert len(np.unique(plan.views.vectors, axis=0)) == k and np.isfinite(list(plan.predicted["rmse"].values())).all()


class Huddle(ctsdk.Selector):
    name = "huddle"

    def select(self, task, k, seed):
        return ctsdk.Selection(np.arange(k))


def test_evaluate_ranks_a_strangers_selector(tmp_path, gear, scanner):
    result = ctsdk.evaluate(
        "selector", gear, ["pulp", Huddle()], k=[8, 16], seeds=2, scanner=scanner, output=tmp_path / "scores.csv",
        defect_size=6, candidates=80,
    )  # fmt: skip
    means = {row["method"]: row for row in result["means"]}
    assert list(means) == ["uniform", "circle", "pulp", "huddle"]
    assert means["huddle"]["to_plain"] > 1.2 and min(means[s]["to_plain"] for s in ("uniform", "circle")) >= 1
    rows = list(csv.DictReader((tmp_path / "scores.csv").open()))
    assert len({(row["method"], row["k"], row["rmse"]) for row in rows}) == len(rows) == 4 * 2 * 2
