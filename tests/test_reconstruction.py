import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import ctsdk
from ctsdk._base import memory
from ctsdk.data import metrics
from ctsdk.reconstruction import grids, surroundings
from ctsdk_recon import rays
from ctsdk_recon.noise import Noise
from truth import Ellipsoids, assert_recovers, circle, error, exact_scan, free_poses

GRID, SHAPE = ctsdk.Grid((44, 50, 58), 1), Ellipsoids(30)
SMALL = ctsdk.Grid((22, 25, 29), 2)
BODY = [(1, (0, 0, 0), (0.85, 0.7, 0.6), (0.2, 0.1, 0.4))]
METHODS = ("art", "sirt", "cgls", "fdk", "tv", "mbir")
ITERATIVE = ("art", "sirt", "cgls", "tv", "mbir")


@pytest.fixture(scope="module")
def free_scan():
    return exact_scan(free_poses(60, 0, 150, 1.1, (80, 90), 0.15), SHAPE, GRID)


@pytest.fixture(scope="module")
def small_scan():
    return exact_scan(circle(np.arange(41) * 360 / 41, 300, 2.6, (24, 32)), SHAPE, SMALL)


def body(volume):
    """The mean and the standard deviation of the largest ellipsoid's inside, as shares of its value."""
    values = volume.data[binary_erosion(np.isclose(SHAPE.volume(volume.grid), 1), iterations=2)] / 0.02
    return values.mean(), values.std()


def with_noise(scan, photons):
    counts = np.random.default_rng(0).poisson(photons * np.exp(-scan.projections)).clip(0.5)
    return replace(scan, projections=np.log(photons / counts).astype("f4"))


def pore_contrast(volume, pore):
    """How far the pore lies below its surroundings: as a share of them, and in their standard deviations."""
    distance = pore.distances(volume.grid)
    inside, around = volume.data[distance < -pore.radius / 2], volume.data[(distance > 1) & (distance < 2.5)]
    return 1 - inside.mean() / around.mean(), (around.mean() - inside.mean()) / around.std()


@pytest.mark.parametrize("method", METHODS)
def test_an_asymmetric_object_is_recovered_from_exact_projections(method, free_scan):
    scan = exact_scan(circle(np.arange(91) * 360 / 91, 400), SHAPE, GRID) if method == "fdk" else free_scan
    volume = ctsdk.reconstruct(scan, method)
    assert_recovers(volume, SHAPE)
    assert body(volume)[1] < 0.02
    assert method in ("cgls", "fdk") or volume.data.min() >= 0


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize(("pixel", "pixels"), [(0.9, 92), (6, 14)])
def test_pixels_may_be_much_smaller_or_larger_than_voxels(method, pixel, pixels):
    volume = ctsdk.reconstruct(exact_scan(free_poses(30, 0, 300, pixel, (pixels, pixels)), SHAPE, SMALL), method)
    mean, deviation = body(volume)
    assert mean == pytest.approx(1, abs=0.02) and deviation < (0.04 if pixel < 2 else 0.12)


def test_only_projections_sharper_than_the_voxels_are_softened(free_scan):
    truth, sharp = 0.02 * SHAPE.volume(GRID), {"art.soften": False}
    resolution_matched, plain = (error(ctsdk.reconstruct(free_scan, options=o).data, truth) for o in (None, sharp))
    assert resolution_matched < 0.6 * plain
    own = replace(free_scan, projections=ctsdk.projector(GRID, free_scan.views).forward(truth))
    np.testing.assert_array_equal(ctsdk.reconstruct(own).data, ctsdk.reconstruct(own, options=sharp).data)


@pytest.mark.parametrize("selector", ["uniform", "circle"])
def test_an_extruded_part_does_not_ring_on_coarse_voxels(selector):
    """From most directions its edges all run one way across the detector."""
    part, rig = ctsdk.phantom("heart-gear", voxel_size=1.2).sound(), ctsdk.Scanner(detector_shape=(126, 126))
    plan = ctsdk.select(part, 150, selector=selector, scanner=rig, candidates=150, defect_size=6, predict=False)
    scan = ctsdk.simulate(part, plan, noise=False)
    volumes = (ctsdk.reconstruct(scan, voxel_size=2.4, options={"art.soften": soften}) for soften in (True, False))
    level = part.attenuation(scan.effective_energy).data.max()
    resolution_matched, sharp = (np.quantile(volume.data, 0.99) / level - 1 for volume in volumes)
    assert resolution_matched < 0.5 * sharp


