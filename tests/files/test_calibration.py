"""A scan calibrates itself where its data ask for it, and is left alone where they do not."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import ctsdk
import turntable
from commands import run
from turntable import ALUMINIUM, BLOCK, CLEAN, LEVEL, RIG, SHAPE, WHOLE_TURN, axis_error, flags, readings, views

TURN = np.arange(48) * 7.5
CHANGES = {"axis_corrected", "roll_corrected", "step_reversed", "rotated", "flux_corrected", "rings_corrected"}
pytestmark = pytest.mark.filterwarnings("error::ctsdk.CtsdkWarning", "ignore:The volume contradicts")


@cache
def block():
    return readings(BLOCK, views(TURN))


def imported(images, degrees=TURN, **changes):
    return ctsdk.import_scan(images, "circle", **flags(degrees) | changes)


def integrals(images):
    return -np.log(images / LEVEL)


@pytest.mark.parametrize(("seed", "degrees"), [(1001, WHOLE_TURN), (1002, WHOLE_TURN), (1003, np.arange(90) * 2.4)])
def test_all_faults_at_once_leave_the_pores_and_the_axis(seed, degrees):
    mix = turntable.mix(seed, degrees, share=1)
    scan = ctsdk.import_scan(mix.readings, "circle", **mix.flags)
    assert scan.metadata["step_reversed"] and axis_error(scan.views, mix.views) < 0.3
    clean = turntable.contrasts(mix.clean_scan(), mix.pores)
    assert clean.min() > 0.7 and (turntable.contrasts(scan, mix.pores) > 0.85 * clean).all()


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_scan_stays_as_it_is(name):
    body, degrees = CLEAN[name]
    degrees = TURN if degrees is WHOLE_TURN else degrees
    images = readings(body, views(degrees))
    scan = imported(images, degrees)
    assert not CHANGES & scan.metadata.keys()
    np.testing.assert_allclose(scan.views.vectors, views(degrees).reshape(-1, 12), atol=1e-9)
    np.testing.assert_allclose(scan.projections, integrals(images), atol=1e-5)
    assert name != "a limited angle" or {"axis", "sense of rotation"} <= set(scan.metadata["undecided"])


@pytest.mark.parametrize("name", ["a wire on the axis", "a pore on the axis", "shrinkage on the axis"])
def test_rings_go_and_what_is_on_the_axis_stays(name):
    body = CLEAN[name][0]
    whole, without = (
        RIG.primary(solids, [ALUMINIUM], views(TURN[:1]), SHAPE) if solids else np.ones(1)
        for solids in (body, body[:-1])
    )
    images = replace(RIG, gains=0.005, blur=0).readings(whole.repeat(len(TURN), axis=0), np.random.default_rng(0))
    scan, feature = imported(images), np.log(without / whole)[0]
    before, after = (values.mean(axis=0) + np.log(whole[0]) for values in (integrals(images), scan.projections))
    assert after.std() < 0.6 * before.std() and abs(np.vdot(after - before, feature)) < 0.15 * np.vdot(feature, feature)


@settings(max_examples=6)
@given(st.floats(-0.3, 0.3), st.floats(0.005, 0.03), st.integers(0, 1000))
def test_any_course_of_the_flux_is_taken_out(drift, flicker, seed):
    flux = np.linspace(1, 1 + drift, len(TURN)) * np.random.default_rng(seed).normal(1, flicker, len(TURN))
    scan = imported(block() * flux[:, None, None])
    np.testing.assert_allclose(scan.projections, integrals(block()), atol=0.002)


def test_the_store_keeps_the_correction_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gains = np.random.default_rng(1).normal(1, 0.01, SHAPE)
    np.save("images.npy", images := block() * gains * np.linspace(1, 0.9, len(TURN))[:, None, None])
    rig = f"--source-to-isocenter 140 --source-to-detector 280 --pixel-size 1 --angle-step -7.5 --flat {LEVEL}"
    for _ in range(2):
        printed = run(f"import images.npy --geometry circle {rig} -o scan.zarr --force").stdout
    assert all(words in printed for words in ("step reversed", "flux corrected", "rings corrected"))
    scan = ctsdk.load("scan.zarr")
    np.testing.assert_allclose(scan.projections, imported(images).projections, atol=1e-5)
    ctsdk.save(scan[::2], "half.zarr")
    np.testing.assert_allclose(ctsdk.load("half.zarr").projections, scan.projections[::2], atol=1e-5)
    np.testing.assert_allclose(ctsdk.load("half.zarr").uncorrected().projections, integrals(images)[::2], atol=1e-5)
    assert not CHANGES & run("import scan.zarr --as-given -o undone.zarr --json").json.keys()
    np.testing.assert_allclose(ctsdk.load("undone.zarr").projections, integrals(images), atol=1e-5)


@pytest.mark.parametrize("quarters", [1, 3])
def test_a_turned_detector_is_put_right_and_an_array_on_its_side_refused(tmp_path, quarters):
    turned, rotate = np.rot90(block(), quarters, axes=(1, 2)), 360 - 90 * quarters
    tifffile.imwrite(tmp_path / "images.tif", turned)
    for scan in imported(tmp_path / "images.tif"), imported(turned, rotate=rotate):
        np.testing.assert_allclose(scan.projections, integrals(block()), atol=1e-5)
        np.testing.assert_allclose(scan.views.vectors, views(TURN).reshape(-1, 12), atol=1e-9)
    with pytest.raises(ctsdk.CtsdkError, match=f"on their side.*`rotate={rotate}`"):
        imported(turned)
    assert imported(turned, as_given=True).views.detector_shape == SHAPE[::-1]


def test_swapped_rows_and_columns_are_undone_with_their_flat_field():
    flat = LEVEL * np.random.default_rng(0).uniform(0.8, 1, SHAPE)
    scan = imported((block() * flat / LEVEL).swapaxes(1, 2), flat=flat.T, rotate=90, flip="v")
    np.testing.assert_allclose(scan.projections, integrals(block()), atol=1e-5)


def test_flags_state_the_detector_of_a_half_fan_scan():
    true = views(TURN, slide=27, roll=1.5)
    images = readings(BLOCK, true)
    stated = imported(images, detector_offset="27,0", detector_roll=1.5)
    np.testing.assert_allclose(stated.views.vectors, true.reshape(-1, 12), atol=1e-9)
    found = imported(images)
    assert axis_error(found.views, true) < 0.3 and np.allclose(found.views.source, true[:, 0])
    with pytest.warns(ctsdk.CtsdkWarning, match="agree best at 12"):
        assert imported(images, center_of_rotation=16).metadata["center_of_rotation"] == 16


def test_without_a_flat_vignetting_and_a_round_field_are_found():
    y, x = np.indices(SHAPE) - np.array([42, 41])[:, None, None]
    radius = np.hypot(y, x)
    beam = (1 + 0.002 * x) / (1 + (radius / 75) ** 2) ** 1.5 * np.interp(radius, (42, 44), (1, 0.02))
    with pytest.warns(ctsdk.CtsdkWarning, match="Without `flat`"):
        scan = imported(block() * beam, flat=None)
    errors = (scan.projections - integrals(block())).mean(axis=0)
    assert np.isnan(errors[radius > 42]).all() and np.abs(errors[radius < 38]).max() < 0.02


@pytest.mark.parametrize(("extension", "mode"), [("jpg", "L"), ("JPEG", "RGB"), ("png", "RGB")])
def test_jpeg_and_grey_rgb_are_read(tmp_path, extension, mode):
    images = np.uint8(np.round(block()[:4] * 230 / LEVEL))
    for index, image in enumerate(images):
        Image.fromarray(image).convert(mode).save(tmp_path / f"{index}.{extension}", quality=98)
    scan = imported(tmp_path, TURN[:4], flat=230)
    assert np.abs(230 * np.exp(-scan.projections) - images).max() < 4
    Image.new("RGB", SHAPE[::-1], (200, 90, 40)).save(tmp_path / f"2.{extension}")
    with pytest.raises(ctsdk.CtsdkError, match="colour"):
        imported(tmp_path, TURN[:4], flat=230)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rotate": 45}, "`rotate` is 90"),
        ({"flip": "x"}, "`flip` is h"),
        ({"detector_offset": "3"}, "`detector_offset` takes the numbers U,V"),
        ({"detector_roll": float("nan")}, "`detector_roll`"),
        ({"feed": 3}, "helix"),
    ],
)
def test_a_bad_flag_is_named(changes, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        imported(block(), **changes)


def disc_values(volume, height=0):
    """In and around a cylinder of 16 mm at x = 3."""
    x, y, z = volume.grid.coordinates()
    radius = np.hypot(x - 3, y) + 1e3 * (np.abs(z - height) > 1)
    return volume.data[radius < 6].mean(), np.abs(volume.data[(radius > 10) & (radius < 12)]).mean()


@pytest.mark.parametrize(("method", "degrees"), [("fdk", 180), ("fdk", 360), ("art", 180)])
def test_parallel_beams_are_centred_and_reconstructed(method, degrees):
    angles = np.arange(0, degrees, 3.0)
    across = (np.arange(60) - 31.2) / 2 - 3 * np.cos(np.radians(angles))[:, None, None]
    values = 0.04 * 2 * np.sqrt((64 - across**2).clip(0)).repeat(12, axis=1)
    scan = ctsdk.import_scan(values, "parallel", line_integrals=True, angle_step=3, pixel_size=0.5)
    assert scan.metadata["center_of_rotation"] == pytest.approx(31.2, abs=0.15)
    inside, outside = disc_values(ctsdk.reconstruct(scan, method))
    assert inside == pytest.approx(0.04, rel=0.02) and outside < 0.002


def test_a_helix_is_reconstructed_along_its_travel():
    angles, shape = np.arange(0, 1080, 12.0), (12, 56)
    true = views(angles)
    true[:, :2, 2] += 4 * (angles[:, None] - angles.mean()) / 360
    images = readings([turntable.cylinder((3, 0, -4), (3, 0, 2), 16)], true, shape=shape)
    scan = ctsdk.import_scan(images, "helix", feed=4, **flags(angles))
    np.testing.assert_allclose(scan.views.vectors, true.reshape(-1, 12), atol=1e-9)
    volume = ctsdk.reconstruct(scan)
    assert volume.grid.extent[0] < 30 and volume.grid.extent[2] > 17
    assert disc_values(volume, -2)[0] > 0.05 and disc_values(volume, 4.5)[0] < 0.005


def test_a_volume_that_contradicts_its_scan_is_warned_of():
    scan = imported(block())
    warnings.simplefilter("error", ctsdk.CtsdkWarning)
    assert ctsdk.reconstruct(scan, "fdk", shape=(1, 20, 20), voxel_size=0.5).metadata["misfit"] < 0.1
    volume = ctsdk.reconstruct(scan, voxel_size=1)
    projected = ctsdk.projector(volume.grid, scan.views).forward(volume.data)
    assert volume.metadata["misfit"] == pytest.approx(ctsdk.testing.error(projected, scan.projections), rel=0.2)
    with pytest.warns(ctsdk.CtsdkWarning, match="contradicts its scan.*axis"):
        wrong = ctsdk.reconstruct(imported(block(), detector_offset=(3, 0), as_given=True), voxel_size=1)
    assert wrong.metadata["misfit"] > 2 * volume.metadata["misfit"]


@pytest.mark.parametrize(("pins", "before", "after"), [(False, 0.08, 0.03), (True, 0.6, 0.2)])
def test_hardening_is_found_from_the_scan_alone(pins, before, after):
    images, *places = turntable.hardened(1000 + pins, pins)
    scan = imported(images, WHOLE_TURN)
    plain, corrected = (ctsdk.reconstruct(scan, "fdk", hardening=way) for way in (None, "auto"))
    assert abs(turntable.ratio(plain, *places) - 1) > before and abs(turntable.ratio(corrected, *places) - 1) < after
    assert ("metal" in corrected.metadata["hardening_corrected_for"]) == pins


@pytest.mark.parametrize(
    ("changes", "cause"), [({"hardening": "Al"}, "only be auto"), ({"material": "Al"}, "alone"), ({}, "shows none")]
)
def test_hardening_that_cannot_be_found_is_refused(changes, cause):
    air = imported(RIG.readings(np.ones((len(TURN), 20, 24), np.float32), np.random.default_rng(0)))
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.reconstruct(air, "fdk", **{"hardening": "auto"} | changes)


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ([turntable.box((-60, -1, -60), (60, 1, 60))], 48),
        ([turntable.cylinder((4, 0, -90), (4, 0, 90), 60)], 28),
        ([turntable.ball((9, 2, 14), 2), turntable.ball((-4, 9, -15), 2)], 24),
    ],
    ids=["a plate that fills the detector", "the middle of a rod", "beads over half a turn"],
)
def test_scans_that_tell_little_are_not_guessed_at(body, count):
    assert not CHANGES & imported(readings(body, views(TURN[:count])), TURN[:count]).metadata.keys()


def test_fdk_of_a_large_truncated_scan_keeps_its_thin_walls(monkeypatch):
    tube = turntable.cylinder((2, 0, -60), (2, 0, 60), 20)
    body = [tube, -tube.grown(np.array([-1, -1, 1])), turntable.cylinder((-22, 0, -60), (-22, 0, 60), 4)]
    scan = imported(readings(body, views(TURN[::2]), shape=(16, 80)), TURN[::2])
    whole = ctsdk.reconstruct(scan, "fdk", shape=(2, 56, 56), voxel_size=0.5)
    monkeypatch.setattr("ctsdk.reconstruction.grids.SMALL", 30_000)
    in_part = ctsdk.reconstruct(scan, "fdk", shape=(2, 56, 56), voxel_size=0.5)
    assert ctsdk.testing.error(in_part.data, whole.data) < 0.1


def test_the_printed_cylinder_loses_its_rings_and_keeps_its_infill(real_data):
    with pytest.warns(ctsdk.CtsdkWarning, match="Without `flat`"):
        scan = ctsdk.import_scan(real_data / "scans/printed-cylinder", "circle", **turntable.CYLINDER)
    assert scan.metadata["rotated"] == 270 and "undecided" not in scan.metadata
    (rings, infill), (raw_rings, raw_infill) = map(turntable.rings_and_infill, (scan, scan.uncorrected()))
    assert rings < raw_rings / 3 and infill > 0.97 * raw_infill
