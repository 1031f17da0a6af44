"""Outputs appear whole or not at all: after a kill, on a full disk, and in an object store."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import numpy as np
import pytest
import zarr

import ctsdk
from ctsdk.io.outputs import staged
from ctsdk.io.urls import RemoteFolder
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
    return np.ones((32, 32))

ctsdk.save(ctsdk.Volume(ctsdk.Stack((300, 32, 32), read), ctsdk.Grid((300, 32, 32))), sys.argv[1], force=True)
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
        "`force=True`": lambda: ctsdk.save(OLD, url),
        "an input": lambda: ctsdk.export(url, url, force=True),
        "is kept": lambda: ctsdk.save(OLD, "s3://scans/photos.zarr", force=True),
        "only a .zarr": lambda: ctsdk.save(OLD, "s3://scans/volume.tif"),
    }
    for cause, attempt in refusals.items():
        with pytest.raises(ctsdk.CtsdkError, match=cause):
            attempt()
    assert_is(ctsdk.save(OLD, url, force=True), OLD)
    assert bucket.ls("scans/day 1") == ["scans/day 1/é.zarr"] and not bucket.exists("scans/day 1/é.zarr/views")


@pytest.fixture(params=[pytest.param("s3", marks=pytest.mark.slow), "memory"])
def remote(request, tmp_path, monkeypatch):
    """A file system, and a folder of it that is this test's own."""
    monkeypatch.chdir(tmp_path)
    files = request.getfixturevalue("bucket") if request.param == "s3" else fsspec.filesystem("memory")
    return files, f"{request.param}://scans/{tmp_path.name}"


@pytest.mark.parametrize("name", ["scan[1]", "scan?", "s*", "**"])
def test_a_name_is_never_taken_for_a_pattern(remote, name):
    _, folder = remote
    for each in "scan1", name:
        ctsdk.save(OLD, f"{folder}/{each}.zarr")
    assert_is(ctsdk.save(NEW, f"{folder}/{name}.zarr", force=True), NEW)
    assert_is(f"{folder}/scan1.zarr", OLD)


@contextmanager
def cut_off_after(count, monkeypatch):
    """After `count` changes the server takes no more, as when the connection or the process dies."""
    calls = itertools.count()

    def failing(real):
        def call(*arguments, **options):
            if next(calls) >= count:
                raise OSError("connection lost")
            return real(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in "_write", "_copy", "_remove":
            patch.setattr(RemoteFolder, name, failing(getattr(RemoteFolder, name)))
        yield calls


def test_wherever_an_upload_breaks_off_a_whole_store_is_there_and_the_next_command_works(remote, monkeypatch):
    (files, folder), seen = remote, set()
    for count in itertools.count():
        url = f"{folder}/{count}.zarr"
        ctsdk.save(OLD, url)
        with cut_off_after(count, monkeypatch) as calls, suppress(ctsdk.CtsdkError):
            ctsdk.save(NEW, url, force=True)
        found = ctsdk.load(url).data
        assert np.array_equal(found, OLD.data) or np.array_equal(found, NEW.data)
        seen.add(np.array_equal(found, NEW.data))
        if files.exists(f"{url}/zarr.json"):  # other programs see no mixture either
            store = zarr.storage.FsspecStore.from_url(url, {"use_listings_cache": False})
            plain = zarr.open_group(store, mode="r")["0"][:]
            assert np.array_equal(plain, OLD.data) or np.array_equal(plain, NEW.data)
        with pytest.raises(ctsdk.CtsdkError, match="exists"):
            ctsdk.save(OLD, url)
        assert_is(ctsdk.save(OLD, url, force=True), OLD)
        if next(calls) <= count:
            break
    assert seen == {False, True}


@pytest.mark.parametrize("force", [False, True])
def test_of_writers_that_race_to_one_url_one_wins_whole(remote, force):
    files, folder = remote
    volumes = [ctsdk.Volume(np.full((2, 400, 130), n, "f4"), ctsdk.Grid((2, 400, 130))) for n in range(3)]
    for url in (f"{folder}/{trial}.zarr" for trial in range(3)):
        with ThreadPoolExecutor(3) as pool:
            errors = [job.exception() for job in [pool.submit(ctsdk.save, each, url, force) for each in volumes]]
        (winner,) = np.unique(ctsdk.load(url).data).astype(int)
        assert errors[winner] is None and (force or errors.count(None) == 1)
        assert not [str(error) for error in errors if error and (force or "exists" not in str(error))]
        assert not [name for name in files.find(url) if ".partial" in name]


def test_a_store_is_read_from_a_plain_web_server(tmp_path):
    class Files(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(403)

        def log_message(self, *_):
            pass

    ctsdk.save(OLD, tmp_path / "volume.zarr")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/volume.zarr"
        try:
            assert_is(url, OLD)
            with pytest.raises(ctsdk.CtsdkError, match="can only be read"):
                ctsdk.phantom("dent-gear", output=url, force=True)
            (tmp_path / "volume.zarr/0/c/0/1/0").unlink()
            with pytest.raises(ctsdk.CtsdkError, match="0/c/0/1/0 is missing"):
                ctsdk.load(url)
        finally:
            server.shutdown()


def test_a_chunk_that_is_lost_after_opening_is_not_read_as_air(tmp_path):
    volume = ctsdk.load(ctsdk.save(OLD, tmp_path / "volume.zarr"), lazy=True)
    (tmp_path / "volume.zarr/0/c/0/1/0").unlink()
    with pytest.raises(ctsdk.CtsdkError, match="is missing"):
        volume.data[:]


def test_a_draft_gets_the_usual_permissions(tmp_path):
    """Windows turns the mode 0o700 into an owner-only list, which what is made inside inherits and keeps."""
    (tmp_path / "usual").mkdir()
    with staged(tmp_path / "out.txt") as draft:
        assert draft.parent.stat().st_mode == (tmp_path / "usual").stat().st_mode
        draft.touch()


SLOW = """
import time
import numpy as np
import ctsdk
from ctsdk_cli.main import main

def read(z):
    print(flush=True)
    time.sleep(0.5)
    return np.ones((32, 32))

volume = ctsdk.Volume(ctsdk.Stack((8,) * 3, read), ctsdk.Grid((8,) * 3))
ctsdk.export = lambda _, output, **options: ctsdk.save(volume, output)
main()
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_nothing_behind(tmp_path, name):
    number = getattr(signal, name)
    command = [sys.executable, "-c", SLOW, "export", "in", "-o", tmp_path / "out.zarr"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        process.stdout.readline()
        time.sleep(0.2)  # until its threads have started
        assert list(tmp_path.iterdir())
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert not list(tmp_path.iterdir())
