"""Images in: their order, corrections, binning, the axis, and what is refused."""

import struct
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import ctsdk
from ctsdk.io.formats.images import in_order
from truth import Blob, Ellipsoids, circle, error, free_poses

OBJECT = Ellipsoids(20)
VIEWS = free_poses(12, 1, 200, 2.0, (31, 38), tilt=0.1)
TRUTH = 0.03 * OBJECT.projections(VIEWS)
RANDOM = np.random.default_rng(0)
DARK = RANDOM.uniform(90, 110, TRUTH.shape[1:]).round()
FLAT = DARK + RANDOM.uniform(40_000, 50_000, TRUTH.shape[1:]).round()
COUNTS = (DARK + (FLAT - DARK) * np.exp(-TRUTH)).round().astype(np.uint16)
DISTANCES = {"source_to_isocenter": 150, "source_to_detector": 200, "pixel_size": 1.1}


def write_folder(folder, images=COUNTS, extension="tif", **options):
    folder.mkdir()
    for index, image in enumerate(images):
        path = folder / f"View {index + 1}.{extension}"
        Image.fromarray(image).save(path) if extension == "png" else tifffile.imwrite(path, image, **options)
    return folder


def write_pages(path):
    with tifffile.TiffWriter(path) as file:
        for image in COUNTS:
            file.write(image)


WRITERS = {
    "tif": write_folder,
    "png": lambda path: write_folder(path, extension="png"),
    "lzw": lambda path: write_folder(path, extension="TIFF", compression="lzw"),
    "pages.tif": write_pages,
    "big-endian.tif": lambda path: tifffile.imwrite(path, COUNTS, byteorder=">", bigtiff=True),
    "imagej.tif": lambda path: tifffile.imwrite(path, COUNTS, imagej=True, truncate=True),
    "zlib.tif": lambda path: tifffile.imwrite(path, COUNTS, compression="zlib", metadata=None),
    "plain.npy": lambda path: np.save(path, COUNTS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(COUNTS)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_counts_in_each_container_become_line_integrals(tmp_path, name):
    WRITERS[name](path := tmp_path / f"pièce {name}")
    scan = ctsdk.import_scan(path, VIEWS, flat=FLAT, dark=DARK, output=tmp_path / "scan.zarr")
    np.testing.assert_allclose(scan.projections, TRUTH, atol=1e-4)
    assert np.array_equal(scan.views.vectors, VIEWS.vectors)
    assert scan.metadata == {"dead_pixels": 0, "dead_readings": 0}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.1, 0.6, 0.9])