def test_art_depends_little_on_the_order_of_views_that_disagree():
    grid, views = ctsdk.Grid((1, 30, 34), 2), circle(np.arange(45) * 8, 300, 2, (1, 60))
    hardened = np.log1p(ctsdk.projector(grid, views).forward(0.1 * SHAPE.volume(grid)))
    scan = ctsdk.Scan(hardened, views, grid=grid)

    def spread(options):
        turns = (scan[np.roll(np.arange(45), shift)] for shift in (0, 7, 13, 31))
        return np.std([ctsdk.reconstruct(turn, options=options).data for turn in turns], axis=0).mean()

    assert spread(None) < 0.7 * spread({"art.relaxation": 1.25})


def test_a_scan_without_a_part_is_reconstructed_over_what_it_sees(small_scan):
    volume = ctsdk.reconstruct(replace(small_scan, grid=None))
    assert volume.grid.center == (0, 0, 0) and volume.grid.extent.max() > 60
    assert body(volume)[0] == pytest.approx(1, abs=0.02)
    pose = np.eye(4)
    pose[:3, 3] = 200, 0, 500
    far = ctsdk.reconstruct(replace(small_scan, grid=None, views=small_scan.views.transformed(pose)))
    np.testing.assert_allclose(far.grid.center, pose[:3, 3], atol=1e-6)
    assert error(far.data, volume.data) < 0.01


@pytest.mark.parametrize("method", ["art", "fdk"])
def test_a_small_grid_is_a_crop_of_the_whole(method, small_scan):
    window = np.s_[5:10, 10:16, 15:22]
    small = ctsdk.reconstruct(small_scan, method, shape=SMALL[window].shape, center=SMALL[window].center)
    assert small.grid == SMALL[window]
    assert error(small.data, ctsdk.reconstruct(small_scan, method).data[window]) < (1e-4 if method == "art" else 0.02)


def test_a_small_grid_in_a_large_part_has_its_surroundings_taken_out_coarsely(free_scan, monkeypatch):
    monkeypatch.setattr(grids, "SMALL", 60_000)
    monkeypatch.setattr(surroundings, "COARSE_VOXELS", 20_000)
    small = GRID[12:30, 18:36, 28:46]
    volume = ctsdk.reconstruct(free_scan, shape=small.shape, center=small.center)
    assert error(volume.data, 0.02 * SHAPE.volume(small)) < 0.06
    assert_recovers(volume, SHAPE, values=(1,))


@pytest.mark.parametrize("method", METHODS)
def test_a_part_that_overflows_the_detector_has_no_bright_rim(method):
    # Twice as wide as the field of view, which is 40 mm across.
    parts = [(1, (0.1, 0, 0), (1, 0.85, 1.2), (0, 0, 0.4)), (-0.7, (0.1, 0.1, 0), (0.1, 0.1, 0.1), (0, 0, 0))]
    shape, views = Ellipsoids(42, parts=parts), circle(np.arange(45) * 8, 300, 1.9, (1 if method != "art" else 12, 28))
    volume = ctsdk.reconstruct(exact_scan(views, shape), method)
    x, y, z = volume.grid.coordinates()
    radius, solid = np.hypot(x, y) + 0 * z, binary_erosion(shape.volume(volume.grid) > 0.99, border_value=1)
    middle, rim = (volume.data[solid & ring].mean() / 0.02 for ring in (radius < 12, (radius > 17) & (radius < 20)))
    assert middle == pytest.approx(1, abs=0.06) and rim == pytest.approx(middle, abs=0.04)


def test_a_flat_part_that_overflows_keeps_its_value_or_gets_a_warning():
    def middle(*radii):
        shape = Ellipsoids(1, parts=[(1, (0, 0, 0), radii, (0, 0, 0))])
        volume = ctsdk.reconstruct(exact_scan(circle(np.arange(45) * 8, 300, 2.2, (32, 24)), shape), "fdk")
        return volume.data[volume.grid.window(ctsdk.Ball(0, 0, 0, 3).bounds)].mean() / 0.02

    with warnings.catch_warnings(action="error"):
        assert middle(28, 26, 15) == pytest.approx(1, abs=0.03)
    with pytest.warns(ctsdk.CtsdkWarning, match="far beyond the field of view"):
        middle(80, 80, 8)


