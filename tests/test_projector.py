import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

import ctsdk
from truth import Blob, Ellipsoids, error, free_poses, rays

CENTER = (7, -4, 11)
GRID = ctsdk.Grid((60, 83, 70), (0.8, 0.6, 0.7), CENTER)
SHAPE = Ellipsoids(24, CENTER)
POSES = {
    "far": free_poses(9, 0, 3000, 0.8, (70, 90), center=CENTER),
    "near": free_poses(9, 1, 70, 1.0, (70, 90), center=CENTER),
    "tilted, shifted and mirrored": free_poses(9, 2, 200, 1.0, (70, 90), 0.5, CENTER),
    "a cone of 150 degrees": free_poses(9, 3, 26, 2.5, (70, 90), 0.2, CENTER),
}


def random_case(seed):
    random = np.random.default_rng(seed)
    grid = ctsdk.Grid(random.integers(1, 50, 3), random.uniform(0.5, 2, 3), random.uniform(-3, 3, 3))
    distance, shape = random.choice([4, 30, 100, 3000]), tuple(random.integers(1, 40, 2))
    views = free_poses(random.integers(1, 12), seed, distance, random.uniform(0.3, 4), shape, random.choice([0, 0.6]))
    return grid, views, random.normal(size=grid.shape).astype("f4"), random.normal(size=views.shape).astype("f4")


@pytest.mark.parametrize("poses", POSES)
def test_line_integrals_are_those_of_ellipsoids(poses):
    views = POSES[poses]
    for view, truth in zip(ctsdk.projector(GRID, views)(SHAPE.volume(GRID)), SHAPE.projections(views), strict=True):
        assert error(view, truth) < 0.035


def test_a_source_inside_the_volume_sees_only_what_lies_ahead():
    views = free_poses(6, 4, 9, 1.0, (50, 60), center=CENTER)
    assert error(ctsdk.projector(GRID, views)(SHAPE.volume(GRID)), SHAPE.projections(views)) < 0.05


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1), (1, 1, 0), (-1, 1, 1)])
def test_axes_and_diagonals(direction):
    grid, blob = ctsdk.Grid((64,) * 3, 1), Blob(5, (4, -6, 2))
    views = ctsdk.Trajectory.facing(
        direction, source_distance=60, detector_distance=100, pixel_size=1.5, detector_shape=(81, 81)
    )
    assert error(ctsdk.projector(grid, views)(blob.volume(grid)), blob.projections(views)) < 0.012


@pytest.mark.parametrize("slices", [1, 5])
def test_a_single_row_projects_a_single_slice(slices):
    grid, blob, angles = ctsdk.Grid((slices, 90, 80), 1), Blob(6, (8, -5, 0)), np.radians(np.arange(0, 360, 15))
    directions = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    views = ctsdk.Trajectory.facing(
        directions, source_distance=70, detector_distance=140, pixel_size=2, detector_shape=(1, 200)
    )
    assert error(ctsdk.projector(grid, views)(blob.volume(grid)), blob.projections(views)) < 0.006


@given(st.integers(0, 10**6))
def test_the_adjoint_is_exact(seed):
    grid, views, x, y = random_case(seed)
    operator = ctsdk.projector(grid, views)
    forward, back = operator.forward(x), operator.adjoint(y)
    # Signed data, and a bound that is not loosened by how much the sums cancel.
    assert abs(np.sum(forward * y, dtype=float) - np.sum(x * back, dtype=float)) <= 1e-4 * np.linalg.norm(forward * y)
    assert operator.adjoint_error() < 1e-5


