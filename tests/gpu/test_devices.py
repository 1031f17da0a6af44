"""Everything that takes --device runs on the pretend GPU, which refuses tensors on the wrong device."""

import numpy as np
import pytest

import ctsdk
from ctsdk.chest.example import example_radiographs
from ctsdk.testing import ReconstructorContract, error

pytestmark = [pytest.mark.usefixtures("pretend"), pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")]
RIG = ctsdk.Scanner(detector_shape=(20, 22), spectrum=((100, 1),))


@pytest.fixture(scope="module")
def small_gear():
    return ctsdk.phantom("dent-gear", voxel_size=5)


def test_the_pretend_gpu_is_strict():
    import torch

    tensor = torch.ones(2, device="cuda")
    for mistake in lambda: tensor + torch.ones(2), lambda: np.asarray(tensor[:1]), lambda: torch.ones(3)[tensor.long()]:
        with pytest.raises((RuntimeError, TypeError), match=r"device|NumPy"):
            mistake()


@pytest.mark.parametrize("method", ["art", "sirt", "cgls", "fdk", "tv", "mbir"])
def test_each_reconstructor_gives_on_the_gpu_what_it_gives_on_the_cpu(method, pretend):
    contract, passes = ReconstructorContract(), None if method == "fdk" else 2
    scan = contract._scan()[::2]
    cpu, astra, tigre = (
        ctsdk.reconstruct(scan, method, iterations=passes, projector=name).data for name in ("cpu", "astra", "tigre")
    )
    assert pretend.astra.calls and pretend.tigre.calls
    assert error(astra, cpu) < 0.05 and error(tigre, astra) < 0.02


@pytest.mark.parametrize("selector", ["pulp", "auto"])
def test_planning_and_simulating(selector, small_gear, pretend):
    plan = ctsdk.select(small_gear, 3, selector=selector, scanner=RIG, candidates=6, defect_size=20)
    cpu, gpu = (ctsdk.simulate(small_gear, plan, noise=False, device=device) for device in ("cpu", "cuda"))
    assert plan.made_by["options"]["projector"] == "astra" and error(gpu.projections, cpu.projections) < 0.1


@pytest.mark.parametrize("loss", ["detectability", "label"])
def test_ranking_trains_and_selects(loss, small_gear, tmp_path):
    (tmp_path / "rig.toml").write_text("detector_shape = [20, 22]\nspectrum = [[100, 1]]")
    task, part = {"scanner": tmp_path / "rig.toml", "candidates": 6}, ctsdk.save(small_gear, tmp_path / "gear.zarr")
    settings = {"loss": loss, "pretrained": False, "steps": 1, "defect_size": 20, "precision": "float32"}
    options = {f"ranking.{key}": value for key, value in settings.items()}
    ctsdk.train("selector", part, tmp_path / "model", k=2, **task, options=options, device="cuda")
    cpu, gpu = (
        ctsdk.select(part, 2, model=tmp_path / "model", **task, projector="cpu", device=device, predict=False)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.scores, cpu.scores, atol=1e-4)


def test_generation():
    volume = ctsdk.generate(*example_radiographs(), generator="unet", device="cuda").volume.data
    assert volume.min() < -900 and volume.max() > 300
