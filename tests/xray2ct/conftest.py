import numpy as np
import pytest
import torch

import ctsdk


def chest_phantom(seed):
    """A body with two lungs, a heart on the left and a spine, in HU on the cube."""
    z, y, x = np.ogrid[-1:1:128j, -1:1:128j, -1:1:128j]
    rng = np.random.default_rng(seed)
    wide, deep, tall = rng.uniform(0.8, 1.1, 3)
    x, y, z = x / wide, y / deep, z / tall
    hu = np.full((128,) * 3, -1024, np.float32)
    hu[np.broadcast_to((x / 0.85) ** 2 + (y / 0.6) ** 2 < 1, hu.shape)] = 30
    hu[((abs(x) - 0.38) / 0.3) ** 2 + (y / 0.42) ** 2 + (z / 0.7) ** 2 < 1] = -850
    hu[(x - 0.12) ** 2 + (y + 0.15) ** 2 + (z + 0.2) ** 2 < 0.06] = 50
    hu[np.broadcast_to(x**2 + (y - 0.35) ** 2 < 0.01, hu.shape)] = 500
    # Without some texture, `prepare` would take the phantoms for copies of one scan.
    return hu + (hu > -1000) * np.kron(rng.normal(0, 40, (8, 8, 8)), np.ones((16, 16, 16))).astype(np.float32)


@pytest.fixture(scope="session")
def chest():
    return chest_phantom(9)


@pytest.fixture(scope="session")
def radiographs(chest):
    return [ctsdk.chest.radiograph(chest, view) for view in ("pa", "lateral")]


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Two `train` patients, of whom training holds one out, and a `test` patient."""
    folder = tmp_path_factory.mktemp("scans")
    for seed in range(3):
        ctsdk.save(ctsdk.Volume(chest_phantom(seed), ctsdk.Grid((128,) * 3, 2.5), "HU"), folder / f"{seed}.nii")
    (folder / "patients.csv").write_text("file,split\n0.nii,train\n1.nii,train\n2.nii,test\n")
    path = tmp_path_factory.mktemp("prepared") / "chests.zarr"
    ctsdk.prepare(folder, path)
    return path


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine, torch's threads wait for each other several times longer than these small models work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
