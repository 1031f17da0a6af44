"""The contract of projectors."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
import torch

import ctsdk
from ctsdk.testing.contracts import Contract
from ctsdk.testing.shapes import Blob, error, free_poses, rays

# Nothing is square, centred or symmetric, so that no two axes can be swapped unnoticed.
CENTER = np.array([70, -40, 110])
GRID = ctsdk.Grid((30, 38, 33), (1.1, 0.9, 1), CENTER)
BLOBS = Blob(3.5, CENTER + np.array([4, -3, 2])), Blob(3, CENTER + np.array([-5, 4, -4]))
VOLUME = BLOBS[0].volume(GRID) + 2 * BLOBS[1].volume(GRID)
DETECTOR = (34, 41)


def _facing(directions: Any, source: float, detector: float, pixel: float) -> ctsdk.Trajectory:
    return ctsdk.Trajectory.facing(
        directions, source_distance=source, detector_distance=detector, pixel_size=pixel, detector_shape=DETECTOR,
        center=CENTER,
    )  # fmt: skip


def _uneven(views: ctsdk.Trajectory) -> ctsdk.Trajectory:
    vectors = views.vectors.copy()
    vectors[0, 6:] *= 1.3
    vectors[1, 9:] *= 0.8
    vectors[2, 9:] += 0.2 * vectors[2, 6:9]
    return ctsdk.Trajectory.from_vectors(vectors, DETECTOR)


POSES = {
    "far": free_poses(4, 0, 3000, 1.3, DETECTOR, center=CENTER),
    "near": free_poses(4, 1, 45, 1.3, DETECTOR, center=CENTER),
    "tilted, shifted and mirrored": free_poses(4, 2, 200, 1.5, DETECTOR, 0.5, CENTER),
    "axes and poles": _facing([(1, 0, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1), (1, 1, 0), (-1, 1, 1)], 80, 120, 1.4),
    "uneven and skewed pixels": _uneven(free_poses(4, 3, 200, 1.3, DETECTOR, center=CENTER)),
    "a detector inside the volume": _facing([(3, 1, 2), (-1, 2, 0)], 100, 100, 0.9),
    "a source inside the grid": _facing([(1, 0.9, 0.7), (-0.8, -1, 1)], 24, 48, 2),
}
each_pose = pytest.mark.parametrize("poses", POSES)


def _ramps(views: ctsdk.Trajectory) -> np.ndarray:
    """Smooth projections that differ between rows, columns and views."""
    view, row, col = np.indices(views.shape, np.float32)
    return 1 + view / 2 + row / 15 + col / 40


def _landings(view: ctsdk.Trajectory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each voxel's row, column and depth."""
    pixels, depth = view.project(np.stack(np.broadcast_arrays(*GRID.coordinates()), axis=-1).reshape(-1, 3))
    return pixels[..., 0].reshape(GRID.shape), pixels[..., 1].reshape(GRID.shape), depth.reshape(GRID.shape)