@pytest.mark.parametrize("method", METHODS)
def test_dead_pixels_are_counted_and_negative_values_do_no_harm(method, small_scan):
    random = np.random.default_rng(0)
    noisy = small_scan.projections + random.normal(0, 0.003, small_scan.views.shape).astype("f4")
    clean = ctsdk.reconstruct(replace(small_scan, projections=noisy.copy()), method)
    noisy[random.random(noisy.shape) < 0.02] = np.nan
    noisy[3], noisy[:, 12, 15], noisy[7, 10], noisy[9, :, 20] = np.nan, np.inf, -np.inf, np.nan
    volume = ctsdk.reconstruct(replace(small_scan, projections=noisy), method)
    assert noisy[np.isfinite(noisy)].min() < 0 and "dead_pixels" not in clean.metadata
    assert volume.metadata["dead_pixels"] == np.count_nonzero(~np.isfinite(noisy))
    assert body(volume)[0] == pytest.approx(1, abs=0.02) and error(volume.data, clean.data) < 0.07


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_scan_gives_an_empty_volume_and_a_dead_one_an_error(method, small_scan):
    empty = replace(small_scan, projections=np.zeros(small_scan.views.shape, "f4"))
    assert not ctsdk.reconstruct(empty, method, voxel_size=6).data.any()
    with pytest.raises(ctsdk.CtsdkError, match="Every pixel of the scan is dead"):
        ctsdk.reconstruct(replace(empty, projections=empty.projections + np.nan), method)


@pytest.mark.parametrize("method", METHODS)
def test_streaming_batches_and_threads_do_not_change_the_result(method, small_scan, monkeypatch):
    iterations = None if method == "fdk" else 3
    whole = ctsdk.reconstruct(small_scan, method, iterations=iterations, options={"cpu.threads": 1})
    monkeypatch.setattr(rays, "KEPT_PIXELS", 0)
    monkeypatch.setattr(rays, "BATCH_VIEWS", 2)
    streamed = ctsdk.reconstruct(small_scan, method, iterations=iterations, options={"cpu.threads": 3})
    assert error(streamed.data, whole.data) < 1e-5


class Recording:
    """Projections that are made when read, and note the most memory in use meanwhile."""

    def __init__(self, shape):
        self.shape, self.peak = shape, 0

    def __getitem__(self, view):
        self.peak = max(self.peak, tracemalloc.get_traced_memory()[0])
        return np.pad(np.ones(np.subtract(self.shape[1:], 100), "f4"), 50)


@pytest.mark.parametrize("method", ["art", "sirt", "fdk"])
def test_memory_does_not_grow_with_the_views(method, small_scan, monkeypatch):
    monkeypatch.setattr(rays, "KEPT_PIXELS", 0)
    monkeypatch.setattr(rays, "BATCH_VIEWS", 4)
    iterations, peaks = None if method == "fdk" else 1, []
    ctsdk.reconstruct(small_scan, method, iterations=iterations)  # imports and compiles
    for count in 24, 72:
        views = circle(np.arange(count) * 360 / count, 300, 0.4, (200, 200))
        scan = ctsdk.Scan(Recording(views.shape), views, grid=SMALL)
        tracemalloc.start()
        ctsdk.reconstruct(scan, method, iterations=iterations, options={"cpu.threads": 1})
        tracemalloc.stop()
        peaks.append(scan.projections.peak)
    assert peaks[1] - peaks[0] < 10 * 4 * 200 * 200  # 48 more views would be 48 images, and as many of weights


def test_a_job_too_large_for_memory_is_refused_with_a_size_that_fits(small_scan, monkeypatch):
    with pytest.raises(ctsdk.CtsdkError, match=r"GiB.*`voxel_size=[\d.]+` or larger"):
        ctsdk.reconstruct(small_scan, voxel_size=0.002)
    views = circle(np.arange(2000) * 0.18, 300, 0.1, (1000, 1000))
    large = ctsdk.Scan(np.broadcast_to(np.float32(0), views.shape), views, grid=SMALL)
    monkeypatch.setattr(memory, "available_memory", lambda: 4 * 2**30)
    for method in "cgls", "tv":
        with pytest.raises(ctsdk.CtsdkError, match=r"`bin=\d+`, or use art"):
            ctsdk.reconstruct(large, method, options={f"{method}.soften": False})


