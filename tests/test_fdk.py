from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctsdk
from truth import Blob, Ellipsoids, assert_recovers, circle, error, exact_scan, free_poses

GRID, SHAPE = ctsdk.Grid((44, 50, 58), 1), Ellipsoids(30)
TURN, RANDOM = np.arange(120) * 3.0, np.random.default_rng(0)
CIRCLES = {
    "half a turn plus the fan": circle(TURN[:66], 300, 1.3, (44, 64)),
    "backwards about a slanted axis": circle(77 - TURN[:66], 300, 1.3, (64, 64), turn=(0.5, 1, 0.2)),
    "uneven steps in any order": circle(RANDOM.uniform(0, 360, 130), 300, 1.3, (44, 64)),
    "two turns": circle(np.arange(130) * 720 / 130, 300, 1.3, (44, 64)),
    "half a turn of a narrow cone": circle(TURN[:60], 3000, 1.3, (44, 64)),
    "a detector that shows one half": circle(TURN, 300, 1.3, (44, 40), shift=16),
    "the axis off the central ray": circle(TURN, 300, 1.3, (44, 72), offset=4),
    "a rolled detector": circle(TURN, 300, 1.3, (56, 64), roll=20),
    "columns along the circle": circle(TURN, 300, 1.3, (64, 44), roll=90),
    "mirrored, shifted and a little rolled": circle(TURN, 300, 1.3, (44, 48), shift=-12, roll=181),
    "a wide cone": circle(TURN, 150, 1.3, (48, 64)),
}


def moved(views, source=0, detector=0):
    vectors = views.vectors.copy()
    vectors[:, 0:3] += source
    vectors[:, 3:6] += detector
    return ctsdk.Trajectory.from_vectors(vectors, views.detector_shape)


@pytest.mark.parametrize("name", CIRCLES)
def test_circles_of_every_kind(name):
    volume = ctsdk.reconstruct(exact_scan(CIRCLES[name], SHAPE, GRID), "fdk")
    assert_recovers(volume, SHAPE, values=(1, 2.5))
    assert_recovers(volume, SHAPE, 0.05, values=(0.3,))  # 1.5% of the material around it
    assert error(volume.data, 0.02 * SHAPE.volume(GRID)) < 0.11


@settings(max_examples=15)
@given(st.tuples(*[st.floats(-2, 2)] * 3), st.floats(200, 360), st.floats(-180, 180), st.floats(-4, 4), st.booleans())
def test_a_blob_comes_back_whatever_the_circle(turn, arc, roll, shift, backwards):
    grid, blob = ctsdk.Grid((18, 20, 22), 1.5), Blob(4, (2, -1, 1.5))
    angles = np.linspace(0, -arc if backwards else arc, 40, endpoint=False)
    views = circle(angles, 400, 1.6, (34, 38), turn, shift, roll=roll)
    assert error(ctsdk.reconstruct(exact_scan(views, blob, grid), "fdk").data, 0.02 * blob.volume(grid)) < 0.04


def test_a_single_row_gives_its_slice():
    volume = ctsdk.reconstruct(exact_scan(circle(TURN, 100, 0.8, (1, 120)), SHAPE), "fdk")
    assert volume.grid.shape[0] == 1
    assert_recovers(volume, SHAPE, 0.01, values=(1, 0.3))


def test_the_circle_selectors_half_turn(gear, scanner):
    scan = ctsdk.simulate(gear, ctsdk.select(gear, 60, scanner=scanner, selector="circle", defect_size=6), noise=False)
    solid = gear.flawed()[0] > 0.999
    truth = gear.attenuation(scan.effective_energy).data
    assert np.median(ctsdk.reconstruct(scan, "fdk").data[solid]) == pytest.approx(truth.max(), rel=0.01)


