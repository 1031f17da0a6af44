import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctsdk
from ctsdk.geometry.ball import balls
from truth import free_poses, rays


@given(st.integers(0, 10**6))
def test_a_point_on_a_pixels_ray_lands_on_that_pixel(seed):
    views = free_poses(1, seed, 200, 0.7, (6, 9), 0.5)
    source, directions = rays(views)
    pixels, depth = views.project((source + 150 * directions)[0].reshape(-1, 3))
    np.testing.assert_allclose(pixels.reshape(6, 9, 2), np.moveaxis(np.mgrid[:6, :9], 0, -1), atol=1e-8)
    assert ((depth > 0) & (depth < 1)).all()


def test_subdividing_keeps_the_pixels_in_place():
    views = free_poses(2, 0, 200, 0.7, (5, 8), 0.5)
    fine = rays(views.subdivided(3))[1]
    np.testing.assert_allclose(fine[:, 1::3, 1::3], rays(views)[1], atol=1e-12)


def test_a_grid_keeps_arrays_and_points_in_their_own_orders():
    grid = ctsdk.Grid((2, 4, 6), (3, 2, 1), (10, 20, 30))
    assert grid.bounds.tolist() == [[7, 16, 27], [13, 24, 33]]
    assert grid.point((1, 0, 5)).tolist() == [12.5, 17, 31.5]
    assert grid.index((12.5, 17, 31.5)).tolist() == [1, 0, 5]
    assert grid[1:, :, 2:4].bounds.tolist() == [[9, 16, 30], [11, 24, 33]]


@given(st.floats(0.001, 6), st.floats(-1, 1), st.floats(0.4, 2))
def test_a_ball_covers_its_own_volume(radius, offset, depth):
    grid = ctsdk.Grid((50, 20, 20), (depth, 1, 1))
    _, covered = ctsdk.Ball(offset, 0.3, -offset, radius).coverage(grid)
    assert covered.sum() * depth == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.03 if radius > 0.2 else 0.15)


@pytest.mark.parametrize("value", ["1.5,-2,3,4", " (1.5, -2, 3, 4) ", "1,5; -2; 3; 4", "1.5 -2 3 4", [(1.5, -2, 3, 4)]])
def test_balls_as_people_type_them(value):
    assert balls(value, "`roi`") == (ctsdk.Ball(1.5, -2, 3, 4),)


@pytest.mark.parametrize("value", ["1,2,3", "1,5,2,3,4", "1,2,3,0", "1,2,nan,4", "a,b,c,d", 5])
def test_bad_balls_name_their_keyword(value):
    with pytest.raises(ctsdk.CtsdkError, match="`roi"):
        balls(value, "`roi`")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([0] * 11, "shape"),
        ([9, 0, 0, -9, 0, 0, 0, 1, 0, 0, 2, 0], "impossible"),
        ([9, 0, 0, -9, 0, 0, 1, 0, 0, 0, 0, 1], "impossible"),
        ([9, 0, 0, -9, 0, 0, 0, 1, 0, 0, 0, np.nan], "not finite"),
    ],
)
def test_impossible_views_are_refused(row, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.Trajectory.from_vectors([row], (4, 4))


def test_fibonacci_directions_are_even():
    directions = ctsdk.fibonacci_sphere(1000)
    nearest = np.sort(ctsdk.separation(directions, directions), axis=1)[:, 1]
    assert nearest.min() > 5.5 and nearest.max() < 6.5