class ProjectorContract(Contract):
    """Exact line integrals from any pose, the adjoint, `spread`, subsets, and each kind of array.

    >>> class TestCpu(ctsdk.testing.ProjectorContract):
    ...     name = "cpu"
    """

    kind = "projector"
    tolerance = 0.02
    """The relative error allowed on smooth data."""

    @pytest.fixture
    def make(self, plugin: ctsdk.Projector) -> Callable[..., ctsdk.Operator]:
        backend = ctsdk.Backend(plugin, self.device or plugin.devices[0])
        return lambda views, grid=GRID: backend(grid, views)

    @each_pose
    def test_line_integrals_are_the_exact_ones(self, make: Any, poses: str) -> None:
        views = POSES[poses]
        truth = BLOBS[0].projections(views) + 2 * BLOBS[1].projections(views)
        assert max(map(error, make(views).forward(VOLUME), truth, strict=True)) < self.tolerance

    def test_a_ray_starts_at_its_source(self, make: Any) -> None:
        ahead, behind = Blob(2.5, CENTER + np.array([-8, 0, 1])), Blob(2, CENTER + np.array([12, 0, 0]))
        views = _facing([(1, 0, 0)], 3, 20, 1)
        projections = make(views).forward(ahead.volume(GRID) + behind.volume(GRID))
        assert error(projections, ahead.projections(views)) < 2 * self.tolerance

    def test_a_single_row_projects_a_single_slice(self, make: Any) -> None:
        grid, blob = ctsdk.Grid((1, 40, 36), 1), Blob(4, (3, -2, 0))
        views = ctsdk.Trajectory.facing(
            [(1, 0, 0), (1, 2, 0)], source_distance=70, detector_distance=140, pixel_size=2, detector_shape=(1, 50)
        )
        assert error(make(views, grid).forward(blob.volume(grid)), blob.projections(views)) < self.tolerance

    @each_pose
    def test_the_adjoint_is_as_exact_as_it_claims(self, make: Any, poses: str) -> None:
        operator, random = make(POSES[poses]), np.random.default_rng(0)
        y = _ramps(operator.views)
        back = operator.adjoint(y)
        for x in (blob.volume(GRID) for blob in BLOBS):
            assert np.sum(x * back) == pytest.approx(np.sum(operator.forward(x) * y), rel=self.tolerance)
        if operator.exact_adjoint:
            x, y = random.normal(size=GRID.shape), random.normal(size=y.shape)
            products = operator.forward(x) * y
            assert abs(products.sum() - np.sum(x * operator.adjoint(y))) < 1e-4 * np.linalg.norm(products)

    @each_pose
    @pytest.mark.parametrize("falloff", [False, True])
    def test_spread_gives_each_voxel_the_value_on_which_it_lands(self, make: Any, poses: str, falloff: bool) -> None:
        views = POSES[poses][:3]
        expected, inside, missed = np.zeros(GRID.shape), np.ones(GRID.shape, bool), np.ones(GRID.shape, bool)
        for view in range(len(views)):
            row, col, depth = _landings(views[view])
            expected += (1 + view / 2 + row / 15 + col / 40) / depth ** (2 * falloff)
            outside = np.maximum(np.abs(row / (DETECTOR[0] - 1) - 0.5), np.abs(col / (DETECTOR[1] - 1) - 0.5)) - 0.5
            inside &= (outside < -0.1) & (depth > 0.25)
            missed &= (outside > 0.25) & (depth > 0.25) | (depth < -0.1)
        spread = make(views).spread(_ramps(views), falloff=falloff)
        assert np.quantile(np.abs(spread / expected - 1)[inside], 0.95) < self.tolerance
        assert np.isfinite(spread).all() and not spread[missed].any()

    def test_results_go_into_out_or_are_added_to_it(self, make: Any) -> None:
        operator = make(POSES["near"][:2])
        y, close = _ramps(operator.views), partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)
        forward, back, spread = operator.forward(VOLUME), operator.adjoint(y), operator.spread(-y)
        for out in np.ones(y.shape, "f4"), np.ones(y.shape[::-1]).T, torch.ones(y.shape):
            assert operator.forward(VOLUME, out=out) is out
            close(out, forward)
        close(operator.adjoint(y, out=VOLUME.copy()), back)
        close(operator.adjoint(y, out=VOLUME.copy(), accumulate=True), VOLUME + back)
        close(operator.spread(-y, VOLUME.copy(), -4), (VOLUME + spread).clip(-4))
        assert np.array_equal(y, _ramps(operator.views))

    def test_subsets_and_copies_give_their_share_of_the_whole(self, make: Any) -> None:
        operator = make(POSES["axes and poles"])
        y, whole = _ramps(operator.views), operator.forward(VOLUME)
        for index in [4, 0, 2], slice(1, None, 3), np.arange(6) > 3, 5:
            assert error(operator[index].forward(VOLUME), whole[index]) < 1e-3
        assert error(operator[:2].adjoint(y[:2]) + operator[2:].adjoint(y[2:]), operator.adjoint(y)) < 1e-3
        assert error(pickle.loads(pickle.dumps(operator))[1].forward(VOLUME), whole[1]) < 1e-3  # as a cluster does
        other = free_poses(2, 7, 90, 2, (19, 23), center=CENTER)
        assert error(operator.with_views(other).forward(VOLUME), make(other).forward(VOLUME)) < 1e-3

    def test_tensors_stay_on_their_device_and_get_gradients(self, make: Any) -> None:
        operator = make(POSES["far"][:2])
        volume, weights = torch.tensor(VOLUME, device=operator.device).requires_grad_(), rays(operator.views)[1][..., 0]
        projections = operator(volume)
        assert projections.device == volume.device and projections.dtype == torch.float32
        projections.backward(torch.tensor(weights, dtype=torch.float32, device=operator.device))
        assert volume.grad is not None and error(volume.grad.cpu().numpy(), operator.adjoint(weights)) < 1e-4