class Skewed(ctsdk.Operator):
    """Its back projection is up to 50% too strong or too weak, in a different pattern for each view."""

    def _forward(self, volume, out):
        ctsdk.projector(self.grid, self.views, "cpu").forward(volume, out=out)

    def _add_adjoint(self, projections, out):
        for view, direction in enumerate(self.views.directions((0, 0, 0))):
            depth = sum(side * axis for side, axis in zip(direction, self.grid.coordinates(), strict=True))
            single = ctsdk.projector(self.grid, self.views[view], "cpu")
            out += single.adjoint(projections[view, None]) * (1 + 0.5 * np.tanh(depth / 20))


@pytest.mark.parametrize("method", ITERATIVE)
def test_nothing_diverges_without_an_exact_adjoint(method):
    grid, views = ctsdk.Grid((1, 17, 19), 3), circle(np.arange(9) * 40, 100, 3, (1, 30))
    truth = 0.02 * SHAPE.volume(grid)
    scan = ctsdk.Scan(ctsdk.projector(grid, views).forward(truth), views)
    plugin = ctsdk.create_plugin("reconstructor", method, {f"{method}.iterations": 40})
    volume = plugin.reconstruct(scan, Skewed(grid, views)).numpy()
    assert error(ctsdk.projector(grid, views).forward(volume), scan.projections) < 0.04 and error(volume, truth) < 0.25


@pytest.mark.parametrize("photons", [300, 30_000])
def test_the_noise_is_measured_without_a_scanner(photons):
    scan = with_noise(exact_scan(free_poses(6, 0, 300, 0.4, (200, 200)), SHAPE), photons)
    noise = Noise.of(scan, 1e-9)
    counts = scan.read(0)[1].max() * np.exp(-0.6)
    assert noise.constant + noise.factor / counts == pytest.approx(np.exp(0.6) / photons, rel=0.2)


@pytest.mark.parametrize("photons", [500, 50_000])
def test_tvs_default_strength_is_near_the_best_at_any_dose(photons):
    views = circle(np.arange(21) * 360 / 21, 300, 0.8, (1, 110))
    scan = with_noise(exact_scan(views, SHAPE), photons)
    volumes = [ctsdk.reconstruct(scan, "tv", options={"tv.strength": factor}) for factor in (1, 0.1, 10)]
    default, weak, strong, art = (
        error(v.data, 0.02 * SHAPE.volume(v.grid)) for v in [*volumes, ctsdk.reconstruct(scan)]
    )
    assert default < 1.25 * min(weak, strong) and default < 0.7 * art


def test_tv_weights_rays_by_their_counts():
    grid, views = ctsdk.Grid((1, 50, 58), 1), circle(np.arange(61) * 360 / 61, 300, 1.2, (1, 70))
    bar = Ellipsoids(30, parts=[(1, (0, 0, 0), (0.9, 0.3, 9), (0, 0, 0.3))])  # 7 e-foldings long, and 2.3 wide
    truth, scanner = 0.13 * bar.volume(grid), ctsdk.Scanner(photons=2000)
    images = scanner.detect(np.exp(-0.13 * bar.projections(views)), np.random.default_rng(0))
    weighted = ctsdk.reconstruct(ctsdk.Scan(images, views, scanner, grid=grid), "tv")
    # Scaled down, the same line integrals all seem to have as many photons.
    alike = ctsdk.reconstruct(ctsdk.Scan(images / 1000, views, scanner, grid=grid), "tv")
    assert error(weighted.data, truth) < 0.8 * error(1000 * alike.data, truth)


@pytest.fixture(scope="module")
def steel_scan():
    """A steel ellipsoid, from exact path lengths through the whole spectrum that the detector sees."""
    views, steel = circle(np.arange(41) * 360 / 41, 300, 2.6, (24, 32)), ctsdk.Material.parse("steel")
    scanner, paths = ctsdk.Scanner(voltage=300, photons=1e7).tabulated(), Ellipsoids(30, parts=BODY).projections(views)
    energies, shares = np.array(scanner.beam_spectrum.energies), np.array(scanner.beam_spectrum.shares)
    images = -np.log(np.exp(-paths[..., None] * steel.attenuation(energies)) @ shares).astype("f4")
    return ctsdk.Scan(images, views, scanner, grid=SMALL, materials=(steel,))


