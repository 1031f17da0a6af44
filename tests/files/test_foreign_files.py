"""Files that other programs wrote, with the tags and habits that change what their numbers mean."""

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
import zarr
from PIL import Image, ImageOps

import ctsdk
from ctsdk.chest.images import read_image
from ctsdk.io.formats.images import open_file

STACK = np.random.default_rng(0).integers(0, 256, (5, 36, 40)).astype("u2")


def test_a_nifti_without_transforms_lies_where_itk_puts_it(tmp_path):
    image = nibabel.Nifti1Image(STACK.T.astype("f4"), None)
    image.header.set_zooms((0.5, 1.5, 2))
    image.to_filename(path := tmp_path / "bare.nii")
    assert nibabel.load(path).header["qform_code"] == nibabel.load(path).header["sform_code"] == 0
    volume = ctsdk.load(path)
    assert np.array_equal(volume.data, STACK)
    assert volume.grid.matches(ctsdk.Grid.from_origin(STACK.shape, (2, 1.5, 0.5), (0, 0, 0)))


@pytest.mark.parametrize(
    ("stored", "calibration", "shown"),
    [
        (STACK + 31744, {"cf": 0, "c0": -32768, "c1": 1}, STACK - 1024.0),
        (STACK.astype("i2") - 1024, {"cf": 0, "c0": -32768, "c1": 1}, STACK - 1024.0),
        (STACK.astype("u1"), {"cf": 1, "c0": 1, "c1": -2, "c2": 0.5}, 1 - 2.0 * STACK + 0.5 * STACK**2.0),
    ],
)
def test_imagej_values_are_calibrated(tmp_path, stored, calibration, shown):
    def write(path, images):
        tifffile.imwrite(path, images, imagej=True, metadata={"vunit": "HU", **calibration})

    write(tmp_path / "stack.tif", stored)
    (tmp_path / "slices").mkdir()
    for index, image in enumerate(stored):
        write(tmp_path / f"slices/{index}.tif", image)
    for volume in ctsdk.load(tmp_path / "stack.tif"), ctsdk.load(tmp_path / "slices"):
        assert np.array_equal(volume.data, shown) and volume.unit == "HU"
    floor = min(shown[0].min(), 0)
    np.testing.assert_allclose(
        read_image(tmp_path / "slices/0.tif").pixels, (shown[0] - floor) / (shown[0].max() - floor), atol=1e-6
    )


def test_an_imagej_calibration_that_is_no_polynomial_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata={"cf": 7, "c0": 1, "c1": 2, "c2": 3, "c3": 4})
    with pytest.raises(ctsdk.CtsdkError, match="32-bit"):
        ctsdk.load(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("units", "sizes"),
    [
        ({"unit": "mm", "zunit": "\\u00B5m"}, (0.05, 0.25, 0.5)),
        ({"unit": "microns", "yunit": "cm"}, (0.05, 2.5, 0.0005)),
        ({"unit": "mm", "zunit": "pixel"}, None),
    ],
)
def test_each_imagej_axis_has_its_unit(tmp_path, units, sizes):
    metadata = {"axes": "ZYX", "spacing": 50, **units}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(2, 4), metadata=metadata)
    volume = ctsdk.load(tmp_path / "a.tif")
    assert volume.placed == bool(sizes) and volume.grid.voxel_size == pytest.approx(sizes or (1, 1, 1))


def as_pillow_shows(image, orientation):
    picture = Image.fromarray(image)
    picture.getexif()[274] = orientation
    return np.asarray(ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"truncate": True}])
def test_a_tiff_stack_is_turned_as_its_tag_says(tmp_path, orientation, options):
    tifffile.imwrite(
        path := tmp_path / "a.tif", STACK, imagej=True, resolution=(2, 4), metadata={"axes": "ZYX", "unit": "mm"},
        extratags=[(274, "H", 1, orientation, False)], **options,
    )  # fmt: skip
    shown, volume = np.array([as_pillow_shows(image, orientation) for image in STACK]), ctsdk.load(path)
    assert np.array_equal(volume.data, shown) and np.array_equal(open_file(path, sinogram=True), shown)
    assert volume.grid.voxel_size == ((1, 0.25, 0.5) if orientation < 5 else (1, 0.5, 0.25))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["u1", "u2", "rgb", "planes", "palette", "white is zero"])
