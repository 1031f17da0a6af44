"""On a real GPU: `make test-gpu`. Timings are in benchmarks/gpu.py."""

import os

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter

import ctsdk
from ctsdk.chest.example import example_radiographs
from ctsdk.testing import Ellipsoids, error, free_poses
from ctsdk_astra.projector import AstraProjector

pytestmark = pytest.mark.gpu
GRID, VIEWS = ctsdk.Grid((96, 128, 112), 0.8), free_poses(24, 0, 400, 1, (150, 170), tilt=0.3)


@pytest.fixture(params=["astra", "tigre"])
def name(request):
    found = next(plugin for plugin in ctsdk.plugins() if plugin.name == request.param)
    return found.name if found.available else pytest.skip(found.reason)


@pytest.mark.skipif(not os.environ.get("CTSDK_REQUIRE_GPU"), reason="only `make test-gpu` insists on a GPU")
def test_there_is_a_gpu():
    assert AstraProjector.unavailable() is None


def test_it_agrees_with_cpu_within_two_percent(name):
    cpu, gpu, volume = (
        ctsdk.projector(GRID, VIEWS, "cpu"),
        ctsdk.projector(GRID, VIEWS, name),
        Ellipsoids(40).volume(GRID),
    )
    projections = cpu.forward(volume)
    assert error(gpu.forward(volume), projections) < 0.02
    assert error(gpu.spread(projections), cpu.spread(projections)) < 0.02
    # The exact adjoint has a fine ripple where rays and voxels beat, which a voxel-driven one rightly lacks.
    assert error(*(uniform_filter(operator.adjoint(projections), 3) for operator in (gpu, cpu))) < 0.02


def test_the_industrial_job_gives_the_cpus_volume(name, gear, plan):
    cpu, gpu = (
        ctsdk.reconstruct(ctsdk.simulate(gear, plan, noise=False, projector=one), projector=one)
        for one in ("cpu", name)
    )
    assert ctsdk.compare(gpu, gear).rmse < 1.1 * ctsdk.compare(cpu, gear).rmse


def test_it_waits_for_torchs_stream(name):
    operator, volume = ctsdk.projector(GRID, VIEWS, name), torch.tensor(Ellipsoids(40).volume(GRID), device="cuda")
    expected, late = operator.forward(volume).cpu(), torch.zeros_like(volume)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)  # cycles
        late += volume
        assert torch.equal(operator.forward(late).cpu(), expected)


def test_a_full_gpu_ends_in_a_message_and_the_next_call_works(name):
    grid = ctsdk.Grid((512,) * 3, 0.2)
    operator, volume = ctsdk.projector(grid, VIEWS, name), np.ones(grid.shape, np.float32)
    torch.cuda.empty_cache()
    taken = torch.empty(torch.cuda.mem_get_info()[0] - volume.nbytes, dtype=torch.uint8, device="cuda")
    try:
        with pytest.raises(ctsdk.CtsdkError, match="memory"):
            operator.forward(volume)
    finally:
        del taken
        torch.cuda.empty_cache()
    assert operator.forward(volume).max() > 100


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_generation_gives_the_cpus_volume(device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"there is no {device} device")
    cpu, gpu = (ctsdk.generate(*example_radiographs(), generator="unet", device=one).volume for one in ("cpu", device))
    assert np.abs(gpu.data.astype(float) - cpu.data).mean() < 2  # HU


def test_ranking_trains_and_selects_on_cuda(gear, tmp_path):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no cuda device")
    (tmp_path / "rig.toml").write_text("detector_shape = [96, 96]")
    task, part = {"scanner": tmp_path / "rig.toml", "candidates": 200}, ctsdk.save(gear, tmp_path / "gear.zarr")
    options = {"ranking.defect_size": 6, "ranking.random_parts": 2}
    model = ctsdk.train("selector", part, tmp_path / "model", **task, options=options, device="cuda").model
    cpu, gpu = (
        ctsdk.select(part, 20, model=model, **task, defect_size=6, projector="cpu", device=device, predict=False)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.scores, cpu.scores, atol=1e-3)
    assert np.corrcoef(gpu.scores, ctsdk.make_task(part, **task, defect_size=6).detectability)[0, 1] > 0.95
