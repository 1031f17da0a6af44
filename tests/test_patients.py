"""Patients as parts, Hounsfield units, and radiographs at any pixel size."""

import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pydicom
import pytest
import xraydb

import ctsdk
from commands import run
from ctsdk.chest.images import read_image
from ctsdk.testing import Ellipsoids, error

pytestmark = pytest.mark.filterwarnings("ignore:The part overflows")
GRID = ctsdk.Grid((12, 48, 64), 5)
RIG = ctsdk.Scanner(
    source_to_isocenter=800, source_to_detector=1200, detector_shape=(6, 96), pixel_size=6, allow_overflow=True,
    spectrum=((35, 2), (50, 4), (70, 3), (100, 1)), photons=1e7,
)  # fmt: skip
SITES = {"middle": (0, -20), "rim": (0, -80), "lung": (70, 0)}  # x and y


def rod(x, y, width, depth):
    return Ellipsoids(1, parts=[(1, (x, y, 0), (width, depth, 1e4), (0, 0, 0))])


BODY, LUNG, SPINE = rod(0, 0, 140, 100), rod(70, 0, 40, 55), rod(0, 60, 16, 16)


def chest(unit="HU"):
    hu = -1000 + 1040 * BODY.volume(GRID) - 840 * LUNG.volume(GRID) + 500 * SPINE.volume(GRID)
    return ctsdk.Volume(hu, GRID, unit)


def circle(count=120):
    angles = np.arange(count) * 2 * np.pi / count
    return RIG.views(np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))


def at(volume, site):
    return float(volume.data[volume.grid.window(ctsdk.Ball(*SITES[site], 0, 10).bounds)][1:-1].mean())


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("soft tissue", "Heart, Blood Filled"), ("bone", "Bone, Cortical"), ("fat", "Adipose Tissue"),
     ("muscle", "Muscle Skeletal"), ("blood", "Blood, Whole"), ("brain", "Brain, Grey and White Matter"),
     ("lung", "Lung Inflated")],
)  # fmt: skip
def test_a_tissue_attenuates_as_in_spekpys_tables(name, theirs):
    table = json.loads((files("spekpy") / "data/matl_def" / f"{theirs} (ICRU).comp").read_text())["composition"]
    per_gram = sum(share * xraydb.mu_elam(number, np.array([4e4, 1e5])) for number, share in table["elements"])
    tissue = ctsdk.Material.parse(name.upper())
    assert tissue.attenuation([40, 100]) == pytest.approx(per_gram * table["density"] / 10, rel=0.01)
    assert str(tissue) == name


@pytest.mark.parametrize("metal", [None, "steel"])
def test_a_ct_keeps_its_values_as_tissue_bone_and_metal(metal):
    hu = np.array([-3024, -1000, -800, -100, 40, 400, 1500, 2200, 4000, 11000, 40000.0]).reshape(1, 1, -1)
    part = ctsdk.import_part(ctsdk.Volume(hu, ctsdk.Grid(hu.shape), "HU"), metal=metal)
    assert list(map(str, part.materials)) == ["soft tissue", "bone", str(ctsdk.Material.parse(metal or "Ti"))]
    back = 1000 * (part.attenuation(70).data / ctsdk.Material.parse("water").attenuation(70) - 1)
    assert np.allclose(back, hu.clip(-1000), atol=0.1) and part.may_be_patient and part.fractions.min() == 0
    assert [np.flatnonzero(each).tolist() for each in part.fractions[::2]] == [[2, 3, 4, 5, 6], [8, 9, 10]]


def test_metal_at_the_end_of_a_cts_scale_is_solid():
    ct = chest()
    ct.data[4:8, 30:32, 30:32] = 3071
    with pytest.warns(ctsdk.CtsdkWarning, match="ends at 3071 HU"):
        assert ctsdk.import_part(ct).volumes[2] == pytest.approx(16 * 5**3)


def test_only_a_ct_in_hu_needs_no_material():
    assert len(ctsdk.import_part(chest(None)).materials) == 2
    assert len(ctsdk.import_part(chest(), "pmma").materials) == 1
    noisy_counts = np.random.default_rng(0).normal(0, 700, GRID.shape) + 20000 * BODY.volume(GRID)
    for values, unit in (chest().data + 1024, None), (noisy_counts, None), (BODY.volume(GRID), "1/mm"):
        with pytest.raises(ctsdk.CtsdkError, match="only a CT in HU needs none"):
            ctsdk.import_part(ctsdk.Volume(values, GRID, unit))
    for keywords, message in (
        ({"metal": "pmma"}, "more than bone"),
        ({"metal": "Ti", "material": "Al"}, "one of the two"),
    ):
        with pytest.raises(ctsdk.CtsdkError, match=message):
            ctsdk.import_part(chest(), **keywords)
    with pytest.raises(ctsdk.CtsdkError, match="no body"):
        ctsdk.import_part(ctsdk.Volume(np.full(GRID.shape, -1000.0), GRID, "HU"))


def test_a_ct_comes_back_as_a_dicom_series_without_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ctsdk.save(replace(chest(None), notice="Synthetic, not for diagnosis."), "smith.nii")
    ctsdk.save(ctsdk.Plan(circle(), np.arange(120), RIG), "plan.zarr")
    assert run("import smith.nii -o part.zarr --json").json["materials"] == ["soft tissue", "bone"]
    run("simulate --object smith.nii --plan plan.zarr -o scan.zarr")
    run("reconstruct scan.zarr --hu --method fdk --shape 3,48,64 --voxel-size 5 -o back.dcm")
    back = ctsdk.load("back.dcm")
    assert [at(back, site) for site in SITES] == pytest.approx([40, 40, -800], abs=12)
    header = pydicom.dcmread(file := next((tmp_path / "back.dcm").iterdir()))
    assert (header.Modality, header.RescaleType, header.WindowCenter, header.WindowWidth) == ("CT", "HU", 40, 400)
    assert header.SyntheticData == "YES" and b"smith" not in file.read_bytes()


