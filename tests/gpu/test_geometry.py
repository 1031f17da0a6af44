"""Our conversions against the real ASTRA package, and against TIGRE's documented model. No GPU is needed."""

from types import SimpleNamespace

import astra
import astra.experimental
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk.testing import Blob, error, free_poses, rays
from ctsdk_astra.geometry import Projectors, projection_geometry
from ctsdk_tigre.geometry import fields
from gpu.stand_ins import tigre_vectors

seeds = given(st.integers(0, 10**6))


def random_case(seed):
    """Tilted, shifted and mirrored detectors, of which the first two look along the poles."""
    random = np.random.default_rng(seed)
    grid = ctsdk.Grid(random.integers(1, 40, 3), random.uniform(0.3, 2, 3))
    distance, shape = random.choice([10, 200, 3000]), tuple(random.integers(1, 50, 2))
    vectors = free_poses(6, seed, distance, random.uniform(0.3, 3), shape, 0.5).vectors.reshape(6, 4, 3).copy()
    for view, pole in enumerate([(0, 0, 1), (0, 0, -1)]):
        vectors[view] = Rotation.align_vectors([pole], [vectors[view, 0]])[0].apply(vectors[view])
        vectors[view, 0, :2] = 0
    vectors[:, 3] *= random.uniform(0.5, 2)
    return grid, ctsdk.Trajectory.from_vectors(vectors.reshape(6, 12), shape), random


@seeds
def test_astra_puts_each_voxel_on_our_pixel(seed):
    grid, views, random = random_case(seed)
    projectors = Projectors(grid)
    box, parsed = (
        astra.projector3d.volume_geometry(projectors(views)),
        astra.projector3d.projection_geometry(projectors(views)),
    )
    assert astra.geom_size(box) == grid.shape
    assert astra.geom_size(parsed) == (views.shape[1], len(views), views.shape[2])
    window = [[box["options"][f"Window{end}{axis}"] for axis in "XYZ"] for end in ("Min", "Max")]
    np.testing.assert_allclose(window, grid.bounds, rtol=1e-5)
    point = random.uniform(-2, 2, 3)
    # ASTRA gives the column first.
    theirs = [astra.experimental.projectPoint(parsed, *point, view)[::-1] for view in range(len(views))]
    np.testing.assert_allclose(theirs, views.project(point)[0][:, 0], atol=1e-3)


def test_astras_own_circle_is_ours():
    angles = np.radians([0, 50, 200])
    theirs = astra.geom_2vec(astra.create_proj_geom("cone", 0.5, 0.5, 20, 30, angles, 300, 100))
    directions = np.column_stack([np.sin(angles), -np.cos(angles), 0 * angles])
    ours = ctsdk.Trajectory.facing(
        directions, source_distance=300, detector_distance=400, pixel_size=0.5, detector_shape=(20, 30)
    )
    converted = projection_geometry(ours)
    assert astra.geom_size(converted) == astra.geom_size(theirs)
    np.testing.assert_allclose(converted["Vectors"], theirs["Vectors"], atol=1e-4)


@pytest.mark.parametrize("name", ["cpu", "astra", "tigre"])
def test_a_fan_beam_slice_is_that_of_astras_cpu_projector(name, pretend):
    grid, random = ctsdk.Grid((1, 60, 72), 0.5, (3, -2, 0)), np.random.default_rng(0)
    image = Blob(2.5, (9, 1, 0)).volume(grid) + 2 * Blob(2, (-3, -8, 0)).volume(grid)
    turns = Rotation.from_euler("z", random.uniform(0, 7, (8, 1)))
    u = turns.apply([0.1, 0.7, 0]) * random.choice([-1, 1], (8, 1))  # tilted, and some mirrored
    vectors = np.hstack([turns.apply([90, 0, 0]), turns.apply([-60, 3, 0]), u, np.tile([0, 0, 0.1], (8, 1))])
    ours = ctsdk.projector(grid, ctsdk.Trajectory.from_vectors(vectors, (1, 100)), name).forward(image)
    fan = astra.create_proj_geom("fanflat_vec", 100, np.ascontiguousarray(vectors[:, [0, 1, 3, 4, 6, 7]]))
    projector = astra.create_projector("line_fanflat", fan, astra.create_vol_geom(60, 72, *grid.bounds.T[:2].flat))
    # In 2D, ASTRA's first row is that of the highest y.
    theirs = astra.projector.direct_FP(projector, image[0, ::-1].copy(), out=np.empty((8, 100), "f4"))
    astra.projector.delete(projector)
    assert error(ours[:, 0], theirs) < 0.02


def same_rays(grid, views):
    attributes, angles = fields(views, grid)
    theirs = ctsdk.Trajectory(
        tigre_vectors(SimpleNamespace(**attributes), angles).reshape(-1, 12), views.detector_shape
    )
    for got, wanted in zip(rays(theirs), rays(views), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-8)
    assert theirs.project(grid.corners)[1].max() < 1  # TIGRE's rays end at the detector


@seeds
def test_tigres_model_gives_our_rays(seed):
    same_rays(*random_case(seed)[:2])


def test_tigres_angles_hold_where_euler_angles_are_ambiguous():
    edge_on = [[90, 0, 0, -30, 0, 40, 0, 1, 0, sign, 0, 0] for sign in (1, -1)]
    same_rays(
        ctsdk.Grid((8, 8, 8)), ctsdk.Trajectory.from_vectors([*edge_on, [0, 0, 0, 9, 0, 0, 0, 1, 0, 0, 0, 1]], (4, 5))
    )