def test_beam_hardening_is_corrected_when_material_and_spectrum_are_known(steel_scan):
    volume, steel = ctsdk.reconstruct(steel_scan), steel_scan.materials[0]
    inside = binary_erosion(Ellipsoids(30, parts=BODY).volume(SMALL) > 0.999)
    values = volume.data[inside] / steel.attenuation(volume.metadata["effective_energy"])
    assert values.mean() == pytest.approx(1, abs=0.01) and values.std() < 0.02
    assert volume.metadata["hardening_corrected_for"] == str(steel)

    raw = ctsdk.reconstruct(steel_scan, correct=False)
    assert raw.data[inside].std() > 0.04 * raw.data[inside].mean() and set(raw.metadata) == {"misfit"}
    bare = replace(steel_scan, scanner=None, materials=())
    told = ctsdk.reconstruct(bare, material="steel", scanner=steel_scan.scanner)
    np.testing.assert_array_equal(told.data, volume.data)
    with pytest.raises(ctsdk.CtsdkError, match="`scanner"):
        ctsdk.reconstruct(bare, material="steel")


def test_a_corrected_scan_is_a_scan_like_any_other(steel_scan, tmp_path):
    corrected = ctsdk.correct_hardening(steel_scan)
    assert ctsdk.correct_hardening(corrected) is corrected
    stored = ctsdk.load(ctsdk.save(corrected[3:6], tmp_path / "corrected.zarr"))
    np.testing.assert_array_equal(stored.projections[1], corrected.read(4)[0])
    assert ctsdk.correct_hardening(stored) is stored


def test_a_simulated_part_comes_out_flat_and_as_compare_expects(gear, scan):
    volume, inside = ctsdk.reconstruct(scan, "tv", iterations=8), binary_erosion(gear.flawed()[0] > 0.999, iterations=2)
    values = volume.data[inside] / gear.materials[0].attenuation(scan.effective_energy)
    assert values.mean() == pytest.approx(1, abs=0.005) and values.std() < 0.005
    assert ctsdk.compare(volume, gear).rmse < 0.6 * ctsdk.compare(ctsdk.reconstruct(scan), gear).rmse


def test_a_prior_removes_streaks_and_keeps_the_pore(gear, scan):
    few = scan[::3]
    plain, volume = ctsdk.reconstruct(few), ctsdk.reconstruct(few, prior=gear)
    assert volume.grid == plain.grid and "prior" in volume.metadata
    assert ctsdk.compare(volume, gear).rmse < 0.3 * ctsdk.compare(plain, gear).rmse
    share, deviations = pore_contrast(volume, gear.defects[0])
    assert share > 0.3 and deviations > 6


@pytest.mark.parametrize("method", METHODS)
def test_with_a_start_only_the_difference_is_reconstructed(method, small_scan):
    import torch

    model, pore = 0.02 * SHAPE.volume(SMALL), ctsdk.Ball(-4, 10, 2, 4).distances(SMALL) < 0
    operator, start = ctsdk.projector(SMALL, small_scan.views[::3]), torch.tensor(model)
    scan = ctsdk.Scan(operator.forward(model * ~pore), operator.views)
    volume = ctsdk.create_plugin("reconstructor", method).reconstruct(scan, operator, start).numpy()
    assert volume[pore].mean() < 0.01 and error(volume, model * ~pore) < 0.06
    np.testing.assert_array_equal(start, model)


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


@pytest.mark.slow
def test_a_real_cad_part_shows_its_pore(real_data, cli, tmp_path):
    pore, mesh = ctsdk.Ball(4.6, -14.2, 7.3, 1), real_data / "meshes" / "gears_ascii.stl"
    cli("import", mesh, "--material", "Al", "--voxel-size", 0.3, "-o", "gears.zarr")
    cli("select", "--object", "gears.zarr", "-k", 60, "--selector", "uniform", "--roi", replace(pore, radius=3))
    cli("simulate", "--object", "gears.zarr", "--plan", "gears.plan.zarr", "--defect", pore)
    cli("reconstruct", "gears.scan.zarr", "-o", "gears.nii.gz")
    share, deviations = pore_contrast(ctsdk.load(tmp_path / "gears.nii.gz"), pore)
    assert share > 0.6 and deviations > 6


def test_metrics_agree_with_scikit_image(monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK", 11)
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
