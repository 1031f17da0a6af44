"""Volumes that are made slab by slab, and a few slices of a large scan."""

import numpy as np
import pytest

import ctsdk
from ctsdk.io.stores import volumes
from ctsdk.reconstruction import slabs
from truth import Ellipsoids, circle, error, exact_scan

GRID, SHAPE, VIEWS = ctsdk.Grid((50, 56, 56)), Ellipsoids(24), circle(np.arange(90) * 4)


@pytest.fixture(scope="module")
def scan():
    return exact_scan(VIEWS, SHAPE, GRID)


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch, tmp_path):
    monkeypatch.setattr(slabs, "SLAB_VOXELS", 16 * 56**2)
    monkeypatch.chdir(tmp_path)


def stopped(scan, monkeypatch, **keywords):
    """Reconstruct until two slabs are written. Returns the first slices of the slabs that are written from then on."""
    write, written = volumes.write_slices, []

    def stopping(array, first, slab):
        write(array, first, slab if written or first < 32 else slab * np.nan)
        if first >= 32 or written:
            written.append(first)
        if written == [32]:
            raise KeyboardInterrupt

    monkeypatch.setattr(volumes, "write_slices", stopping)
    with pytest.raises(KeyboardInterrupt):
        ctsdk.reconstruct(scan, "fdk", output="volume.zarr", **keywords)
    return written


@pytest.mark.parametrize("pose", [{}, {"roll": 3}, {"turn": (1.0, 0.4, 0)}])
def test_slabs_give_the_whole_volume(pose):
    scan = exact_scan(circle(np.arange(90) * 4, **pose), SHAPE, GRID)
    whole, stored = (ctsdk.reconstruct(scan, "fdk", output=output) for output in (None, "volume.zarr"))
    assert not isinstance(stored.data, np.ndarray) and stored.grid == GRID
    # About a slanted axis, each slab's virtual detectors have their samples elsewhere.
    assert error(stored.data[:], whole.data) < (0.02 if "turn" in pose else 1e-4)
    assert stored.metadata["misfit"] == pytest.approx(whole.metadata["misfit"], rel=0.05)


def test_slabs_of_a_truncated_scan_have_no_bright_rim():
    solid = Ellipsoids(42, parts=[(1, (0.1, 0, 0), (1, 0.85, 1.2), (0, 0, 0.4))])
    scan = exact_scan(circle(np.arange(60) * 6, 300, 1.9, (16, 28)), solid)
    volume = ctsdk.reconstruct(scan, "fdk", shape=(24, 56, 56), voxel_size=0.7, output="volume.zarr")
    assert volume.data[:, 28, 4:52] == pytest.approx(np.full((24, 48), 0.02), rel=0.08)


def test_an_interrupted_volume_is_carried_on(scan, monkeypatch, tmp_path):
    written = stopped(scan, monkeypatch)
    assert not (tmp_path / "volume.zarr").exists()
    volume = ctsdk.reconstruct(scan, "fdk", output="volume.zarr")
    assert written == [32, 32, 48] and error(volume.data[:], ctsdk.reconstruct(scan, "fdk").data) < 1e-4
    assert [path.name for path in tmp_path.iterdir()] == ["volume.zarr"]


def test_the_slabs_of_another_scan_are_not_kept(scan, monkeypatch):
    written, images = stopped(scan, monkeypatch), scan.projections.copy()
    images[41, 30, 30] += 0.01
    ctsdk.reconstruct(ctsdk.Scan(images, VIEWS, grid=GRID), "fdk", output="volume.zarr")
    assert written == [32, 0, 16, 32, 48]


def test_a_volume_that_no_disk_holds_is_refused(scan):
    with pytest.raises(ctsdk.CtsdkError, match="the disk has"):
        ctsdk.reconstruct(scan, "fdk", voxel_size=0.001, output="volume.zarr")


def test_a_scheduler_is_only_for_slabs(scan):
    with pytest.raises(ctsdk.CtsdkError, match="slabs"):
        ctsdk.reconstruct(scan, "art", scheduler="tcp://127.0.0.1:8786", output="volume.zarr")


@pytest.mark.parametrize("height", [0.5, 10.5])
def test_a_few_slices_need_only_their_rows(scan, height):
    class Watched(type(ctsdk.create_plugin("reconstructor", "art"))):
        def iterate(self, scan, operator, volume):
            sizes.append((operator.grid.shape[0], operator.views.detector_shape[0]))
            return super().iterate(scan, operator, volume)

    sizes, grid = [], ctsdk.Grid((1, 56, 56), center=(0, 0, height))
    whole = ctsdk.reconstruct(scan).resampled(grid)
    alone = ctsdk.reconstruct(scan, Watched(), shape=grid.shape, center=grid.center)
    assert sizes[0][0] <= 35 and sizes[0][1] <= 40
    assert error(alone.data, 0.02 * SHAPE.volume(grid)) < 1.05 * error(whole.data, 0.02 * SHAPE.volume(grid))
