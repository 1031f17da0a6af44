import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, cg

import ctsdk
from ctsdk.interfaces.backend import choose_backend
from ctsdk.planning.detectability import detectability, penalty_strength
from ctsdk.planning.task import Task

SIZE, VOXEL, PIXEL, DIAMETER = 25, 0.5, 0.5, 3.0


def brute_force(direction, counts, beta):
    """d² from the impulse response and covariance of a penalised reconstruction from one view, by solving for them."""
    grid = ctsdk.Grid((SIZE,) * 3, VOXEL)
    views = ctsdk.Trajectory.facing(
        direction, source_distance=1e4, detector_distance=2e4, pixel_size=2 * PIXEL, detector_shape=(45, 45)
    )
    operator = ctsdk.projector(grid, views, options={"cpu.fineness": 0.5})
    # The formula's penalty is per mm of ray, and the voxels' is per voxel.
    strength = beta * VOXEL * SIZE * VOXEL / np.abs(views.directions((0, 0, 0))).max()

    def fisher(x):
        return operator.adjoint(counts * operator(x)).astype(float)

    def penalised(x):
        x = x.reshape(grid.shape)
        rough = sum(-np.diff(np.diff(x, axis=a), axis=a, prepend=0, append=0) for a in range(3))
        return (fisher(x) + strength * rough).ravel()

    def solve(x):
        solution, failed = cg(LinearOperator((grid.size,) * 2, penalised), x.ravel(), rtol=1e-4)
        assert not failed
        return solution.reshape(grid.shape)

    def transform(x):
        return np.abs(np.fft.fftn(x))

    impulse = np.zeros(grid.shape)
    impulse[(SIZE // 2,) * 3] = 1
    mtf, nps = transform(solve(fisher(impulse))), transform(solve(fisher(solve(impulse))))
    window, covered = ctsdk.Ball(0, 0, 0, DIAMETER / 2).coverage(grid)
    pore = np.zeros(grid.shape)
    pore[window] = covered
    signal = (mtf * transform(pore)) ** 2
    return signal.sum() ** 2 / (signal * nps).sum() / grid.size


@pytest.mark.parametrize(("direction", "counts"), [((1, 0, 0), 1000), ((0, 0, 1), 100), ((0, 1, 0), 10_000)])
def test_the_index_agrees_with_a_brute_force_mtf_and_nps(direction, counts):
    beta = penalty_strength(1000 / PIXEL**2, DIAMETER)
    expected = brute_force(direction, counts, beta)
    assert detectability(counts / PIXEL**2, 1, PIXEL, DIAMETER, beta) == pytest.approx(expected, rel=0.05)


def task_for(part, **scanner):
    scanner = ctsdk.Scanner(pixel_size=0.2, electronic_noise=0, spectrum=((100, 1),), **scanner)
    return Task(part, (ctsdk.Ball(0, 0, 0, 2),), 2, scanner, scanner.views(np.eye(3)), np.eye(4), choose_backend())


@pytest.fixture
def bar():
    """60 x 30 x 10 mm."""
    return ctsdk.Part(np.ones((1, 10, 30, 60), "f4"), ctsdk.Grid((10, 30, 60), 1), (ctsdk.Material.parse("Al"),))


def test_the_index_is_close_below_the_ideal_observers(bar):
    attenuation, pixel_area = 0.046, 0.15**2
    # The squared chords of a ball of radius 1 integrate to 2 pi.
    ideal = 50_000 * np.exp(-attenuation * np.array([60, 30, 10])) / pixel_area * attenuation**2 * 2 * np.pi
    ratio = task_for(bar).detectability / ideal
    assert 0.5 < ratio[0] < ratio[1] < ratio[2] < 1 and ratio[2] > 0.9  # the penalty smooths a noisy view more


def test_the_index_grows_in_proportion_to_the_dose(bar):
    np.testing.assert_allclose(task_for(bar, photons=4e5).detectability, 8 * task_for(bar).detectability, rtol=1e-4)