@pytest.fixture(scope="module")
def traced():
    """Water with a lung of a fifth of its density, through exact chords and xraydb's water."""
    views, (energies, shares) = circle(), np.transpose(RIG.spectrum)
    lengths = BODY.projections(views) - 0.8 * LUNG.projections(views)
    signal = np.exp(-lengths[..., None] * xraydb.material_mu("water", 1e3 * energies) / 10) @ shares / shares.sum()
    return ctsdk.Scan(-np.log(signal).astype(np.float32), views, grid=ctsdk.Grid((5, 48, 64), 5))


def test_hu_are_corrected_for_waters_hardening(traced):
    volume = ctsdk.reconstruct(traced, "fdk", hu=True, scanner=RIG)
    assert volume.unit == "HU" and [at(volume, site) for site in SITES] == pytest.approx([0, 0, -800], abs=6)


def test_a_region_of_water_sets_the_scale_without_a_spectrum(traced):
    volume = ctsdk.reconstruct(traced, "fdk", hu=True, water=(0, -20, 0, 9))
    assert at(volume, "middle") == pytest.approx(0, abs=5) and at(volume, "lung") == pytest.approx(-800, abs=40)
    for keywords, message in [
        ({"hu": True}, "needs water's attenuation"),
        ({"water": "0,0,0,9"}, "Add `hu`"),
        ({"hu": True, "water": "900,0,0,9"}, "holds no voxel"),
        ({"hu": True, "water": "70,0,0,9"}, "not uniform water"),
        ({"hu": True, "water": "0,-100,0,9"}, "not uniform water"),
    ]:
        with pytest.raises(ctsdk.CtsdkError, match=message):
            ctsdk.reconstruct(traced, "fdk", **keywords)


@pytest.mark.filterwarnings("ignore:The CT shows no lungs")
def test_a_drr_shows_what_its_pixels_can_hold_and_no_alias(tmp_path):
    grid = ctsdk.Grid((30, 30, 300), (5, 5, 0.5))
    x, body = grid.coordinates()[0], rod(0, 0, 70, 60).volume(grid)
    plain, striped = (
        ctsdk.Volume(body * (1000 + height * np.cos(x * 2 * np.pi / 4)) - 1024, grid, "HU") for height in (0, 300)
    )

    def ripple(pixel_size):
        """Of stripes 4 mm apart, which change the line integrals by 30%."""
        both = [-np.log(ctsdk.drr(ct, pixel_size=pixel_size, transmission=True)[0]) for ct in (striped, plain)]
        middle = len(both[0]) // 2
        return float(np.ptp((both[0] / both[1].clip(1e-6))[middle, middle - 6 : middle + 6])) / 2

    assert ripple(0.5) > 0.27 and ripple(3.5) < 0.005
    ctsdk.drr(plain, tmp_path / "pa.png", pixel_size=0.8)
    written = read_image(tmp_path / "pa.png")
    assert (written.pixels.shape, written.pixel_size) == ((400, 400), 0.8)
    with pytest.raises(ctsdk.CtsdkError, match=r"from 0\.1 to 10"):
        ctsdk.drr(plain, pixel_size=0)


@pytest.mark.filterwarnings("ignore:The CT shows no lungs")
def test_a_drr_keeps_its_frame_at_another_pixel_size():
    ct = chest().resampled(ctsdk.Grid((24, 96, 128), 2.5))
    for usual, fine in zip(
        ctsdk.drr(ct, transmission=True), ctsdk.drr(ct, pixel_size=1.25, transmission=True), strict=True
    ):
        assert error(ctsdk.summed(-np.log(fine), (2, 2)) / 4, -np.log(usual)) < 0.05


class Empty(ctsdk.Reconstructor):
    name = "empty"

    def reconstruct(self, scan, operator, start=None):
        return np.zeros(operator.grid.shape, np.float32)


def test_reconstructors_are_scored_beside_ours_in_any_unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = ctsdk.Grid((12, 20, 20), 2, (50, 0, 9))
    values = Ellipsoids(18, grid.center).volume(grid)
    ctsdk.save(ctsdk.Volume(1000 * values - 1000, grid, "HU"), "smith.nii")
    result = ctsdk.evaluate("reconstructor", ctsdk.Volume(values / 50, grid), Empty(), k=12)
    psnr = {row["method"]: row["psnr"] for row in result["means"]}
    assert psnr["empty"] == pytest.approx(20 * np.log10(values.max() / np.sqrt(np.mean(values**2))), abs=0.01)
    assert psnr["tv"] > psnr["fdk"] > psnr["empty"] + 3
    means = run("evaluate reconstructor smith.nii -k 12 -k 2 -o scores.csv --json").json["means"]
    assert [row["psnr"] for row in means[:3]] == pytest.approx([psnr[name] for name in ("fdk", "art", "tv")], abs=0.1)
    assert means[3]["psnr"] is None and "fewer than 3 views" in means[3]["note"]
    assert "smith" not in (tmp_path / "scores.csv").read_text()
    assert "-k" in run("evaluate reconstructor smith.nii -k -1", ok=False).stderr