def test_a_tiff_radiograph_is_turned_as_its_tag_says(tmp_path, orientation, kind):
    image = STACK[0]
    stored, options = {
        "u1": (image.astype("u1"), {}),
        "u2": (image, {}),
        "rgb": (np.dstack([image] * 3), {"photometric": "rgb"}),
        "planes": (np.stack([image] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
        "palette": (image.astype("u1"), {"colormap": np.tile(np.arange(256, dtype="u2") * 257, (3, 1))}),
        "white is zero": (255 - image.astype("u1"), {"photometric": "miniswhite"}),
    }[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored, extratags=[(274, "H", 1, orientation, False)], **options)
    np.testing.assert_allclose(
        read_image(tmp_path / "a.tif").pixels * 255, as_pillow_shows(image, orientation), atol=1e-3
    )


def series(folder, heights, lost=(), numbered=True, **fields):
    """Slices whose values are ten times their height, but for one padded pixel."""
    uid = pydicom.uid.generate_uid()
    for index, height in enumerate(heights):
        image = pydicom.Dataset()
        pixels = np.full((4, 6), 10 * height, "i2")
        pixels[0, 0] = -2000
        image.set_pixel_data(pixels, "MONOCHROME2", 16)
        image.add_new("PixelPaddingValue", "SS", -2000)
        image.update({
            "SOPClassUID": pydicom.uid.CTImageStorage, "Modality": "CT", "SeriesInstanceUID": uid,
            "InstanceNumber": index + 1 if numbered else None, "ImagePositionPatient": [0, 0, float(height)],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1], **fields,
        })  # fmt: skip
        if index not in lost:
            image.save_as(folder / f"{index}.dcm", enforce_file_format=True)
    return folder


@pytest.mark.parametrize(
    ("stated", "unit", "air"), [(None, "HU", -1024), ("HU", "HU", -1024), ("US", None, 0), ("Z_EFF", "Z_EFF", 0)]
)
def test_a_series_has_the_unit_of_its_rescale_type(tmp_path, stated, unit, air):
    volume = ctsdk.load(series(tmp_path, range(3), RescaleType=stated))
    assert volume.unit == unit and volume.data[2, 0, :2].tolist() == [air, 20]


TWO_SPACINGS = np.cumsum([0, *[2] * 5, *[5] * 8])


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("heights", [TWO_SPACINGS, -TWO_SPACINGS, np.cumsum([0, *[6] * 3, *[2] * 9, 4, *[6] * 3])])
def test_a_series_with_two_spacings_is_resampled_by_position(tmp_path, heights, numbered):
    with pytest.warns(ctsdk.CtsdkWarning, match="resampled to 2 mm"):
        volume = ctsdk.load(series(tmp_path, heights, numbered=numbered))
    z = volume.grid.coordinates()[2].ravel()
    np.testing.assert_allclose(z, np.arange(heights.min(), heights.max() + 1, 2), atol=1e-6)
    np.testing.assert_allclose(volume.data[:, 2, 2], 10 * z, atol=1e-3)


@pytest.mark.parametrize(
    ("heights", "lost", "numbered"),
    [
        *((TWO_SPACINGS, [index], True) for index in range(1, 13)),
        (range(20), [3, 5, 7, 9], True),
        (range(20), [3, 5], False),
        (range(20), [1], False),
        (range(4), [2], False),
        (TWO_SPACINGS, [9], False),
    ],
)
def test_a_lost_slice_is_not_taken_for_another_spacing(tmp_path, heights, lost, numbered):
    with pytest.raises(ctsdk.CtsdkError, match="lacks slices"):
        ctsdk.load(series(tmp_path, heights, lost, numbered))


@pytest.mark.parametrize("top", [0.002, 0.05, 3.5])
def test_the_window_of_an_exported_series_shows_its_values(tmp_path, top):
    ramp = np.linspace(0, top, 24, dtype="f4").reshape(1, 4, 6)
    image = pydicom.dcmread(next(ctsdk.save(ctsdk.Volume(ramp, ctsdk.Grid(ramp.shape)), tmp_path / "a.dcm").iterdir()))
    shown = pydicom.pixels.apply_windowing(pydicom.pixels.apply_modality_lut(image.pixel_array, image), image)
    np.testing.assert_allclose(shown / top, ramp[0] / top, atol=1e-3)


@pytest.mark.parametrize("extension", ["dcm", "nii", "tif", "npy", "vgi"])
def test_a_disk_that_takes_no_more_gives_a_short_message(tmp_path, extension):
    resource = pytest.importorskip("resource")
    volume = ctsdk.Volume(np.ones((2, 2048, 2048), "f4"), ctsdk.Grid((2, 2048, 2048)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(ctsdk.CtsdkError, match="could not be written") as caught:
            ctsdk.save(volume, tmp_path / f"a.{extension}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "\n" not in str(caught.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("unit", "mm"),
    [("angstrom", 1e-7), ("picometer", 1e-9), ("decimeter", 100), ("foot", 304.8), ("µm", 1e-3), ("second", None)],
)
def test_an_ome_zarr_in_any_length(tmp_path, unit, mm):
    group = zarr.create_group(path := tmp_path / "a.zarr")
    group.create_array("0", data=STACK)
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [3, 2, 1]}]}
    axes = [{"name": name, "type": "space", "unit": unit} for name in "zyx"]
    group.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    if mm:
        np.testing.assert_allclose(ctsdk.load(path).grid.voxel_size, (3 * mm, 2 * mm, mm))
    else:
        with pytest.raises(ctsdk.CtsdkError, match="'second', which is no length"):
            ctsdk.load(path)