@given(st.integers(0, 10**6))
def test_threads_and_chunks_do_not_change_the_result(seed):
    grid, views, x, y = random_case(seed)
    x[:, :, : x.shape[2] // 2] = 0
    one, many = (ctsdk.projector(grid, views, options={"cpu.threads": count}) for count in (1, 5))
    whole = one.forward(x)
    assert np.array_equal(whole, many.forward(x))
    assert np.array_equal(whole, np.concatenate([many[view].forward(x) for view in range(len(views))]))
    assert np.array_equal(one.adjoint(y), many.adjoint(y))
    assert np.array_equal(one.spread(y), many.spread(y))
    total = np.zeros(grid.shape, "f4")
    for view in range(len(views)):
        many[view].adjoint(y[view : view + 1], out=total, accumulate=True)
    np.testing.assert_allclose(total, one.adjoint(y), atol=1e-5 * np.abs(total).max())


@given(st.integers(0, 10**6))
def test_what_is_not_negative_stays_so(seed):
    grid, views, x, y = random_case(seed)
    operator = ctsdk.projector(grid, views)
    assert operator.forward(x.clip(0)).min() >= 0
    assert operator.adjoint(y.clip(0)).min() >= 0
    assert operator.spread(y, out=x, minimum=0).min() >= 0


@pytest.mark.parametrize("poses", POSES)
def test_spread_gives_each_voxel_the_value_on_which_it_lands(poses):
    views = POSES[poses][:1]
    source, directions = rays(views)
    points = np.stack(np.broadcast_arrays(*GRID.coordinates()), axis=-1)
    towards = points - source[0, 0, 0]
    expected = towards[..., 0] / np.linalg.norm(towards, axis=-1) + 2
    pixels, depth = views.project(points.reshape(-1, 3))
    seen = ((pixels > 4) & (pixels < np.array(views.detector_shape) - 5)).all(axis=2) & (depth > 0.2)
    operator = ctsdk.projector(GRID, views)
    difference = np.abs(operator.spread(directions[..., 0] + 2) - expected)[seen.reshape(GRID.shape)]
    assert np.quantile(difference, 0.98) < 0.003


def landed(grid, views, images, falloff):
    """`spread`, worked out for each voxel."""
    points = np.stack(np.broadcast_arrays(*grid.coordinates()), axis=-1).reshape(-1, 3)
    total = np.zeros(grid.size)
    for image, pixels, depth in zip(images, *views.project(points), strict=True):
        seen = (depth > 0) & ((pixels >= -0.5) & (pixels <= np.array(image.shape) - 0.5)).all(axis=1)
        total[seen] += map_coordinates(image, pixels[seen].T, order=1, mode="nearest") / depth[seen] ** (2 * falloff)
    return total.reshape(grid.shape)


@pytest.mark.parametrize("falloff", [False, True])
@pytest.mark.parametrize(
    ("distance", "pixel", "shape"),
    [(3, 2.5, (70, 90)), (9, 1.0, (50, 60)), (9, 0.2, (30, 30)), (5, 2, (1, 90)), (5, 2, (40, 1)), (45, 15, (70, 90))],
)
def test_spread_has_no_seams_with_a_source_inside_the_grid_or_a_very_wide_cone(distance, pixel, shape, falloff):
    views = free_poses(5, 4, distance, pixel, shape, center=CENTER)
    images = np.random.default_rng(0).uniform(1, 2, views.shape).astype("f4")
    operator, expected = ctsdk.projector(GRID, views), landed(GRID, views, images, falloff)
    singly = sum(operator[view].spread(images[[view]], falloff=falloff) for view in range(len(views)))
    for result in operator.spread(images, falloff=falloff), singly:
        np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_spread_takes_sources_inside_and_outside_the_grid_together():
    inside, outside = (free_poses(9, 4, distance, 1, (120, 120), center=CENTER) for distance in (5, 300))
    views = ctsdk.Trajectory(np.stack([inside.vectors, outside.vectors], axis=1).reshape(-1, 12), (120, 120))
    images = np.broadcast_to(np.arange(-9, 9, dtype="f4")[:, None, None], views.shape)
    expected = landed(GRID, views, images, False).clip(-3)
    np.testing.assert_allclose(ctsdk.projector(GRID, views).spread(images, minimum=-3), expected, atol=1e-4)


def test_the_interface_spreads_with_any_backend():
    operator = ctsdk.projector(GRID, free_poses(2, 0, 300, 0.5, (260, 260), center=CENTER))
    images = rays(operator.views)[1][..., 1].astype("f4") + 2
    general = np.zeros(GRID.shape, "f4")
    ctsdk.Operator._add_spread(operator, images, general, 0)
    assert error(general, operator.spread(images)) < 0.002


def test_arrays_keep_their_kind_and_fill_out():
    grid, views, x, y = random_case(1)
    operator = ctsdk.projector(grid, views)
    expected = operator.forward(x)
    assert torch.equal(operator.forward(torch.tensor(x).double()), torch.tensor(expected))
    x.flags.writeable = False
    for out in np.ones(views.shape, "f4"), np.ones(views.shape[::-1]).T, torch.ones(views.shape):
        assert operator.forward(x, out=out) is out
        assert np.array_equal(out, expected)
    assert np.array_equal(operator.adjoint(y, out=np.ones(grid.shape, "f4")), operator.adjoint(y))
    with pytest.raises(ctsdk.CtsdkError, match="shape of the volume"):
        operator.forward(x[1:])


def test_gradients():
    grid, views, x, y = random_case(1)
    operator, volume = ctsdk.projector(grid, views), torch.tensor(x, requires_grad=True)
    loss = ((operator(volume) - torch.tensor(y)) ** 2).sum() / 2
    (gradient,) = torch.autograd.grad(loss, volume, create_graph=True)
    assert error(gradient.detach().numpy(), operator.adjoint(operator(x) - y)) < 1e-5
    step = np.random.default_rng(0).normal(size=x.shape)
    high, low = (np.sum((operator(x + sign * step) - y) ** 2, dtype=float) / 2 for sign in (1, -1))
    assert (gradient.detach().numpy() * step).sum() == pytest.approx((high - low) / 2, rel=1e-3)
    gradient.sum().backward()
    assert error(volume.grad.numpy(), operator.adjoint(operator(np.ones_like(x)))) < 1e-5


def test_a_nan_does_not_outlive_its_call():
    grid, views, x, y = random_case(1)
    operator = ctsdk.projector(grid, views)
    assert np.isnan(operator.forward(x * np.nan)).any() and np.isnan(operator.adjoint(y * np.nan)).any()
    assert np.isfinite(operator.forward(x)).all() and np.isfinite(operator.adjoint(y)).all()


def test_norm_is_the_largest_singular_value():
    grid, views = ctsdk.Grid((3, 4, 5), 1), free_poses(3, 0, 30, 1, (8, 8))
    operator = ctsdk.projector(grid, views)
    matrix = [operator(column.reshape(grid.shape)).ravel() for column in np.eye(grid.size)]
    assert operator.norm() == pytest.approx(np.linalg.norm(matrix, 2), rel=1e-3)


def test_more_voxels_than_32_bits_can_count():
    # Pages that are never written take no memory, and a small detector reads few of them.
    grid = ctsdk.Grid((2100, 1024, 1024), 1)
    volume = np.zeros(grid.shape, "f4")
    volume[2080:2090, 500:524, 500:524] = 1
    center = grid.point((2084.5, 511.5, 511.5))
    views = ctsdk.Trajectory.facing(
        np.eye(3)[:2], source_distance=5000, detector_distance=6000, pixel_size=1, detector_shape=(3, 3), center=center
    )
    np.testing.assert_allclose(ctsdk.projector(grid, views)(volume), 24, rtol=1e-4)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "features", "lanes"), [("haswell", "+avx2,+fma", 8), ("x86-64", "+sse2", 4)])
