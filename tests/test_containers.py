"""What a container or a cluster's job imposes: a memory limit, and folders that cannot be written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ctsdk

V1, V2 = "memory.limit_in_bytes", "memory.max"
LIMIT, NONE = str(2**40), "9223372036854771712"


@pytest.mark.parametrize(
    ("membership", "files", "limited"),
    [
        ("0::/", {V2: LIMIT}, True),
        ("0::/job/step", {f"job/{V2}": LIMIT, f"job/step/{V2}": "max"}, True),
        ("5:cpu,cpuacct:/\n4:memory:/docker/abc\n0::/", {f"memory/{V1}": LIMIT}, True),
        ("4:memory:/job/step", {f"memory/{V1}": NONE, f"memory/job/{V1}": LIMIT, f"memory/job/step/{V1}": NONE}, True),
        ("4:memory:/job", {f"memory/job/{V1}": NONE, f"memory/other/{V1}": LIMIT}, False),
        ("0::/", {V2: "max"}, False),
        (None, {}, False),
    ],
)
def test_a_cgroups_memory_limit_is_honoured(membership, files, limited, tmp_path, monkeypatch):
    for name, text in (files | ({"membership": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    module = sys.modules[ctsdk.available_memory.__module__]
    monkeypatch.setattr(module, "CGROUPS", tmp_path)
    monkeypatch.setattr(module, "MEMBERSHIP", tmp_path / "membership")
    host = module.psutil.virtual_memory()._replace(available=2**42)
    monkeypatch.setattr(module.psutil, "virtual_memory", lambda: host)
    assert ctsdk.available_memory() == pytest.approx(2**40 if limited else 2**42, rel=0.02)


SCRIPT = """
import importlib, sys
import numba, numpy as np, pytest
import ctsdk

for name in sys.argv[1:]:
    module = importlib.import_module(name)
    assert module.__file__.startswith(sys.path[0])
with pytest.raises(RuntimeError, match="cannot cache"):
    numba.njit(cache=True)(ctsdk.jit)
grid = ctsdk.Grid((8, 8, 8))
views = ctsdk.Trajectory.from_vectors([100, 0, 0, -100, 0, 0, 0, 2, 0, 0, 0, 2], (3, 3))
assert ctsdk.projector(grid, views, "cpu")(np.ones(grid.shape))[0, 1, 1] == pytest.approx(8)
"""


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    root, modules = Path(__file__).parents[1], []
    for package in root / "ctsdk", *root.glob("plugins/ctsdk_*"):
        for source in package.rglob("*.py*"):
            if "__pycache__" in source.parts:
                continue
            copy = tmp_path / source.relative_to(package.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
            # Permissions do not stop root, but nobody can make a folder where a file is.
            (copy.parent / "__pycache__").touch()
            if source.suffix == ".py" and b"jit(" in source.read_bytes():
                modules.append(".".join(copy.relative_to(tmp_path).with_suffix("").parts))
    (home := tmp_path / "home").touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    (tmp_path / "run.py").write_text(SCRIPT)
    assert len(modules) > 3
    subprocess.run([sys.executable, tmp_path / "run.py", *modules], env=os.environ | folders, check=True)
