"""Verdicts on scans that ctsdk did not make: castings through a flat panel, and measured discs."""

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat

import castings
import ctsdk

SEED = 11  # which the benchmark does not use


def inspected(case, **settings):
    return ctsdk.inspect(case.scan, case.model, **case.options, **settings)


@pytest.mark.parametrize("kind", ["crack", "cluster", "cavity", "wormhole"])
def test_one_defect_is_one_finding_of_its_kind_and_length(kind):
    case = castings.case("housing", kind, SEED)
    result, (truth,) = inspected(case), case.truth
    (defect,) = result.defects
    assert (result.verdict, defect.kind) == ("fail", truth["kind"])
    assert defect.length == pytest.approx(truth["length"], rel=0.3)
    assert defect.diameter == pytest.approx(truth["diameter"], rel=0.2)
    assert np.linalg.norm(np.subtract(defect.position, truth["position"])) < 0.15 * truth["length"] + 0.3
    assert (result.porosity > 0) == (kind != "cavity")


@pytest.mark.slow
def test_an_undrilled_bore_fails_although_the_fitted_surface_nearly_closes_it():
    result = inspected(castings.case("housing", "undrilled", 0))
    assert (result.verdict, [defect.kind for defect in result.defects]) == ("fail", ["extra"])


@pytest.mark.parametrize(
    ("part", "kind"), [("flange", "faces"), pytest.param("shaft", "fixture", marks=pytest.mark.slow)]
)
def test_a_sound_part_passes_and_the_rig_s_blur_is_measured(part, kind):
    case = castings.case(part, kind, SEED)
    result = inspected(case)
    assert result.verdict == "pass", result.reason
    blur = np.linalg.norm([case.conditions["blur"], case.conditions["spot"], 12**-0.5])
    assert result.registration["blur"] == pytest.approx(blur, rel=0.15)


@pytest.mark.slow
def test_steel_jaws_on_aluminium_are_no_defect_but_hide_what_they_touch():
    case = castings.case("flange", "fixture", SEED)
    assert "Fe" in case.conditions["others"]
    result = inspected(case)
    assert (result.verdict, result.defects) == ("inconclusive", ())
    assert inspected(case, roi="0,0,0,12").verdict == "pass"


@pytest.mark.slow
def test_pores_of_the_claimed_size_are_found_and_much_smaller_ones_are_not():
    def found(part, share):
        return len(inspected(castings.pores(part, SEED, share * claimed[part], 10)).defects)

    claimed = {part: inspected(castings.case(part, "plain", SEED)).smallest_visible for part in ("housing", "flange")}
    assert 18 <= sum(found(part, 1) for part in claimed) <= 20
    assert found("housing", 0.6) <= 5


def disc_scan(real_data, name):
    data = loadmat(real_data / f"scans/htc2022_{name}_full.mat", simplify_cells=True)["CtDataFull"]
    rig, views = data["parameters"], np.round(np.arange(25) * 720 / 25).astype(int)
    return ctsdk.import_scan(
        data["sinogram"][views], "circle", line_integrals=True, angles=rig["angles"][views],
        source_to_isocenter=rig["distanceSourceOrigin"], source_to_detector=rig["distanceSourceDetector"],
        pixel_size=rig["pixelSizePost"],
    )  # fmt: skip


def test_measured_discs_from_25_views_of_one_row(real_data, tmp_path):
    trimesh.creation.cylinder(radius=35, height=4, sections=256).export(tmp_path / "disc.stl")
    disc = ctsdk.import_part(tmp_path / "disc.stl", "pmma", units="mm", voxel_size=0.2)
    solid, holed = (ctsdk.inspect(disc_scan(real_data, name), disc) for name in ("solid_disc", "ta"))
    assert solid.verdict == "pass" and "plane" in solid.reason

    material = np.asarray(Image.open(real_data / "scans/htc2022_ta_full_recon_fbp_seg.png").convert("L")) > 127
    filled, pixel = ndimage.binary_fill_holes(material), 0.14832
    labels, count = ndimage.label(filled & ~material)
    holes = np.array(ndimage.center_of_mass(labels > 0, labels, range(1, count + 1))) - ndimage.center_of_mass(filled)
    diameters = 2 * pixel * np.sqrt(np.bincount(labels.ravel())[1:] / np.pi)
    assert holed.verdict == "fail" and [defect.kind for defect in holed.defects] == ["pore"] * count
    for (row, column), diameter in zip(holes * pixel, diameters, strict=True):
        defect = min(holed.defects, key=lambda defect: np.hypot(defect.position[0] - column, defect.position[1] + row))
        assert np.hypot(defect.position[0] - column, defect.position[1] + row) < 0.5
        assert defect.diameter == pytest.approx(diameter, rel=0.1)