def test_narrower_vectors_give_the_same(cpu, features, lanes, tmp_path):
    from ctsdk_cpu.simd import LANES

    if lanes >= LANES:
        pytest.skip("this processor has no wider vectors to compare with")
    script = f"""
import numpy as np, ctsdk
from ctsdk_cpu.simd import LANES
from truth import free_poses
assert LANES == {lanes}
grid = ctsdk.Grid((21, 37, 45), 1)
operator = ctsdk.projector(grid, free_poses(9, 0, 40, 2, (30, 40), 0.3))
result = operator.adjoint(operator(np.random.default_rng(0).random(grid.shape)))
"""
    environment = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "PYTHONPATH": str(Path(__file__).parent)}
    saving = f"{script}np.save({str(tmp_path / 'result.npy')!r}, result)"
    subprocess.run([sys.executable, "-c", saving], env=os.environ | environment, check=True)
    native = {}
    exec(script.replace(f"== {lanes}", f"== {LANES}"), native)
    assert error(np.load(tmp_path / "result.npy"), native["result"]) < 1e-5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_error_is_at_most_one_and_a_half_times_that_of_rtk():
    from rtk import Rtk

    grid, views = ctsdk.Grid((60, 70, 80), 1, (2, 1, -3)), free_poses(12, 5, 300, 1.1, (90, 110))
    for shape in Ellipsoids(28), Blob(5, (3, -2, 1)):
        volume, truth = shape.volume(grid), shape.projections(views)
        ours, theirs = ctsdk.projector(grid, views)(volume), Rtk(grid, views).forward(volume)
        assert error(ours, theirs) < 0.01
        assert error(ours, truth) <= 1.5 * error(theirs, truth)
