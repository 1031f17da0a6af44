import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ctsdk
from commands import run


def test_the_main_job(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rig.toml").write_text("detector_shape = [120, 130]")
    cli("phantom", "heart-gear", "--variant", 2, "--voxel-size", 1, "-o", "gear.zarr")
    selected = run(
        "select --object gear.zarr -k 30 --candidates 200 --scanner rig.toml --selector pulp --no-predict --json"
    )
    assert selected.json["selector"] == "pulp" and selected.json["detector_shape"] == [120, 130]
    assert len(set(selected.json["indices"])) == 30 and selected.json["seconds"] > 0
    run("export gear.plan.zarr -o plan.csv")
    run("simulate --object gear.zarr --plan plan.csv --scanner rig.toml --seed 4")
    run("reconstruct gear.scan.zarr --iterations 2")
    assert run("compare gear.volume.zarr gear.zarr --roi 0,-27,20,5 --json").json["rmse"] < 0.01
    made_by = cli("info", "gear.scan.zarr", "--json").json["made_by"]
    assert (made_by["command"], made_by["seed"], made_by["versions"]["numpy"]) == ("simulate", 4, np.__version__)
    assert len(cli("info", "nothing.zarr", ok=False).stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("select --object gear.zarr -k 0", "-k must be"),
        ("select --object gear.zarr -k 51 --candidates 50", "from 1 to 50"),
        ("select --object gear.zarr -k 5 --roi 500,0,0,5 --report plan.html", "outside the part"),
        ("select --object gear.zarr -k 5 --roi 0,0,0,5", "outside the part"),  # in the bore
        ("select --object gear.zarr -k 5 --selector pulp --set pulp.spaceing=3", "unknown key"),
        ("select --object gear.zarr -k 5 -o plan.xlsx", ".zarr, .csv"),
        ("select --object cut.zarr -k 5", "cut.zarr is damaged"),
        ("import empty.stl --material Al", "no triangles"),
        ("import empty.stl --material unobtainium", "'unobtainium' is unknown"),
        ("phantom heart-gear --voxel-size 0.001", "Use --voxel-size"),
        ("reconstruct scan.zarr --voxel-size 0.001", "Use --voxel-size"),
        ("reconstruct gear.zarr", "holds a part"),
        ("info nothing.zarr", "does not exist"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(monkeypatch, tmp_path, gear, scan, command, cause):
    monkeypatch.chdir(tmp_path)
    ctsdk.save(gear, tmp_path / "gear.zarr")
    ctsdk.save(scan, tmp_path / "scan.zarr")
    shutil.rmtree(ctsdk.save(gear, tmp_path / "cut.zarr") / "0" / "c")
    (tmp_path / "empty.stl").write_text("solid nothing\nendsolid nothing\n")
    before = sorted(tmp_path.iterdir())
    result = run(command, ok=False)
    assert cause in result.stderr and len(result.stderr.splitlines()) == 1 and not result.stdout
    assert sorted(tmp_path.iterdir()) == before


def test_help_imports_nothing_heavy():
    script = "import sys, ctsdk_cli.main; print([name for name in ('numpy', 'torch', 'zarr') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_no_submodule_hides_a_public_name():
    submodules = {path.stem for path in Path(ctsdk.__file__).parent.iterdir()}
    assert submodules & set(ctsdk.__all__) <= {"chest", "testing", "training"}
    assert all(getattr(ctsdk, name) for name in ctsdk.__all__)
