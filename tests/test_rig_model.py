"""The model of tube and detector, against closed forms and physics written without ctsdk."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import xraydb
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

import ctsdk
from ctsdk.physics.detector import scatter_source, widely_blurred

ALUMINIUM = ctsdk.Material("Al", 2.7)
LINE = {"spectrum": ((80, 1),), "source_to_isocenter": 200, "source_to_detector": 600}


def mu(formula, density, kev):
    return xraydb.material_mu(formula, np.asarray(kev, float) * 1e3, density) / 10


def block(size, center=(0, 0, 0), voxel=1.0, material=ALUMINIUM):
    grid = ctsdk.Grid(np.rint(np.divide(size[::-1], voxel)) + 2, voxel, center)
    return ctsdk.Part(np.pad(np.ones(np.subtract(grid.shape, 2), "f4"), 1)[None], grid, (material,))


def scanned(part, rig, count=1, **options):
    """`count` views along x."""
    plan = ctsdk.Plan(rig.views(np.tile([1.0, 0, 0], (count, 1))), np.arange(count), rig)
    return ctsdk.simulate(part, plan, projector="cpu", **options)


def signal(scan):
    return np.exp(-np.asarray(scan.projections, float))


@pytest.mark.parametrize("shape", [(1, 150), (3, 2), (2, 70, 111)])
@pytest.mark.parametrize("sigma", [0, 1.3, 3.1, (0, 17), (45, 2), 400])
def test_a_wide_blur_is_a_gaussian(shape, sigma):
    images = np.random.default_rng(0).random(shape) ** 200
    truth = gaussian_filter(images, sigma, mode="nearest", truncate=5, axes=(-2, -1))
    assert np.abs(widely_blurred(images, sigma) - truth).max() < 0.002 * truth.max()


@pytest.mark.parametrize("sigma", [0.1, 0.35, 0.6])
def test_a_narrow_blur_has_its_variance(sigma):
    assert widely_blurred(np.eye(11)[5:6], sigma)[0] @ np.arange(-5, 6) ** 2 == pytest.approx(sigma**2, rel=1e-3)


def test_the_source_of_scatter_is_safe():
    assert scatter_source(np.array([-1, 0, np.exp(-1), 1, 7], "f4")) == pytest.approx([0, 0, np.exp(-1), 0, 0])


@pytest.mark.filterwarnings("ignore:The part overflows")
@pytest.mark.parametrize("photons", [30_000, 900])
def test_a_scintillator_integrates_energy_with_its_noise(photons):
    kev, emitted = np.array([25, 50, 140]), np.array([6, 3, 1])
    rig = ctsdk.Scanner(
        spectrum=np.column_stack([kev, emitted]).tolist(), window={"Al": 0.4}, air=700, scintillator={"gadox": 0.2},
        photons=photons, electronic_noise=0, detector_shape=(200, 200), pixel_size=0.1, allow_overflow=True,
    )  # fmt: skip
    found = emitted * np.exp(-0.4 * mu("Al", 2.7, kev) - 700 * mu("N3.7O", 0.00122, kev))
    found *= 1 - np.exp(-0.2 * mu("Gd2O2S", 7.32, kev))
    behind = photons * found / found.sum() * np.exp(-12 * mu("Al", 2.7, kev))
    air = photons * found @ kev / found.sum()
    scan = scanned(block((12, 30, 30)), rig)
    assert signal(scan).mean() == pytest.approx(behind @ kev / air, rel=0.005)
    assert signal(scan).var() == pytest.approx(behind @ kev**2 / air**2, rel=0.03)
    weight = rig.weights(-np.log(signal(scan).mean()))
    assert signal(scan).mean() ** 2 / signal(scan).var() == pytest.approx(weight, rel=0.03)


@pytest.mark.filterwarnings("ignore:The part overflows")
@pytest.mark.parametrize("distance", [150, 400])
def test_an_edge_spreads_by_the_spot_at_its_magnification_and_by_the_detector(distance):
    rig = ctsdk.Scanner(
        **LINE | {"source_to_isocenter": distance}, detector_shape=(1, 160), pixel_size=0.2, allow_overflow=True
    )
    foil = block((0.2, 30, 1), (0, 15, 0), 0.02, ctsdk.Material("Cu", 8.96))
    foil = replace(foil, regions=(ctsdk.Ball(0, 1, 0, 1),))
    blurs = {"focal_spot": 0.7, "detector_blur": 0.3, "detector_tail": 0.15, "detector_tail_width": 2.5}
    sharp, found = (signal(scanned(foil, each, noise=False))[0, 0] for each in (rig, rig.changed(**blurs)))
    core = np.hypot(0.7 / 2.355 * (600 / distance - 1), 0.3)
    x = (np.arange(160) - 79.5) * 0.2
    edge = 0.85 * ndtr(x / core) + 0.15 * ndtr(x / np.hypot(core, 2.5))
    assert np.abs(found - (sharp[0] + (sharp[-1] - sharp[0]) * edge)).max() < 0.01 * np.ptp(sharp)


@pytest.mark.filterwarnings("ignore:The part overflows")
def test_the_detector_smooths_photon_noise_but_not_electronic_noise_and_the_spot_neither():
    rig = ctsdk.Scanner(
        **LINE, detector_shape=(128, 128), pixel_size=0.25, photons=9000, electronic_noise=25, detector_blur=0.3,
        focal_spot=1, allow_overflow=True,
    )  # fmt: skip
    counts = 9000 * signal(scanned(block((10, 30, 30)), rig, 24))
    power = (np.abs(np.fft.fft2(counts - counts.mean())) ** 2).mean(axis=0) / 128**2
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(128, 0.25)] * 2))
    truth = counts.mean() * np.exp(-((2 * np.pi * 0.3 * frequency) ** 2)) + 25**2
    for low in (0.1, 0.4, 0.7, 1.5):
        ring = (frequency > low) & (frequency < low + 0.3)
        assert power[ring].mean() == pytest.approx(truth[ring].mean(), rel=0.06)


@pytest.mark.filterwarnings("ignore:The part overflows")
def test_scatter_behind_a_wide_plate_grows_with_its_line_integral():
    rig = ctsdk.Scanner(**LINE, detector_shape=(16, 16), pixel_size=1, scatter=0.17, allow_overflow=True)
    integral = 35 * mu("Al", 2.7, 80)
    found = signal(scanned(block((35, 30, 30)), rig, noise=False))
    np.testing.assert_allclose(found, np.exp(-integral) * (1 + 0.17 * integral), rtol=0.003)


@pytest.mark.parametrize(("formula", "density", "voltage"), [("CH2O", 1.41, 90)])
def test_an_unfiltered_tube_is_corrected_by_the_default_rig(formula, density, voltage):
    # Kramers' law behind the anode's own absorption, and other layers than the defaults.
    kev = np.arange(8.0, voltage)
    layers = ("W", 19.3, 0.003), ("Be", 1.85, 1), ("N3.7O", 0.00122, 800), ("C", 1.7, 2)
    shares = (voltage - kev) * np.exp(-sum(mu(f, d, kev) * mm for f, d, mm in layers))
    shares *= 1 - np.exp(-0.5 * mu("CsI", 4.1, kev))
    lengths = np.array([0, 12, 24, 36])
    measured = -np.log(np.exp(-np.outer(lengths, mu(formula, density, kev))) @ shares / shares.sum())

    def unevenness(rig):
        scan = ctsdk.Scan(measured.reshape(1, 1, 4), rig.views(np.eye(3)[:1]), rig, effective_energy=50)
        per_mm = ctsdk.correct_hardening(scan, f"{formula}:{density}").projections[0, 0, 1:] / lengths[1:]
        return np.ptp(per_mm) / per_mm.mean()

    rig = ctsdk.Scanner(voltage=voltage, filters={}, detector_shape=(1, 4), pixel_size=1)
    assert unevenness(rig) < 0.05 < 0.15 < unevenness(rig.changed(window={}, air=0, scintillator={}))


def test_the_correction_takes_away_the_stated_haze_once():
    rig = ctsdk.Scanner(**LINE, detector_shape=(60, 90), pixel_size=2, scatter=0.3, scatter_width=24)
    rig = rig.changed(detector_tail=0.1, detector_tail_width=8)
    integrals = 0.3 * np.sqrt((22**2 - (np.arange(90) - 40) ** 2 / 2 - (np.arange(60)[:, None] - 30) ** 2).clip(0)) / 2
    direct = np.exp(-integrals)
    image = direct + 0.3 * gaussian_filter(direct * integrals, 12, mode="nearest")
    measured = -np.log(0.9 * image + 0.1 * gaussian_filter(image, 4, mode="nearest"))
    measured[20, 30:36] = np.nan
    scan = ctsdk.Scan(measured[None], rig.views(np.eye(3)[:1]), rig, effective_energy=80)
    once = ctsdk.correct_hardening(scan, "Al")
    assert np.nanmax(np.abs(measured - integrals)) > 0.5
    for corrected in (once, ctsdk.correct_hardening(once, "Al")):
        assert np.nanmax(np.abs(corrected.projections[0] - integrals)) < 0.03
    assert not once.read(0)[1][20, 30:36].any()


def test_only_a_tube_gets_window_and_scintillator_unasked(tmp_path):
    table, tube = ((30, 1), (90, 1)), ctsdk.Scanner(photons=100)
    (tmp_path / "own.toml").write_text("spectrum = [[30, 1], [90, 1]]")
    own = ctsdk.Scanner(spectrum=table), tube.changed(spectrum=table), tube.model_copy(update={"spectrum": table})
    for rig in (*own, ctsdk.Scanner.load(tmp_path / "own.toml")):
        assert rig.tabulated().changed(photons=5).beam_spectrum.shares == (0.5, 0.5)
    assert own[0].changed(scintillator={"CsI": 50}).beam_spectrum.shares == pytest.approx((0.25, 0.75))
    paper = ctsdk.Scanner.load("paper").tabulated()
    assert np.array(paper.spectrum)[:, 1] == pytest.approx(paper.beam_spectrum.shares)
    assert tube.window and tube.air and tube.scintillator and tube.beam_spectrum != paper.beam_spectrum


@pytest.mark.parametrize("tabulate", [False, True])
def test_no_round_trip_changes_the_beam(tmp_path, tabulate):
    first = ctsdk.Scanner(voltage=70, filters={}, pixel_size=1, detector_shape=(4, 4), scatter=0.1, focal_spot=0.2)
    rig = first.tabulated().tabulated() if tabulate else first
    ctsdk.export(ctsdk.Plan(rig.views(np.eye(3)), np.arange(3), rig), tmp_path / "plan.zarr")
    stored = ctsdk.load(tmp_path / "plan.zarr").scanner
    copies = rig.changed(photons=9), rig.binned(4), pickle.loads(pickle.dumps(rig)), ctsdk.Scanner(**rig.model_dump())
    for other in (stored, stored.tabulated().changed(clearance=1), *copies):
        assert other.beam_spectrum.shares == pytest.approx(first.beam_spectrum.shares)
        assert (other.scatter, other.focal_spot) == (0.1, 0.2)

    # As version 0.1.0 wrote it, which left the tube of an imported scan untabulated.
    header = tmp_path / "plan.zarr" / "zarr.json"
    new = {"window", "air", "scintillator", "scatter", "focal_spot"}
    old = json.loads(header.read_text(), object_hook=lambda item: {k: v for k, v in item.items() if k not in new})
    header.write_text(json.dumps(old))
    shares = ctsdk.load(tmp_path / "plan.zarr").scanner.tabulated().beam_spectrum.shares
    assert shares == pytest.approx(np.array(first.tabulated().spectrum)[:, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scintillator = 'CsI'", "scintillator: give a material and its thickness"),
        ("scintillator = {CsI = 600000}", "scintillator"),
        ("scintillator = {CsI = 0}", "scintillator"),
        ("scintillator = {CsI = 1, gos = 1}", "at most 1"),
        ("window = {Berylium = 1}", "Did you mean 'beryllium'"),
        ("voltage = 20\nwindow = {Pb = 900}", "stop the whole beam"),
        ("air = true", "air: must be a number"),
        ("scatter = 20", "scatter"),
        ("focal_spot = -1", "focal_spot"),
        ("detector_blurr = 1", "Did you mean 'detector_blur'"),
    ],
)
def test_bad_keys_name_the_cause(tmp_path, text, cause):
    (tmp_path / "rig.toml").write_text(text)
    with pytest.raises(ctsdk.CtsdkError, match=f"rig.toml.*{cause}"):
        ctsdk.Scanner.load(tmp_path / "rig.toml")


def planned(**keys):
    rig = ctsdk.Scanner(**LINE, detector_shape=(200, 200), pixel_size=0.7, photons=20_000, **keys)
    part = block((30, 20, 20), voxel=0.25)
    return ctsdk.make_task(part, scanner=rig, candidates=6, roi="0,0,0,1.5", defect_size=1.5, projector="cpu")


def test_planning_sees_the_contrast_that_scatter_leaves():
    clear, hazy = planned(), planned(scatter=0.4)
    expected = np.divide(*(task.rays_through(task.regions[0], task.candidates)[1] for task in (hazy, clear)))
    direct, total = (np.exp(-task.projections(slice(None))[:, 99:101, 99:101]).mean((1, 2)) for task in (clear, hazy))
    assert expected.max() < 0.85
    np.testing.assert_allclose(expected, direct / total, rtol=0.02)
    np.testing.assert_allclose(hazy.detectability / clear.detectability, expected, rtol=0.06)


def test_planning_counts_the_spot_as_a_greater_loss_than_the_same_blur_behind_the_noise():
    # At the magnification 3, these two blur a pore's shadow alike.
    sharp, detector, spot = planned(), planned(detector_blur=1.0), planned(focal_spot=2.355 / 2)
    assert (spot.detectability < detector.detectability).all()
    assert (detector.detectability < sharp.detectability).all()
    drowned = [planned(electronic_noise=1e4, **keys) for keys in ({"detector_blur": 1.0}, {"focal_spot": 2.355 / 2})]
    np.testing.assert_allclose(*(task.detectability for task in drowned), rtol=0.01)


def test_a_trial_has_the_simulators_blur_and_noise():
    task = planned(detector_blur=0.8, scatter=0.2, scintillator={"CsI": 0.4})
    trial, views = task.rehearsal(6), task.candidates
    clean = trial.images(views)
    noisy = trial.noisy(clean, 1)
    real = task.projections(slice(None), 1) - task.projections(slice(None))
    assert (noisy - clean).std() == pytest.approx(real.std(), rel=0.03)
    # Blocks are far wider than the blur, which then hardly lowers their noise.
    blocks = views.binned(8, 8)
    clean = trial.images(blocks)
    scores = (trial.noisy(clean, 1, 64, blocks) - clean) * np.sqrt(task.rig.binned(64).weights(clean))
    assert scores.std() == pytest.approx(1, abs=0.07)
