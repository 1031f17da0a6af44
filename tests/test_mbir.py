import numpy as np
import pytest
import torch

import ctsdk
from ctsdk_recon import mbir, variation
from ctsdk_recon.restorer import merging
from truth import Ellipsoids, circle, error, exact_scan

GRID = ctsdk.Grid((24, 64, 64), 1)
PORES = [((-9, 6, 2), 2.0), ((8, -10, -3), 1.5), ((12, 7, 0), 1.2), ((-4, -12, 4), 1.0)]
PARTS = [(1, (0, 0, 0), (29, 23, 10.5), (0, 0, 0.4)), (0.8, (-16, -5, 0), (6, 3, 5), (0.3, 0, 1))]
CASTING = Ellipsoids(1, parts=PARTS + [(-1, center, (radius,) * 3, (0, 0, 0)) for center, radius in PORES])
TRUTH = 0.02 * CASTING.volume(GRID)


@pytest.fixture(scope="module")
def scan():
    exact = exact_scan(circle(np.arange(13) * 360 / 13, 300, 1.1, (36, 88)), CASTING, GRID)
    counts = np.random.default_rng(0).poisson(2e4 * np.exp(-exact.projections))
    return ctsdk.Scan(np.log(2e4 / counts).astype("f4"), exact.views, grid=GRID)


@pytest.fixture(scope="module")
def volumes(scan):
    return {method: ctsdk.reconstruct(scan, method).data for method in ("tv", "mbir")}


def test_it_is_near_tv_on_the_flat_and_sharp_object_that_suits_tv_best(volumes):
    assert error(volumes["mbir"], TRUTH) < 1.05 * error(volumes["tv"], TRUTH)


def test_it_is_well_above_tv_on_a_test_patient(real_data):
    chest = ctsdk.load(real_data / "chest" / "LIDC-IDRI-0008.nii.gz")
    window = (slice(60, 76), slice(None), slice(None))
    slab = ctsdk.Volume(chest.data[window], chest.grid[window], chest.unit)
    psnr = {row["method"]: row["psnr"] for row in ctsdk.evaluate("reconstructor", [slab], ["mbir"], k=17)["means"]}
    assert psnr["mbir"] > psnr["tv"] + 0.5


def test_it_shows_each_pore_that_tv_shows_and_invents_none(volumes):
    cores = [ctsdk.Ball(*center, radius).distances(GRID) < 0 for center, radius in PORES]
    tv, ours = ({n for n, core in enumerate(cores) if volumes[method][core].min() < 0.01} for method in volumes)
    assert tv and tv <= ours
    assert volumes["mbir"][TRUTH > 0.0199].min() > 0.01


def test_more_iterations_do_no_harm(scan, volumes):
    assert error(ctsdk.reconstruct(scan, "mbir", iterations=180).data, TRUTH) <= error(volumes["mbir"], TRUTH)


def test_neither_the_axis_nor_the_unit_of_length_matters(scan, volumes):
    swap = np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0]])
    views = ctsdk.Trajectory.from_vectors((0.1 * scan.views.vectors.reshape(-1, 3) @ swap).reshape(-1, 12), (36, 88))
    turned = ctsdk.reconstruct(ctsdk.Scan(scan.projections, views, grid=ctsdk.Grid(GRID.shape[::-1], 0.1)), "mbir")
    assert error(turned.data.T / 10, TRUTH) == pytest.approx(error(volumes["mbir"], TRUTH), rel=0.05)


def test_tiles_leave_no_seam(scan, volumes, monkeypatch):
    monkeypatch.setattr(merging, "TILE", 56)
    assert np.abs(ctsdk.reconstruct(scan, "mbir").data - volumes["mbir"]).max() < 0.05 * 0.02


def test_threads_shares_do_not_change_tv(scan, volumes, monkeypatch):
    monkeypatch.setattr(variation, "SHARE", 5000)
    np.testing.assert_array_equal(ctsdk.reconstruct(scan, "tv").data, volumes["tv"])


def test_it_draws_no_random_numbers(scan):
    before = torch.get_rng_state()
    ctsdk.reconstruct(scan, "mbir", iterations=1, voxel_size=2)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.slow
def test_it_trains_on_from_volumes_and_uses_the_result(scan, volumes, tmp_path):
    path = ctsdk.save(ctsdk.Volume(TRUTH, GRID), tmp_path / "casting.zarr")
    options = {"mbir.steps": 2, "mbir.batch": 3, "mbir.updates": 12, "mbir.workers": 0}
    result = ctsdk.train("reconstructor", path, tmp_path / "model", uses=[mbir.BUNDLED], options=options)
    assert result.history[-1]["loss"] < 1
    own = ctsdk.reconstruct(scan, "mbir", options={"mbir.model": result.model}).data
    assert error(own, TRUTH) < 0.2 and not np.array_equal(own, volumes["mbir"])
