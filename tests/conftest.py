import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ctsdk

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CTSDK_TEST_DATA", ""))
    if not (folder / "meshes").is_dir():
        pytest.skip("CTSDK_TEST_DATA does not name the folder of real data")
    return folder


@pytest.fixture(scope="session")
def gear():
    """Coarse, with a pore large enough for its voxels."""
    from dataclasses import replace

    return replace(ctsdk.phantom("dent-gear", voxel_size=1.25), defects=(ctsdk.Ball(-26, 6, 4, 3),))


@pytest.fixture(scope="session")
def scanner():
    return ctsdk.Scanner(detector_shape=(96, 104)).tabulated()


@pytest.fixture(scope="session")
def plan(gear, scanner):
    return ctsdk.select(gear, 40, scanner=scanner, candidates=300, defect_size=6, selector="pulp", predict=False)


@pytest.fixture(scope="session")
def scan(gear, plan):
    return ctsdk.simulate(gear, plan)


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a fresh folder. With --json, `.json` is what it printed."""

    def run(*arguments, ok=True, **environment):
        command = [Path(sys.executable).with_name("ctsdk"), *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | environment)
        assert "Traceback" not in result.stderr
        assert (result.returncode == 0) == ok, result.stderr
        result.json = json.loads(result.stdout) if ok and "--json" in arguments else None
        return result

    return run
