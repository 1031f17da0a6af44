"""A local Dask cluster of two worker processes gives the serial results."""

import os
import signal
import socket
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster

import ctsdk
from ctsdk._base import cluster
from ctsdk.io.stores import scans, volumes
from truth import Ellipsoids, circle, error, exact_scan

pytestmark = pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")


@pytest.fixture(scope="module")
def workers():
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **local) as running,
        Client(running, set_as_default=False) as client,
    ):
        yield client


def test_prepare_gives_the_serial_dataset(workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    z, y, x = np.ogrid[-1:1:40j, -1:1:40j, -1:1:40j]
    for index, size in enumerate([0.3, 0.25]):
        lungs = ((abs(x) - 0.4) / size) ** 2 + (y / 0.4) ** 2 + (z / 0.7) ** 2 < 1
        hu = np.where(lungs, -850, np.where((x / 0.85) ** 2 + (y / 0.6) ** 2 < 1, 30, -1024)).astype("f4")
        ctsdk.save(ctsdk.Volume(hu, ctsdk.Grid(hu.shape, 8), "HU"), f"scans/{index}.nii")
    (tmp_path / "scans" / "broken.nii").write_bytes(b"broken")
    here, there = (
        ctsdk.prepare("scans", "here.zarr"),
        ctsdk.prepare("scans", "there.zarr", scheduler=workers.scheduler.address),
    )
    assert there == here | {"output": "there.zarr"} and (here["cases"], len(here["skipped"])) == (2, 1)
    for ours, theirs in zip(*(ctsdk.chest.Dataset(f"{name}.zarr").cases for name in ("here", "there")), strict=True):
        assert np.array_equal(ours.read(), theirs.read())


def test_labelling_gives_the_serial_examples(workers, gear, tmp_path, monkeypatch):
    import torch

    from ctsdk_ranking.rated_parts import rated_parts
    from ctsdk_ranking.settings import RankingSettings

    (tmp_path / "rig.toml").write_text("detector_shape = [40, 40]\nspectrum = [[100, 1]]")
    settings = RankingSettings(candidates=30, defect_size=10, scanner=str(tmp_path / "rig.toml"))
    request = partial(
        ctsdk.TrainingRequest, [ctsdk.save(gear, tmp_path / "gear.zarr")], settings, [], torch.device("cpu"), 0
    )
    (here,), _ = rated_parts(request(tmp_path / "here"), 0)
    monkeypatch.setattr(ctsdk.Task, "projections", None)  # in this process, not in the workers
    (there,), _ = rated_parts(request(tmp_path / "there", scheduler=workers.scheduler.address), 0)
    assert here.worth.shape == (1, 30) and np.array_equal(here.worth, there.worth)
    assert all(map(np.array_equal, here.seen, there.seen, strict=True))


def test_a_simulation_survives_a_killed_worker(workers, gear, plan, scan, tmp_path, monkeypatch):
    alive, read = list(workers.run(os.getpid).values()), cluster._Stream.__getitem__

    def read_and_kill(stream, index):
        if index.start == 8:
            os.kill(alive.pop(), signal.SIGKILL)
        return read(stream, index)

    monkeypatch.setattr(scans, "BATCH_PIXELS", 4 * scan.projections[0].size)
    monkeypatch.setattr(cluster._Stream, "__getitem__", read_and_kill)
    monkeypatch.setattr("ctsdk.simulation.exposure.Simulation._expose", None)  # in this process
    remote = ctsdk.simulate(gear, plan, scheduler=workers.scheduler.address, output=tmp_path / "scan.zarr")
    assert len(alive) == 1 and np.array_equal(remote.projections[:], scan.projections)


def test_fdk_survives_a_killed_worker(workers, tmp_path, monkeypatch):
    workers.wait_for_workers(2)
    alive, write = list(workers.run(os.getpid).values()), volumes.write_slices

    def write_and_kill(array, first, slab):
        if first == 0:
            os.kill(alive.pop(), signal.SIGKILL)
        write(array, first, slab)

    monkeypatch.chdir(tmp_path)
    ctsdk.save(
        exact_scan(circle(np.arange(60) * 6), Ellipsoids(24), ctsdk.Grid((112, 48, 48), (0.5, 1, 1))), "scan.zarr"
    )
    here = ctsdk.reconstruct("scan.zarr", "fdk")
    monkeypatch.setattr(volumes, "write_slices", write_and_kill)
    monkeypatch.setattr("ctsdk_recon.fdk.Fdk.reconstruct", None)  # in this process
    there = ctsdk.reconstruct("scan.zarr", "fdk", scheduler=workers.scheduler.address, output="volume.zarr")
    assert len(alive) == 1 and error(there.data[:], here.data) < 1e-5


def test_a_scheduler_that_does_not_answer_gets_a_message(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ctsdk.CtsdkError, match="no Dask scheduler answers"), ctsdk.mapped(abs, [1], address):
            pass