def test_a_file_that_was_cut_is_named(tmp_path, name, kept):
    WRITERS[name](path := tmp_path / name)
    file = next(path.glob("View 7.*")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(ctsdk.CtsdkError, match=f"{file.name} is damaged"):
        ctsdk.import_scan(path, "circle", angle_step=30, flat=FLAT, output=tmp_path / "scan.zarr", **DISTANCES)
    assert list(tmp_path.iterdir()) == [path]


def test_absurd_declared_sizes_are_refused_unread(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (12, 10**5, 10**5)}
        )
    tifffile.imwrite(tmp_path / "huge.tif", COUNTS[0], compression="zlib", metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(2**30)
    Image.fromarray(COUNTS[0]).save(png := tmp_path / "huge.png")
    png.write_bytes(png.read_bytes()[:16] + struct.pack(">II", 10**6, 10**6) + png.read_bytes()[24:])
    for path in tmp_path.iterdir():
        with pytest.raises(ctsdk.CtsdkError, match=r"huge\.\w+ (declares|is damaged)"):
            ctsdk.import_scan(path, VIEWS, flat=1)


@pytest.mark.parametrize(
    "names",
    [
        ["a1", "A2", "a10", "a011"],
        ["p_0", "p_0.25", "p_0.5", "p_1.0", "p_10.5"],
        ["scan1.2", "scan1.9", "scan1.10"],
        ["img-2", "img-10", "img-11"],
        ["at_-20", "at_-5", "at_0", "at_5"],
    ],
)
def test_names_are_ordered_as_people_count(tmp_path, names):
    files = [tmp_path / f"{name}.tif" for name in names]
    assert in_order(sorted(files, reverse=True)) == files


def test_the_command_imports_a_folder_that_also_holds_the_flat_and_dark(cli, tmp_path):
    folder = write_folder(tmp_path / "mes données")
    (folder / "._View 1.tif").write_bytes(b"macOS")
    tifffile.imwrite(folder / "flat.tif", np.uint16([FLAT - 7, FLAT + 7]))
    tifffile.imwrite(folder / "dark.tif", np.uint16(DARK))
    np.savetxt(tmp_path / "views.csv", VIEWS.vectors, delimiter=",")
    flags = "--geometry", "views.csv", "--flat", folder / "flat.tif", "--dark", folder / "dark.tif"
    assert cli("import", folder, *flags, "--json").json["dead_pixels"] == 0
    np.testing.assert_allclose(ctsdk.load(tmp_path / "mes données.scan.zarr").projections, TRUTH, atol=1e-4)
    with pytest.raises(ctsdk.CtsdkError, match=r"holds 14 images, but .*views\.csv has 12 poses.*dark\.tif"):
        ctsdk.import_scan(folder, tmp_path / "views.csv", flat=FLAT)


def test_a_circle_refuses_a_folder_with_a_lost_image(tmp_path):
    (write_folder(tmp_path / "images") / "View 5.tif").unlink()
    with pytest.raises(ctsdk.CtsdkError, match=r"jump from View 4\.tif to View 6\.tif"):
        ctsdk.import_scan(tmp_path / "images", "circle", angle_step=30, flat=FLAT, **DISTANCES)


def test_dead_pixels_get_no_weight_and_are_counted():
    counts, flat = RANDOM.poisson(COUNTS).astype(np.uint16), FLAT.copy()
    counts[:, 3, 4], flat[3, 4] = DARK[3, 4], DARK[3, 4]  # dead
    counts[:, 9, 20] = 65535  # hot
    counts[:, :, 30] = 20_000  # a stuck column
    counts[5, 15, 15] = 0  # one lost reading
    mask = np.zeros(FLAT.shape, bool)
    mask[20, 7] = True
    scan = ctsdk.import_scan(counts, VIEWS, flat=flat, dark=DARK, dead=mask)
    assert scan.metadata == {"dead_pixels": 34, "dead_readings": 34 * 12 + 1}
    values, weights = scan.read(5)
    assert np.isfinite(values).all() and np.count_nonzero(weights == 0) == 35
    assert np.abs(values - TRUTH[5])[weights > 0].max() < 0.05
    binned = ctsdk.import_scan(counts, VIEWS, flat=flat, dark=DARK, dead=mask, bin=2)
    assert np.isfinite(binned.projections).all()


def test_nans_and_infinities_among_line_integrals_do_not_blank_the_volume():
    views = circle(np.arange(0, 360, 10), pixel=2.4, shape=(24, 28))
    values = 0.03 * OBJECT.projections(views)
    values[3, 12, 14], values[8, 5, :3], values[20] = np.nan, np.inf, np.nan
    with pytest.warns(ctsdk.CtsdkWarning, match="view 20"):
        scan = ctsdk.import_scan(values, views, line_integrals=True)
    assert scan.metadata["dead_readings"] == 4 + 24 * 28
    volume = ctsdk.reconstruct(scan)
    assert error(volume.data, 0.03 * OBJECT.volume(volume.grid)) < 0.2


def test_without_a_flat_the_air_at_the_edges_stands_in():
    with pytest.warns(ctsdk.CtsdkWarning, match="30000"):
        scan = ctsdk.import_scan(np.uint16(np.round(30_000 * np.exp(-TRUTH))), VIEWS)
    np.testing.assert_allclose(scan.projections, TRUTH, atol=1e-3)


@given(st.integers(1, 5), st.integers(37, 44), st.integers(37, 44), st.booleans())
def test_binning_leaves_a_bead_in_place(factor, rows, columns, counts):
    views, place = free_poses(2, 3, 200, 1.0, (rows, columns)), (1.5, -1, 0.5)
    values = 1e-3 * Blob(2.5, place).projections(views)
    images, how = (np.exp(-values), {"flat": 1}) if counts else (values, {"line_integrals": True})
    scan = ctsdk.import_scan(images, views, bin=factor, **how)
    weights = np.asarray(scan.projections, float)[..., None]
    found = (weights * np.moveaxis(np.indices(weights.shape[1:3]), 0, -1)).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
    np.testing.assert_allclose(found, scan.views.project(place)[0][:, 0], atol=0.03 / factor)


def test_streamed_and_whole_imports_are_equal_at_any_thread_count(tmp_path, monkeypatch):
    whole = ctsdk.import_scan(COUNTS, VIEWS, flat=FLAT, bin=3)
    monkeypatch.setattr("ctsdk.io.stores.scans.BATCH_PIXELS", 5 * 10 * 12)
    for threads in 1, 7:
        monkeypatch.setattr("ctsdk.data.stack.THREADS", threads)
        streamed = ctsdk.import_scan(COUNTS, VIEWS, flat=FLAT, bin=3, output=tmp_path / f"{threads}.zarr")
        assert np.array_equal(streamed.projections, whole.projections)


def test_binning_pools_the_scanners_photons(scanner):
    binned = ctsdk.import_scan(TRUTH, VIEWS, line_integrals=True, bin=2, scanner=scanner).scanner
    assert (binned.photons, binned.detector_shape, binned.pixel_size) == (4 * scanner.photons, (15, 19), 4)


def test_a_circle_follows_its_documented_convention():
    views = ctsdk.import_scan(TRUTH[:2], "circle", angles=[0, 90], line_integrals=True, **DISTANCES).views
    expected = [[0, -150, 0, 0, 50, 0, 1.1, 0, 0, 0, 0, -1.1], [150, 0, 0, -50, 0, 0, 0, 1.1, 0, 0, 0, -1.1]]
    np.testing.assert_allclose(views.vectors, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("degrees", "fault"),
    [
        (np.arange(0, 360, 4), {"offset": 3.3}),
        (np.arange(0, -360, -5), {"shift": -7.1}),
        (np.arange(0, 200, 2), {"offset": -2.2}),
        (np.arange(0, 180, 1.5), {"offset": 1.3}),
        (np.arange(0, 360, 3), {"shift": 27.0}),
    ],
)
def test_the_centre_of_rotation_is_found(degrees, fault):
    true, nominal = (circle(degrees, shape=(9, 81), turn=(0.3, 0.2, 0), **given) for given in (fault, {}))
    counts = RANDOM.poisson(5000 * np.exp(-0.03 * Ellipsoids(20, (3, 2, 0)).projections(true)))
    scan = ctsdk.import_scan(counts, nominal, flat=5000, center_of_rotation="auto", bin=2)
    column = true.project((0, 0, 0))[0][0, 0, 1]
    assert scan.metadata["center_of_rotation"] == pytest.approx(column, abs=0.15)
    np.testing.assert_allclose(scan.views.project((0, 0, 0))[0][:, 0, 1], (column - 0.5) / 2, atol=0.08)


def test_the_centre_is_found_from_faint_beads_above_and_below_the_sources():
    true, nominal = (circle(np.arange(0, 360, 6), pixel=0.7, shape=(40, 90), offset=offset) for offset in (-2.1, 0))
    values = sum(0.3 * Blob(0.8, place).projections(true) for place in [(10, 3, 7), (-5, 12, -6)])
    scan = ctsdk.import_scan(RANDOM.poisson(3000 * np.exp(-values)), nominal, flat=3000, center_of_rotation="auto")
    assert scan.metadata["center_of_rotation"] == pytest.approx(true.project((0, 0, 0))[0][0, 0, 1], abs=0.15)


def test_a_short_arc_has_no_centre_to_find():
    views = circle(np.arange(0, 90, 3), shape=(3, 60))
    with pytest.raises(ctsdk.CtsdkError, match="half a turn"):
        ctsdk.import_scan(OBJECT.projections(views), views, line_integrals=True, center_of_rotation="auto")


def test_a_plan_brings_its_scanner_pose_and_aim(tmp_path, plan, scan):
    pose = np.eye(4)
    pose[:3, 3] = 40, -300, 7
    ctsdk.save(replace(plan, part_pose=pose), tmp_path / "plan.zarr")
    imported = ctsdk.import_scan(scan.projections, tmp_path / "plan.zarr", line_integrals=True)
    assert imported.scanner.spectrum == plan.scanner.spectrum and imported.regions == plan.regions
    assert np.array_equal(imported.part_pose, pose)
    np.testing.assert_allclose(imported.grid.center, plan.scanner.isocenter - pose[:3, 3], atol=1e-9)


@pytest.mark.parametrize(
    ("images", "flags", "cause"),
    [
        (COUNTS[:11], {"flat": FLAT}, "11 images, but the geometry has 12 poses"),
        (COUNTS.transpose(0, 2, 1), {"flat": 5e4}, "38 x 31 pixels .* describes 31 x 38"),
        (COUNTS, {"flat": FLAT[1:]}, "`flat` has 30 x 38"),
        (COUNTS, {"flat": DARK, "dark": FLAT}, "swapped"),
        (COUNTS, {"flat": FLAT / 4}, "same exposure"),
        (COUNTS, {"flat": "flat.tif"}, "does not exist"),
        (COUNTS, {"line_integrals": True}, "counts, not logarithms"),
        (COUNTS, {"line_integrals": True, "flat": FLAT}, "corrected already"),
        (TRUTH, {}, "`line_integrals=True`"),
        (TRUTH, {"flat": FLAT}, "`line_integrals=True`"),
        (TRUTH * np.nan, {"line_integrals": True}, "100% .* not finite"),
        (COUNTS, {"flat": FLAT, "bin": 0}, "`bin"),
        (COUNTS, {"flat": FLAT, "bin": 39}, "`bin"),
        (COUNTS, {"flat": FLAT, "pixel_size": 1}, "its own pixels"),
        (COUNTS, {"flat": FLAT, "angle_step": 1}, "`angle_step` is for `geometry='circle'`"),
        (COUNTS, {"flat": FLAT, "center_of_rotation": "auto"}, "needs a circular scan"),
        (COUNTS, {"flat": FLAT, "material": "Al"}, "`scanner`"),
        (COUNTS, {"geometry": None}, "`geometry`"),
        (COUNTS, {"geometry": "circle", **DISTANCES}, "are 30 degrees apart"),
        (COUNTS, {"geometry": "circle", "angle_step": 30}, "`source_to_isocenter`"),
        (COUNTS, {"geometry": "circle", "angles": np.arange(12) * np.pi / 6, **DISTANCES}, "radians"),
    ],
)
def test_what_does_not_fit_together_names_the_cause(images, flags, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.import_scan(images, **{"geometry": VIEWS} | flags)
