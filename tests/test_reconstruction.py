from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import ctsdk
from ctsdk import metrics
from truth import Ellipsoids, free_poses

GRID, SHAPE = ctsdk.Grid((44, 50, 58), 1), Ellipsoids(30)


@pytest.fixture(scope="module")
def exact_scan():
    views = free_poses(60, 0, 150, 1.1, (80, 90), 0.15)
    return ctsdk.Scan(0.02 * SHAPE.projections(views), views, grid=GRID)


def assert_recovers(volume, tolerance=0.02):
    truth = SHAPE.volume(volume.grid)
    for value in 1, 0.3, 2.5:
        inside = binary_erosion(np.isclose(truth, value), iterations=2)
        assert volume.data[inside].mean() == pytest.approx(0.02 * value, abs=0.02 * tolerance * max(value, 1))
    assert volume.data.min() >= 0


def pore_contrast(volume, pore):
    """How far the pore lies below its surroundings: as a share of them, and in their standard deviations."""
    distance = pore.distances(volume.grid)
    inside, around = volume.data[distance < -pore.radius / 2], volume.data[(distance > 1) & (distance < 2.5)]
    return 1 - inside.mean() / around.mean(), (around.mean() - inside.mean()) / around.std()


def test_art_recovers_an_asymmetric_object_from_exact_projections(exact_scan):
    assert_recovers(ctsdk.reconstruct(exact_scan))


def test_a_scan_without_a_part_is_reconstructed_over_what_it_sees(exact_scan):
    volume = ctsdk.reconstruct(replace(exact_scan, grid=None), iterations=5)
    assert volume.grid.center == (0, 0, 0) and volume.grid.extent.min() > 60
    assert_recovers(volume, 0.03)


def test_a_small_grid_is_a_crop_of_the_whole(exact_scan):
    window = np.s_[10:20, 20:32, 30:44]
    small = ctsdk.reconstruct(exact_scan, iterations=1, shape=GRID[window].shape, center=GRID[window].center)
    assert small.grid == GRID[window]
    np.testing.assert_allclose(small.data, ctsdk.reconstruct(exact_scan, iterations=1).data[window], atol=1e-6)


def test_dead_pixels_and_negative_values_do_no_harm(exact_scan):
    random = np.random.default_rng(0)
    noisy = exact_scan.projections + random.normal(0, 0.003, exact_scan.views.shape).astype("f4")
    noisy[random.random(noisy.shape) < 0.02] = np.nan
    noisy[3], noisy[:, 40, 45] = np.nan, np.inf
    assert_recovers(ctsdk.reconstruct(replace(exact_scan, projections=noisy)), 0.03)


def test_the_pore_shows_where_it_is(gear, scan):
    share, deviations = pore_contrast(ctsdk.reconstruct(scan), gear.defects[0])
    assert share > 0.6 and deviations > 6


def test_a_mounted_part_comes_back_in_its_cad_coordinates(tmp_path, gear, scanner):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xz", (90, 30), degrees=True).as_matrix(), (200, -50, 10)
    np.savetxt(tmp_path / "pose.txt", pose, "%.4f")
    plan = ctsdk.select(gear, 40, scanner=scanner, selector="circle", part_pose=tmp_path / "pose.txt", defect_size=6)
    np.testing.assert_allclose(np.linalg.norm(plan.views.source - (200, -50, 10), axis=1), 3000)
    volume = ctsdk.reconstruct(ctsdk.simulate(gear, plan))
    assert pore_contrast(volume, gear.defects[0])[0] > 0.6
    assert ctsdk.compare(volume, gear).psnr > 21


def test_a_real_cad_part_shows_its_pore(real_data, cli, tmp_path):
    pore, mesh = ctsdk.Ball(4.6, -14.2, 7.3, 1), real_data / "meshes" / "gears_ascii.stl"
    cli("import", mesh, "--material", "Al", "--voxel-size", 0.3, "-o", "gears.zarr")
    cli("select", "--object", "gears.zarr", "-k", 60, "--roi", replace(pore, radius=3))
    cli("simulate", "--object", "gears.zarr", "--plan", "gears.plan.zarr", "--defect", pore)
    cli("reconstruct", "gears.scan.zarr", "-o", "gears.nii.gz")
    share, deviations = pore_contrast(ctsdk.load(tmp_path / "gears.nii.gz"), pore)
    assert share > 0.6 and deviations > 6


def test_metrics_agree_with_scikit_image(monkeypatch):
    monkeypatch.setattr(metrics, "SLAB_VOXELS", 1)
    truth = SHAPE.volume(GRID)
    noisy = truth + np.random.default_rng(0).normal(0, 0.1, GRID.shape).astype("f4")
    full = structural_similarity(noisy.astype(float), truth.astype(float), data_range=np.ptp(truth), full=True)[1]
    volumes, region = (ctsdk.Volume(noisy, GRID), ctsdk.Volume(truth, GRID)), ctsdk.Ball(8, 3, -5, 11)
    for roi, mask in (None, np.s_[...]), (region, region.distances(GRID) <= 0):
        scores = ctsdk.compare(*volumes, roi=roi)
        assert scores.rmse == pytest.approx(np.sqrt(np.mean((noisy - truth)[mask] ** 2)), rel=1e-5)
        assert scores.ssim == pytest.approx(full[mask].mean(), rel=1e-5)
        assert scores.psnr == pytest.approx(peak_signal_noise_ratio(truth[mask], noisy[mask], data_range=np.ptp(truth)))
    with pytest.raises(ctsdk.CtsdkError, match="holds no voxel"):
        ctsdk.compare(*volumes, roi="500,0,0,5")


def test_volumes_on_different_grids_are_compared_in_place():
    fine = ctsdk.Grid((100, 110, 130), 0.5, (1.3, 0, -0.4))
    coarse, reference = (ctsdk.Volume(SHAPE.volume(grid), grid) for grid in (GRID, fine))
    assert ctsdk.compare(coarse, reference).rmse < 0.015
    assert ctsdk.compare(coarse, replace(reference, grid=ctsdk.Grid(fine.shape, 0.5))).rmse > 0.05
