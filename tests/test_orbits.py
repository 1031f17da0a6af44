"""Orbits: that a rig can follow them, and that they pass beside the line through two pieces of metal."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctsdk
from commands import run
from ctsdk.planning.corridor import corridor_of
from ctsdk.testing import Ellipsoids

GRID = ctsdk.Grid((20, 28, 28), 3)
RIG = ctsdk.Scanner(
    source_to_isocenter=500, source_to_detector=800, detector_shape=(44, 44), elevation=(-25, 25), photons=1e5,
    spectrum=((35, 2), (50, 4), (70, 3), (100, 1)),
)  # fmt: skip
TASK = {"scanner": RIG, "path": "orbit", "roi": [(0, 0, 0, 7)], "defect_size": 8, "candidates": 200}


def ball(x, *radii):
    return Ellipsoids(1, parts=[(1, (x, 0, 0), radii, (0, 0, 0))]).volume(GRID)


@pytest.fixture(scope="module")
def patient():
    hu = -1000 + 1040 * ball(0, 40, 36, 28) + 25000 * (ball(-20, 6, 6, 5) + ball(20, 6, 6, 5))
    return ctsdk.import_part(ctsdk.Volume(hu, GRID, "HU"), metal="steel")


def angles(plan):
    x, y, z = (plan.views.source - plan.scanner.isocenter).T
    return np.degrees([np.unwrap(np.arctan2(y, x)), np.arctan2(z, np.hypot(x, y))])


@pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")
@pytest.mark.parametrize(("goal", "rate"), [("inspect", 0.5), ("image", 1)])
def test_an_orbit_turns_evenly_and_tilts_past_the_metal(patient, goal, rate):
    task = TASK | {"goal": goal, "scanner": RIG.changed(tilt_rate=rate), "options": {"auto.effort": 0.2}}
    orbit, level = (ctsdk.select(patient, 40, **task, elevation=each) for each in ((-25, 25), (0, 0)))
    turns, tilts = angles(orbit)
    assert np.diff(turns) == pytest.approx(9, abs=0.01) and np.abs(tilts).max() < 25.01
    assert np.abs(tilts - np.roll(tilts, 1)).max() < 9 * rate + 0.01
    assert np.abs(tilts[np.abs(np.sin(np.radians(turns))) < 0.1]).min() > 12  # where both balls would line up
    assert orbit.smallest_visible < (level.smallest_visible or np.inf)


def test_the_command_gives_the_arc_that_the_limits_leave(patient, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ctsdk.save(patient, "patient.zarr")
    (tmp_path / "rig.toml").write_text("detector_shape = [44, 44]\nelevation = [-25, 25]\n")
    command = "select --object patient.zarr -k 21 --path orbit --scanner rig.toml --defect-size 8 --roi 0,0,0,7"
    run(f"{command} --azimuth -100,100 -o plan.zarr")
    assert angles(ctsdk.load("plan.zarr"))[0] == pytest.approx(np.arange(-100, 101, 10), abs=0.01)
    assert "allow no orbit" in run(f"{command} --azimuth 0,20", ok=False).stderr
    assert "make no orbit" in run(f"{command} --selector uniform", ok=False).stderr


@pytest.mark.filterwarnings("ignore:The rig's limits leave an arc")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 360), st.floats(-25, 25), st.floats(2, 35), st.floats(0.2, 3), st.integers(0, 99))
def test_any_wish_becomes_an_orbit_outside_a_blocked_cone(azimuth, elevation, angle, rate, seed):
    turn, tilt = np.radians([azimuth, elevation])
    axis = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    corridor = corridor_of(RIG.changed(tilt_rate=rate), np.eye(3), lambda d: d @ axis < np.cos(np.radians(angle)))
    wish = np.random.default_rng(seed).normal(0, 40, len(corridor.azimuths))
    turns, tilts = corridor.angles(corridor.kept(wish), 300)
    assert (np.abs(np.diff(tilts)) <= rate * np.diff(turns) + 1e-6).all() and np.abs(tilts).max() < 25.01
    assert np.degrees(np.arccos(corridor.directions(turns, tilts) @ axis)).min() > angle - 0.1
