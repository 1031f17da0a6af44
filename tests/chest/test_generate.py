"""Generating and evaluating, with a generator whose answer is known."""

import csv
import json
import shutil

import nibabel
import numpy as np
import pytest
from markupsafe import escape
from PIL import Image
from typer.testing import CliRunner

import ctsdk
from chest import phantoms
from ctsdk_cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")  # the phantom is not the example's patient
PA, LATERAL = ctsdk.chest.example_radiographs()


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_writes_a_volume_its_spread_and_a_report(tmp_path, fake, cube, monkeypatch):
    monkeypatch.setattr("ctsdk.chest.result.conformed", lambda hu, *_: hu)  # or it gets the example's widths
    pa = shutil.copy(PA, tmp_path / "Secret.png")
    outputs = ("-o", tmp_path / "out/ct.nii.gz", "--report", tmp_path / "out/ct.html")
    done = run("generate", "--pa", pa, "--lateral", LATERAL, "--generator", "fake", "--samples", 2, "--json", *outputs)
    result, image = json.loads(done.stdout), nibabel.load(tmp_path / "out/ct.nii.gz")
    bead = nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 1000).mean(axis=0))
    assert bead * (-1, -1, 1) == pytest.approx(phantoms.BEAD, abs=1)  # NIfTI's world is RAS
    low, high = result["ranges"]["lung_volume_ml"]
    assert low < result["measurements"]["lung_volume_ml"] == round((cube == -850).sum() * 2.5**3 / 1000, 1) < high
    spread = ctsdk.load(result["spread"])
    assert spread.data[100, 64, 34] > 890 / 2**0.5  # where the samples differ
    assert spread.data[64, 64, 14] > 200 > spread.data[64, 64, 24] > spread.data[64, 0, 0]  # a wall, a lung, the room
    page = (tmp_path / "out/ct.html").read_text()
    assert page.count("data:image/png") == 2
    assert "Secret" not in page
    assert result["status"] == "check"
    assert all(escape(warning) in page for warning in result["warnings"])
    assert any("does not fit" in warning for warning in result["warnings"])
    for text in (page, spread.notice, image.header["descrip"].item().decode(), result["notice"]):
        assert "Synthetic, not for diagnosis" in text


def test_without_a_pixel_size_there_are_only_ratios(tmp_path, fake, pa):
    Image.fromarray(pa).save(tmp_path / "Secret.png")
    ctsdk.generate(tmp_path / "Secret.png", generator="fake", output=tmp_path / "ct.zarr", report=tmp_path / "a.html")
    assert ctsdk.load(tmp_path / "ct.zarr").metadata["measurements"].keys() == {
        "left_lung_share",
        "cardiothoracic_ratio",
    }
    assert " ml<" not in (tmp_path / "a.html").read_text()
    assert "Secret" not in (tmp_path / "ct.zarr/zarr.json").read_text()


def test_a_deterministic_generator_claims_no_certainty(fake):
    fake.stochastic = False
    with pytest.warns(ctsdk.CtsdkWarning, match="no spread"):
        result = ctsdk.generate(PA, generator="fake", samples=3)
    assert result.spread is None
    assert all(low < result.measurements[name] < high for name, (low, high) in result.ranges.items())
    assert result.ranges.keys() == result.measurements.keys()
    assert any("calibrated for the bundled models" in warning for warning in result.summary()["warnings"])


def test_ranges_are_wider_for_one_view_and_for_films(fake, pa, lateral):
    films = [np.round(255 * (image / 255) ** 1.8).astype(np.uint8).repeat(2, 0).repeat(2, 1) for image in (pa, lateral)]
    two, one, film = (
        np.ptp(ctsdk.generate(*images, pixel_size=size, generator="fake").ranges["lung_volume_ml"])
        for images, size in (((PA, LATERAL), None), ((PA,), None), (films, 1.25))
    )
    assert two < min(one, film)


@pytest.mark.parametrize("tags", [{"ViewPosition": "AP"}, {"SeriesDescription": "Chest AP portable"}])
def test_an_ap_view_is_named_and_has_no_ratio_unless_asked(tmp_path, fake, pa, tags):
    path = phantoms.dicom(tmp_path / "a.dcm", pa, bits=8, **tags)
    plain = json.loads(run("generate", "--pa", path, "--generator", "fake", "-o", tmp_path / "a.nii", "--json").stdout)
    assert (plain["views"], plain["measurements"]["cardiothoracic_ratio"]) == (["ap"], None)
    assert list(plain["ranges"]) == ["left_lung_share"]
    assert 0.3 < ctsdk.generate(path, generator="fake", ap_ratio=True).measurements["cardiothoracic_ratio"] < 0.7


