"""The example plugin and a new one of each kind, installed by pip, tested, and used through the command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ctsdk
from commands import run
from ctsdk.chest.example import example_radiographs
from ctsdk.interfaces.registry import KINDS, registry

EXAMPLE = Path(__file__).parents[1] / "examples" / "ctsdk-laminography"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    sources = [run(f"new-plugin {kind} my-{kind} -o {folder / kind} --json").json["output"] for kind in KINDS]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", EXAMPLE, *sources], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        patch.chdir(folder)
        registry.cache_clear()
        yield [EXAMPLE, *sources]
    registry.cache_clear()


def test_they_pass_their_own_tests(packages, capsys):
    options = ["-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", "-c", "/dev/null", "--rootdir", "."]
    code = pytest.main([*options, "--import-mode=importlib", *map(str, packages)])
    printed = capsys.readouterr().out
    assert code == 0 and "skipped" not in printed, printed


def test_the_industrial_job_runs_on_them_alone(packages):
    Path("rig.toml").write_text("detector_shape = [44, 48]\nspectrum = [[100, 1]]")
    run("phantom dent-gear --voxel-size 2.5 -o gear.zarr")
    select = "select --object gear.zarr -k 16 --scanner rig.toml --candidates 60 --defect-size 10 --no-predict --json"
    cone = run(f"{select} --selector laminography --set laminography.slant=70 -o cone.zarr").json
    assert cone["selector"] == "laminography" and ctsdk.load("cone.zarr").diagnostics["slant"] == 70
    assert "slant" in run(f"{select} --selector laminography --set laminography.slant=95", ok=False).stderr
    run(f"{select} --selector my-selector --projector my-projector")
    run("simulate --object gear.zarr --plan gear.plan.zarr --projector my-projector")
    run("reconstruct gear.scan.zarr --method my-reconstructor --projector my-projector -o gear.my-format")
    assert run("compare gear.my-format gear.zarr --json").json["rmse"] < 0.01  # aluminium is 0.046


def test_the_inspector_gives_a_verdict(packages):
    for pore, verdict in ((False, "pass"), (True, "fail")):
        for value, name in zip(ctsdk.testing.InspectorContract.case(pore), ("scan", "part"), strict=True):
            ctsdk.save(value, f"{name}.zarr", force=True)
        assert run("inspect scan.zarr --object part.zarr --inspector my-inspector --json").json["verdict"] == verdict


def test_the_chest_job_runs_on_them(packages):
    pa, lateral = example_radiographs()
    run(f"generate --pa {pa} --lateral {lateral} --pixel-size 2.5 --generator my-generator -o ct.nii")
    made, true = ctsdk.chest.radiograph(ctsdk.load("ct.nii").data, "pa"), np.asarray(Image.open(pa))
    assert np.corrcoef(made.ravel(), true.ravel())[0, 1] > 0.99
    hu = ctsdk.load("ct.nii").data[::2, ::2, ::2].clip(max=100)
    hu[10:50, 22:42, 14:28] = hu[10:50, 22:42, 36:50] = -850
    hu[:, 16:20, 10:54] = hu[:, 44:48, 10:54] = hu[:, 16:48, 10:13] = hu[:, 16:48, 51:54] = 30
    ctsdk.save(ctsdk.Volume(hu, ctsdk.Grid(hu.shape, 5), "HU"), "scans/chest.nii")
    run("prepare scans -o dataset.zarr")
    run("train tokenizer dataset.zarr --plugin my-tokenizer --set my-tokenizer.levels=40 -o model")
    plain, trained = (
        run(f"evaluate tokenizer dataset.zarr {flag} --force --json").json["means"][0]
        for flag in ("--plugin my-tokenizer", "--model model")
    )
    assert trained["ct_psnr"] > plain["ct_psnr"] > 20 and plain["ct_tokens"] == 64**3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("selecter x", "Did you mean 'selector'"),
        ("selector ../x", "cannot name a package"),
        ("selector pulp", "is taken"),
        ("selector recon", "is taken"),
        ("selector x -o . --force", "holds other files"),
        ("selector first", "--force"),
    ],
)
def test_a_bad_request_changes_nothing(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("new-plugin selector first")
    before = sorted(tmp_path.rglob("*"))
    assert cause in run(f"new-plugin {arguments}", ok=False).stderr
    assert sorted(tmp_path.rglob("*")) == before
