"""Outputs appear whole or not at all: after a kill, on a full disk, and in an object store."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ctsdk
from truth import free_poses

GRID = ctsdk.Grid((12, 130, 40), 0.5)
OLD, NEW = (ctsdk.Volume(np.random.default_rng(seed).random(GRID.shape, "f4"), GRID) for seed in (0, 1))

KILLED = """
import os, signal, sys
import numpy as np
import ctsdk

def read(z):
    if z == 200:
        os.kill(os.getpid(), signal.SIGKILL)
    return np.ones((8, 8))

ctsdk.save(ctsdk.Volume(ctsdk.Stack((300, 8, 8), read), ctsdk.Grid((300, 8, 8))), sys.argv[1], force=True)
"""


def assert_is(path, volume):
    np.testing.assert_allclose(ctsdk.load(path).data, volume.data, atol=1e-4)


@pytest.mark.parametrize("extension", ["zarr", "vgi"])
def test_a_kill_leaves_the_previous_output(tmp_path, extension):
    path = ctsdk.save(OLD, tmp_path / f"volume.{extension}")
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    assert any(file.stat().st_size for file in tmp_path.glob(".*.partial/**/*") if file.is_file())
    assert_is(path, OLD)
    assert_is(ctsdk.save(NEW, path, force=True), NEW)


@contextmanager
def room_for(size):
    """Writes past `size` bytes fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "extension", ["zarr", "nii.gz", "nii", "tif", "npy", "vgi", "dcm", "csv", "xml", "json", "txt"]
)
def test_a_full_disk_leaves_the_previous_output_and_nothing_else(tmp_path, extension):
    plan = ctsdk.Plan(free_poses(40), np.arange(40))
    old, new = (OLD, NEW) if extension not in ("csv", "xml", "json", "txt") else (replace(plan, indices=[0]), plan)
    path = ctsdk.save(old, tmp_path / f"out.{extension}")
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    with pytest.raises(ctsdk.CtsdkError, match=f"out.{extension} could not be written"), room_for(4000):
        ctsdk.save(new, path, force=True)
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before


def test_chunks_that_are_still_being_written_do_not_bring_a_draft_back(tmp_path):
    wide = ctsdk.Volume(np.random.default_rng(0).random((1, 1024, 1024), "f4"), ctsdk.Grid((1, 1024, 1024)))
    with pytest.raises(ctsdk.CtsdkError, match="could not be written"), room_for(4000):
        ctsdk.save(wide, tmp_path / "volume.zarr")
    time.sleep(0.2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("step", range(4))
def test_ctrl_c_between_the_renames_of_a_pair_restores_both(tmp_path, monkeypatch, step):
    path, rename, calls = ctsdk.save(OLD, tmp_path / "volume.vgi"), os.rename, iter(range(99))

    def interrupted(*names):
        rename(*names)
        if next(calls) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ctsdk.save(replace(NEW, data=NEW.data[:3], grid=GRID[:3, :, :]), path, force=True)
    assert_is(path, OLD)


def test_a_url_survives_being_made_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in f"file://{tmp_path}/a/volume.zarr", f"memory://{tmp_path.name}/volume.zarr":
        assert ctsdk.address(Path(url)) == url
        ctsdk.save(OLD, url)
        assert_is(ctsdk.save(NEW, Path(url), force=True), NEW)
    assert [path.name for path in tmp_path.glob("*/*")] == ["volume.zarr"]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """A bucket on a server of our own. Every setting that could lead a client anywhere else is replaced."""
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint, nowhere = f"http://127.0.0.1:{server.get_host_and_port()[1]}", tmp_path_factory.mktemp("aws") / "none"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": nowhere,
            "AWS_SHARED_CREDENTIALS_FILE": nowhere, "FSSPEC_CONFIG_DIR": nowhere, "FSSPEC_S3_ENDPOINT_URL": endpoint,
            "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1",
        }  # fmt: skip
        for name, value in settings.items():
            patch.setenv(name, str(value))
        patch.setitem(sys.modules["fsspec.config"].conf, "s3", {"endpoint_url": endpoint})
        files = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False)
        files.mkdir("scans")
        yield files
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_stores_round_trip_through_s3(bucket, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, small = "s3://scans/day 1/é.zarr", ctsdk.Scan(OLD.data[:3], free_poses(3, shape=(130, 40)))
    stored = ctsdk.import_scan(small.projections, small, line_integrals=True, output=url)
    assert np.array_equal(stored.projections, small.projections) and not list(tmp_path.iterdir())
    result = cli("export", url, "-o", "s3://scans/copy.zarr", "--json")
    assert (result.json["output"], result.stderr) == ("s3://scans/copy.zarr", "")
    assert np.array_equal(ctsdk.load("s3://scans/copy.zarr").projections, small.projections)
    bucket.rm("scans/copy.zarr/projections/c/1/0/0")
    bucket.pipe("scans/photos.zarr/cat.jpg", b"cat")
    refusals = {
        "chunks of 'projections' are missing": lambda: ctsdk.load("s3://scans/copy.zarr"),
        "s3://scans/none.zarr holds no store": lambda: ctsdk.load("s3://scans/none.zarr"),
        "--force": lambda: ctsdk.save(OLD, url),
        "an input": lambda: ctsdk.export(url, url, force=True),
        "is kept": lambda: ctsdk.save(OLD, "s3://scans/photos.zarr", force=True),
        "only a .zarr": lambda: ctsdk.save(OLD, "s3://scans/volume.tif"),
    }
    for cause, attempt in refusals.items():
        with pytest.raises(ctsdk.CtsdkError, match=cause):
            attempt()
    assert_is(ctsdk.save(OLD, url, force=True), OLD)
    assert bucket.ls("scans/day 1") == ["scans/day 1/é.zarr"] and not bucket.exists("scans/day 1/é.zarr/views")


def test_an_upload_that_breaks_off_leaves_the_previous_store_or_none(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ctsdk.save(OLD, "s3://scans/broken/old.zarr")
    before, put = bucket.find("scans/broken"), type(bucket)._put_file

    async def failing(self, source, *more, **options):
        if source.endswith("c/0/1/0"):
            raise OSError("connection lost")
        return await put(self, source, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(type(bucket), "_put_file", failing)
        for name in "old", "new":
            with pytest.raises(ctsdk.CtsdkError, match="connection lost"):
                ctsdk.save(NEW, f"s3://scans/broken/{name}.zarr", force=True)
    assert_is("s3://scans/broken/old.zarr", OLD)
    assert [name for name in bucket.find("scans/broken") if name.endswith(".zarr/zarr.json")] == [before[-1]]
    # What a kill leaves does not open, and does not stand in the way.
    bucket.pipe({"scans/killed.zarr/ctsdk-unfinished": b"", "scans/killed.zarr/0/c/9/9/9": b"old"})
    with pytest.raises(ctsdk.CtsdkError, match="no store"):
        ctsdk.load("s3://scans/killed.zarr")
    assert_is(ctsdk.save(NEW, "s3://scans/killed.zarr"), NEW)
    assert len(bucket.find("scans/killed.zarr")) == len(before)
