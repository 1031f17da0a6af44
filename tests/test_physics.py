from dataclasses import replace

import numpy as np
import pytest
import xraydb

import ctsdk
from ctsdk.physics.spectrum import Beam, Spectrum
from truth import Ellipsoids, error


@pytest.mark.parametrize(
    ("texts", "formula", "density"),
    [
        (["Al", "AL", "al", "Aluminium", "ALUMINUM", " al "], "Al", 2.7),
        (["Co", "CO", "cobalt"], "Co", 8.9),
        (["Mg", "magnesium"], "Mg", 1.738),
        (["PEEK", "peek"], "C19H14O3", 1.32),
        (["Stainless_Steel"], "Fe0.71Cr0.2Ni0.09", 7.9),
        (["Al2O3:3.95", "al2o3: 3,95", "AL2O3:3.95", "sapphire:3.95"], "Al2O3", 3.95),
        (["SiO2:2.5", "SIO2:2.5", "sio2:2.5"], "SiO2", 2.5),
        (["CU:8", "cu:8"], "Cu", 8),
        (["C6H11NO:1.14", "c6h11no:1.14"], "C6H11NO", 1.14),
        (["WC:15.6"], "WC", 15.6),
    ],
)
def test_materials_in_any_letter_case(texts, formula, density):
    for text in texts:
        material = ctsdk.Material.parse(text)
        assert (material.formula, material.density) == (formula, pytest.approx(density, rel=0.01))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("alumnium", "Did you mean 'aluminium'"),
        ("Ti6Al4V", "with its density"),
        ("SiO2", "with its density"),
        ("CO:1.2", "can mean"),
        ("Xx2:3", "neither"),
        ("Al:2700", "g/cm3"),
        ("", "unknown"),
    ],
)
def test_unclear_materials_are_refused(text, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.Material.parse(text)


@pytest.mark.parametrize(("text", "per_gram"), [("Al", 0.1704), ("iron", 0.3717), ("water", 0.1707)])
def test_attenuation_at_100_kev_is_that_of_nist(text, per_gram):
    material = ctsdk.Material.parse(text)
    assert material.attenuation(100) == pytest.approx(per_gram * material.density / 10, rel=0.003)


@pytest.mark.parametrize(("voltage", "filters"), [(60, {"Al": 1}), (225, {"Cu": 0.5}), (450, {"Cu": 2})])
def test_a_beams_bands_stand_for_the_whole_spectrum(voltage, filters):
    spectrum, names = Spectrum.from_tube(voltage, filters), ["aluminum", "iron", "tungsten"]
    assert voltage - 2 < max(spectrum.energies) < voltage
    paths = np.random.default_rng(0).random((3, 500)) ** 4 * np.array([[100], [10], [1]])
    table = np.array([xraydb.material_mu(name, np.array(spectrum.energies) * 1e3) / 10 for name in names])
    truth = -np.log(np.exp(-paths.T @ table) @ spectrum.shares)
    found = -np.log(Beam(spectrum, [ctsdk.Material.parse(name) for name in names]).transmission(paths.astype("f4")))
    np.testing.assert_allclose(found[truth < 12], truth[truth < 12], rtol=0.01)


def test_a_simulation_follows_beer_and_lambert():
    grid, shape = ctsdk.Grid((70,) * 3, 1), Ellipsoids(30, parts=[(1, (0.1, 0, 0), (1, 0.7, 0.8), (0.3, 0.2, 0))])
    part = ctsdk.Part(shape.volume(grid)[None], grid, (ctsdk.Material.parse("Al"),))
    scanner = ctsdk.Scanner(detector_shape=(80, 90), spectrum=((40, 1), (100, 3)))
    plan = ctsdk.select(part, 4, scanner=scanner, selector="uniform")
    paths = shape.projections(plan.views)
    truth = -np.log(0.25 * np.exp(-0.5685 * 0.27 * paths) + 0.75 * np.exp(-0.1704 * 0.27 * paths))
    scan = ctsdk.simulate(part, plan, noise=False)
    assert error(scan.projections, truth) < 0.03
    assert 40 < scan.effective_energy < 100


@pytest.mark.parametrize(("photons", "electronic"), [(50_000, 0), (2000, 40)])
def test_noise_has_the_variance_that_the_weights_say(photons, electronic):
    scanner = ctsdk.Scanner(photons=photons, electronic_noise=electronic, scintillator={})
    values = scanner.detect(np.full(200_000, 0.5), np.random.default_rng(0))
    assert (photons * np.exp(-values)).var() == pytest.approx(photons / 2 + electronic**2, rel=0.02)
    assert 1 / values.var() == pytest.approx(scanner.weights(np.log(2)), rel=0.03)
    assert np.isfinite(scanner.detect(np.zeros(100), np.random.default_rng(0))).all()


def test_a_seed_fixes_the_noise_however_the_scan_is_written(tmp_path, gear, plan, scan):
    stored = ctsdk.simulate(gear, plan, output=tmp_path / "scan.zarr")
    assert np.array_equal(stored.projections, scan.projections)
    assert not np.array_equal(ctsdk.simulate(gear, plan, seed=1).projections, scan.projections)
    assert not np.array_equal(scan.projections[0, 0], scan.projections[1, 0])


def test_a_pore_does_not_slip_between_coarse_pixels(gear):
    # A pixel averages intensities, which equals averaging line integrals only in a light part.
    gear = replace(gear, materials=(ctsdk.Material("Al", 0.1),))
    with pytest.warns(ctsdk.CtsdkWarning, match="cannot resolve a defect of 2 mm"):
        coarse = ctsdk.Scanner(detector_shape=(20, 20), spectrum=((300, 1),))
        plan = ctsdk.select(gear, 6, scanner=coarse, candidates=50, selector="uniform")
    with pytest.warns(ctsdk.CtsdkWarning, match="cannot resolve"):
        flawed = ctsdk.simulate(replace(gear, defects=()), plan, defect="-26,6,4,2", noise=False).projections
    lost = (ctsdk.simulate(gear.sound(), plan, noise=False).projections - flawed).sum(axis=(1, 2))
    area = plan.views.pixel_size_at((-26, 6, 4)).prod(axis=1)
    np.testing.assert_allclose(lost * area, 4 / 3 * np.pi * 8 * gear.materials[0].attenuation(300), rtol=0.15)


def test_a_scanner_file(tmp_path):
    (tmp_path / "tube.csv").write_text("My tube\n\nEnergy (keV);Photons\n60,5;1\n100;3\n")
    text = "Source_To_Isocentre = 300\r\nsource-to-detector = 900\r\ndetector_shape = [20, 30]\r\nspectrum = 'tube.csv'"
    (tmp_path / "rig.toml").write_text(text, encoding="utf-8-sig")
    scanner = ctsdk.Scanner.load(tmp_path / "rig.toml")
    assert (scanner.source_to_isocenter, scanner.source_to_detector, scanner.detector_shape) == (300, 900, (20, 30))
    assert scanner.beam_spectrum == Spectrum((60.5, 100), (0.25, 0.75))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("voltge = 100", "Did you mean 'voltage'"),
        ("pixel_size = 0,4", "decimal point"),
        ("pixel_size = -1", "pixel_size"),
        ("photons = true", "photons"),
        ("source_to_detector = 1000", "larger than"),
        ("voltage = 225000", "voltage"),
        ("filters = {Unobtainium = 1}", "unknown"),
        ("spectrum = [[60000, 1]]", "keV"),
        ("spectrum = 'missing.csv'", "missing.csv"),
        ("", "sets nothing"),
    ],
)
def test_bad_scanner_files_name_the_cause(tmp_path, text, cause):
    (tmp_path / "rig.toml").write_text(text)
    with pytest.raises(ctsdk.CtsdkError, match=f"rig.toml.*{cause}"):
        ctsdk.Scanner.load(tmp_path / "rig.toml")


def test_the_kept_table_of_the_default_tube_is_spekpys():
    from ctsdk.physics.spectrum import Spectrum, tube_table

    kept, made = Spectrum.from_tube(225), Spectrum.from_table(tube_table(225))
    np.testing.assert_allclose([kept.energies, kept.shares], [made.energies, made.shares], rtol=1e-3, atol=1e-9)
