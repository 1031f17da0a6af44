"""Plans for `inspect`, held against scans by the independent tracer."""

import re
from dataclasses import replace

import numpy as np
import pytest

import ctsdk
from solids import Rig, ball, box, cylinder, fractions

STEEL, PORE = ("Fe", 7.85), (9, 2, 0)
BODY = [
    box((-20, -11, -6), (20, 11, 6)),
    cylinder((-11, 3, 0), (-11, 3, 11), 12),
    -cylinder((0, -5, -9), (0, -5, 9), 6),
]
RIG = Rig(200, (("Cu", 8.96), 1), 3000, blur=0.6)
SCANNER = ctsdk.Scanner(
    source_to_isocenter=300, source_to_detector=600, detector_shape=(72, 72), photons=RIG.photons, detector_blur=0.84,
    pixel_size=1.45, spectrum=tuple(zip(10 + 190 * (np.arange(24) + 0.5) / 24, RIG.spectrum(), strict=True)),
)  # fmt: skip
TASK = {"scanner": SCANNER, "candidates": 200, "defect_size": 3}


@pytest.fixture(scope="module")
def block():
    origin, shape = np.array([-21.3, -12.3, -7.3]), (29, 36, 62)
    grid, region = ctsdk.Grid.from_origin(shape, 0.7, origin), ctsdk.Ball(*PORE, 5)
    return ctsdk.Part(fractions(BODY, origin, shape, 0.7)[None], grid, (ctsdk.Material(*STEEL),), regions=(region,))


def inspected(part, plan, *pores):
    primary = RIG.primary([*BODY, *pores], (STEEL,), plan.views.vectors.reshape(-1, 4, 3), (72, 72))
    scan = ctsdk.import_scan(RIG.readings(primary, np.random.default_rng(0)), plan, flat=RIG.level, as_given=True)
    return scan, ctsdk.inspect(scan, part, defect_size=3)


def test_inspect_keeps_the_promise_which_beats_the_plain_scans(block):
    plan = ctsdk.select(block, 12, **TASK)
    scan, found = inspected(block, plan)
    assert plan.smallest_visible == pytest.approx(found.smallest_visible, rel=0.15)
    assert plan.smallest_visible < 0.9 * plan.diagnostics["plain_smallest_visible"] and plan.predicted is None
    with pytest.warns(ctsdk.CtsdkWarning, match="planned for inspection.*goal='image'"):
        ctsdk.reconstruct(scan, voxel_size=3, iterations=1)


def test_nearer_views_show_a_smaller_pore_in_its_place(tmp_path, block):
    far = ctsdk.select(block, 12, **TASK)
    ranged = TASK | {"scanner": SCANNER.changed(source_to_isocenter=(150, 300))}
    plan = ctsdk.load(ctsdk.save(ctsdk.select(block, 12, **ranged), tmp_path / "plan.zarr"))
    distances = np.linalg.norm(plan.views.source - plan.scanner.isocenter, axis=1)
    assert 149.99 < distances.min() < 200 and plan.smallest_visible < 0.75 * far.smallest_visible
    (pore,) = inspected(block, plan, -ball(PORE, far.smallest_visible))[1].defects
    assert np.linalg.norm(np.subtract(pore.position, PORE)) < plan.views.pixel_size_at(PORE).min()
    assert ctsdk.simulate(block, plan).metadata["goal"] == "inspect"
    circle = ctsdk.select(block, 12, selector="circle", **ranged)
    assert np.linalg.norm(circle.views.source - circle.scanner.isocenter, axis=1) == pytest.approx(300)


def test_every_region_counts(block):
    regions = (*block.regions, ctsdk.Ball(-11, 3, 2, 4))
    both, first = (ctsdk.select(block, 12, roi=roi, **TASK) for roi in (regions, regions[:1]))
    assert both.smallest_visible < 0.95 * ctsdk.make_task(block, roi=regions, **TASK).cost(first.views)


def test_auto_gives_the_fewest_views_or_the_dose_that_would_do(block):
    plan = ctsdk.select(block, "auto", **TASK | {"defect_size": 1.7})
    assert (
        plan.smallest_visible
        <= 1.7
        < ctsdk.select(block, len(plan) - 1, **TASK | {"defect_size": 1.7}).smallest_visible
    )
    dim = TASK | {"candidates": 20, "scanner": SCANNER.changed(photons=100), "defect_size": 2}
    with pytest.raises(ctsdk.CtsdkError, match=r"Even all 20 views.*times the dose") as refusal:
        ctsdk.select(block, "auto", **dim)
    photons = float(re.search(r"photons = (\d+)", str(refusal.value))[1])
    assert ctsdk.select(block, "auto", **dim | {"scanner": SCANNER.changed(photons=photons)}).smallest_visible <= 2


@pytest.mark.parametrize(("k", "candidates"), [(1, 1), (2, 30), (9, 10), (10, 10)])
def test_any_count_is_served_also_of_a_part_that_no_photon_passes(block, k, candidates):
    lead = replace(block, materials=(ctsdk.Material("Pb", 200),))
    for part in block, lead:
        plan = ctsdk.select(part, k, **TASK | {"candidates": candidates})
        assert len(np.unique(plan.views.vectors, axis=0)) == k
    assert plan.smallest_visible is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[300, 150]", "nearest distance first"), ("[1, 2, 3]", "one distance"), ("[0, 9]", "greater than 0")],
)
def test_a_bad_range_is_refused(tmp_path, text, cause):
    (tmp_path / "rig.toml").write_text(f"source_to_isocenter = {text}")
    with pytest.raises(ctsdk.CtsdkError, match=f"source_to_isocenter.*{cause}"):
        ctsdk.Scanner.load(tmp_path / "rig.toml")