def test_a_failure_leaves_no_output(tmp_path, fake, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(ctsdk.CtsdkError, match="could not be written"):
        ctsdk.generate(PA, generator="fake", output=tmp_path / "ct.zarr", report=tmp_path / "file/ct.html")
    for bad in ({"samples": 0}, {"samples": 10**6}, {"output": tmp_path / "ct.npy"}, {"options": {"gpt.x": 1}}):
        with pytest.raises(ctsdk.CtsdkError):
            ctsdk.generate(PA, generator="fake", **bad)
    monkeypatch.setattr(fake, "generate", lambda *_: np.full((1, 128, 128, 128), np.nan))
    with pytest.raises(ctsdk.CtsdkError, match="not finite"):
        ctsdk.generate(PA, generator="fake", output=tmp_path / "ct.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_table_of_cases_goes_on_past_bad_ones(tmp_path, fake, pa):
    Image.fromarray(pa).save(tmp_path / "pa.png")
    (tmp_path / "Secret's (é).png").write_text("no image")
    lines = ["Case;PA;Pixel size (mm)", "bad;Secret's (é).png;", "=1+1;pa.png;2,5", "lost;Secret.png;"]
    (tmp_path / "cases.csv").write_text("\r\n".join([*lines, "typo;pa.png;big", ";pa.png;"]), "utf-8-sig")
    done = run("generate", "--cases", tmp_path / "cases.csv", "--generator", "fake", "-o", tmp_path / "out")
    rows = table(tmp_path / "out/measurements.csv")
    assert done.exit_code == 1
    assert [row["status"] for row in rows] == ["failed", "check", "failed", "failed", "check"]
    assert (rows[1]["case"], rows[4]["chest_width_mm"]) == ("'=1+1", "")
    assert float(rows[1]["chest_width_mm_low"]) < float(rows[1]["chest_width_mm"]) < 320
    assert "does not fit the PA" in rows[1]["warnings"]
    assert 0 < float(rows[1]["frontal_overlap"]) < 1
    assert "does not exist" in rows[2]["error"]
    assert "Secret" not in str(rows)
    assert ctsdk.load(tmp_path / "out" / rows[4]["volume"]).data.shape == (128, 128, 128)
    (tmp_path / "cases.csv").write_text("pa\nlost.png")
    ctsdk.generate_cases(tmp_path / "cases.csv", tmp_path / "out", generator="fake", force=True)
    assert len(table(tmp_path / "out/measurements.csv")) == 1


def test_a_table_of_cases_never_replaces_its_own_images(tmp_path):
    (tmp_path / "images").mkdir()
    shutil.copy(PA, tmp_path / "images")
    (tmp_path / "cases.csv").write_text("pa\nimages/pa.png\n")
    with pytest.raises(ctsdk.CtsdkError, match="would change an input"):
        ctsdk.generate_cases(tmp_path / "cases.csv", tmp_path / "images", force=True)


def test_the_default_generator_makes_a_chest_of_a_real_radiograph_in_any_form(tmp_path, real_data):
    path = real_data / "radiographs/nih_00000001_000.png"
    Image.fromarray(255 - np.asarray(Image.open(path))).save(tmp_path / "negative.jpg")
    plain, negative = ctsdk.generate(path), ctsdk.generate(tmp_path / "negative.jpg")
    lungs = ctsdk.chest.lung_mask(plain.volume.data)
    assert ctsdk.chest.dice(lungs, ctsdk.chest.lung_mask(negative.volume.data)) >= 0.95
    assert 0.35 < plain.measurements["left_lung_share"] < 0.5  # the heart takes from the left
    middle, silhouette = plain.inputs.originals[0][32:96, 24:104], lungs.any(axis=1)[::-1]
    assert silhouette[32:96, 24:104][middle < np.quantile(middle, 0.3)].mean() > 0.95
    assert not silhouette[115:].any()  # the abdomen


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for seed in range(5):
        ctsdk.save(phantoms.chest(heart=120, seed=seed), folder / f"{seed}.nii")
    (folder / "patients.csv").write_text("file,patient,split\n0,,train\n1,,train\n2,,test\n3,p,test\n4,p,test")
    ctsdk.prepare(folder, folder / "dataset.zarr")
    return folder / "dataset.zarr"


def test_evaluation_scores_beside_baselines_and_leaves_out_trained_patients(tmp_path, dataset, fake, cube):
    cases = ctsdk.chest.Dataset(dataset).cases
    fake.trained_on = [cases[3].id]  # case 4 is another scan of that patient
    with pytest.warns(ctsdk.CtsdkWarning, match="2 of 3"):
        done = run("evaluate", "generator", dataset, "--plugin", "fake", "-o", tmp_path / "scores.csv")
    rows = {(row["method"], row["views"]): row for row in table(tmp_path / "scores.csv")}
    assert {row["case"] for row in rows.values()} == {cases[2].name}
    assert len(rows) == 5
    assert "nearest patient" in done.stdout
    for key, hu in ((("fake", "1"), cube), (("mean patient", "2"), (cases[0].read() + cases[1].read()) / 2)):
        rms = np.sqrt(np.mean((hu - cases[2].read()) ** 2))
        assert float(rows[key]["psnr"]) == pytest.approx(20 * np.log10(2524 / rms), abs=1e-3)
    fake.trained_on = [case.id for case in cases]
    with pytest.raises(ctsdk.CtsdkError, match="trained on every patient"):
        ctsdk.evaluate("generator", dataset, "fake")


def test_a_baseline_never_holds_the_scored_patient(dataset, fake):
    cases = ctsdk.chest.Dataset(dataset).cases
    fake.trained_on = [cases[1].id]
    with pytest.warns(ctsdk.CtsdkWarning, match="left out"):
        rows = ctsdk.evaluate("generator", dataset, "fake", split="train")["rows"]
    expected = ctsdk.chest.psnr(cases[1].read(), cases[0].read())
    assert [row["psnr"] for row in rows[:2]] == pytest.approx([expected] * 2)
