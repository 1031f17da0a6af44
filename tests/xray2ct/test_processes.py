"""Two processes against one at the same total batch, in all trainings. torchrun runs this file as a script."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

import ctsdk

TRAININGS = {"vqgan": "tokenizer", "unet": "generator", "gpt": "generator", "ranking": "selector"}


def train(plugin, dataset, inputs, folder, batch):
    settings, flags = {"steps": 2, "batch": batch, "precision": "float32"}, {"preset": "tiny"}
    if plugin == "ranking":
        dataset, flags = sorted(inputs.glob("*.zarr")), {"k": 4, "candidates": 12, "scanner": inputs / "rig.toml"}
        settings |= {"defect_size": 12}
    else:
        settings |= {"holdout": 0}
    uses = [folder / "vqgan", folder / "unet"] if plugin == "gpt" else []
    options = {f"{plugin}.{key}": value for key, value in settings.items()}
    with mock.patch("ctsdk.training.loop.Loop._validate", lambda loop, _: quickly_validate(loop)):
        return ctsdk.train(
            TRAININGS[plugin], dataset, folder / plugin, plugin=plugin, uses=uses, options=options, **flags
        )


def quickly_validate(loop):
    """Without sample pictures and curves, which would take longer than all the steps."""
    loop.best = {"step": 2, "validation": {}}
    if loop._writes:
        ctsdk.training.folder.write_model(loop._folder, loop._job.model, loop._header)


@pytest.mark.slow
def test_two_processes_give_the_weights_of_one(dataset, tmp_path):
    (tmp_path / "rig.toml").write_text("detector_shape = [40, 40]\nspectrum = [[100, 1]]")
    for name in "heart-gear", "dent-gear", "round-heart-gear":
        ctsdk.phantom(name, voxel_size=3, output=tmp_path / f"{name}.zarr")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    with subprocess.Popen([*torchrun, "--nproc-per-node=2", __file__, dataset, tmp_path], env=environment) as processes:
        results = {plugin: train(plugin, dataset, tmp_path, tmp_path / "one", batch=2) for plugin in TRAININGS}
    assert processes.returncode == 0
    for plugin, result in results.items():
        one, two = (load_file(tmp_path / run / plugin / "checkpoint.safetensors") for run in ("one", "two"))
        assert any(key.startswith("optimizers/") and value.std() > 0 for key, value in one.items() if value.numel() > 1)
        torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-6)
        loss = float((tmp_path / "two" / plugin / "history.csv").read_text().splitlines()[1].split(",")[2])
        assert loss == pytest.approx(result.history[0]["loss"], rel=1e-4)


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    for name in TRAININGS:
        train(name, Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[2]) / "two", batch=1)
        torch.distributed.barrier()
    torch.distributed.destroy_process_group()