RING = circle(TURN, 300, 4, (16, 20))
RISE = np.outer(TURN / 360 - 0.5, (0, 0, 1))
OTHER_PATHS = {
    "a helix": moved(RING, 40 * RISE, 40 * RISE),
    "a shallow helix from afar": moved(circle(TURN, 3000, 4, (16, 20)), 10 * RISE, 10 * RISE),
    "free poses": free_poses(30, shape=(16, 20)),
    "an ellipse": moved(RING, RING.source * (0.1, 0, 0)),
    "laminography": moved(RING, (0, 0, 150), (0, 0, -50)),
    "a third of a turn": RING[:40],
    "two opposite arcs": RING[TURN % 180 < 120],
    "two views": RING[::60],
    "one view again and again": RING[[0] * 9],
    "a line": moved(RING[[0] * 120], 40 * RISE, 40 * RISE),
    "the axis out of sight": circle(TURN, 300, 4, (16, 20), shift=50),
}


@pytest.mark.parametrize("name", OTHER_PATHS)
def test_other_paths_are_refused_with_a_method_that_works(name):
    views = OTHER_PATHS[name]
    with pytest.raises(ctsdk.CtsdkError, match=r"fdk needs a circular scan.*`method='art'"):
        ctsdk.reconstruct(ctsdk.Scan(np.zeros(views.shape, "f4"), views, grid=GRID), "fdk")


@pytest.mark.parametrize("level", [False, True], ids=["facing the source", "parallel to the plate"])
@pytest.mark.parametrize("tilt", [20, 45, 60])
def test_laminography_is_refused_as_such(tilt, level):
    turn, rise = np.radians(TURN), np.radians(tilt)
    towards = np.column_stack([np.cos(turn), np.sin(turn), np.full(len(turn), np.tan(rise))])
    views = ctsdk.Trajectory.facing(
        towards, source_distance=300, detector_distance=600, pixel_size=4, detector_shape=(16, 20)
    )
    if level:
        steps = np.tile([4, 0, 0, 0, 4, 0], (len(turn), 1))
        views = ctsdk.Trajectory.from_vectors(np.hstack([views.source, views.detector, steps]), (16, 20))
    with pytest.raises(ctsdk.CtsdkError, match=f"{tilt} degrees out of the circle's plane, as in laminography"):
        ctsdk.reconstruct(ctsdk.Scan(np.zeros(views.shape, "f4"), views, grid=GRID), "fdk")


def test_a_source_that_stands_still_is_refused_as_such():
    views = moved(RING[[0] * 120], 0 * RISE, 40 * RISE)
    with pytest.raises(ctsdk.CtsdkError, match="source does not move"):
        ctsdk.reconstruct(ctsdk.Scan(np.zeros(views.shape, "f4"), views, grid=GRID), "fdk")


def test_a_robots_wobble_is_no_reason_to_refuse():
    views = moved(CIRCLES["two turns"], *np.random.default_rng(1).normal(0, 0.2, (2, 130, 3)))
    assert_recovers(ctsdk.reconstruct(exact_scan(views, SHAPE, GRID), "fdk"), SHAPE, values=(1, 2.5))


def test_half_a_turn_of_a_wide_cone_is_warned_of():
    with pytest.warns(ctsdk.CtsdkWarning, match="degrees short"):
        ctsdk.reconstruct(exact_scan(circle(TURN[:60], 150, 4, (16, 22)), SHAPE, GRID), "fdk", voxel_size=3)


def test_smoother_filters_have_less_noise():
    views = circle(TURN, 300, 1.3, (1, 64))
    scan = exact_scan(views, SHAPE)
    noisy = replace(scan, projections=scan.projections + np.random.default_rng(0).normal(0, 0.005, views.shape))
    noise = [
        np.std(
            np.subtract(*(ctsdk.reconstruct(one, "fdk", options={"fdk.filter": name}).data for one in (noisy, scan)))
        )
        for name in ("ramp", "shepp-logan", "cosine", "hann")
    ]
    assert (np.diff(noise) < 0).all() and noise[-1] < noise[0] / 2
