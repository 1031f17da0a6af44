"""Radiographs as users have them. The outliner was not trained on the example's patient."""

from pathlib import Path

import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

import ctsdk
from chest import phantoms
from ctsdk.chest import frame
from ctsdk.chest.framing import read_radiograph


def printed(image, zoom=3.0, gamma=1.8):
    """Larger, and with a tone curve."""
    large = ndimage.zoom(image / 255, zoom, order=1, grid_mode=True, mode="nearest")
    return np.round(255 * large**gamma).astype(np.uint8)


def test_simulated_radiographs_pass_through_unchanged(pa, lateral):
    tagged, bare = frame(*ctsdk.chest.example_radiographs()), frame(255 - pa, 255 - lateral)
    for framed in (tagged, bare):
        assert np.allclose(framed.pa, pa / 255, atol=1e-6)
        assert np.allclose(framed.lateral, lateral / 255, atol=1e-6)
        assert framed.centre == (0, 0, 0)
    assert (tagged.size_known, bare.size_known, tagged.changes) == (True, False, [])


def test_the_repositorys_examples_are_the_bundled_ones():
    for path in ctsdk.chest.example_radiographs():
        assert (Path(__file__).parents[2] / "examples" / path.name).read_bytes() == path.read_bytes()


def turned_by_exif(path, image):
    tags = Image.Exif()
    tags[274] = 6
    Image.fromarray(np.rot90(image)).save(path, exif=tags)


def twelve_bits(image):
    return np.round(image * (4095 / 255)).astype(np.uint16)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", lambda path, image: Image.fromarray(image).convert("RGBA").save(path, dpi=(72, 72))),
        ("a.png", lambda path, image: Image.fromarray(image).quantize(256, Image.Quantize.MEDIANCUT).save(path)),
        ("a.png", lambda path, image: Image.fromarray(image.astype(np.uint16) * 257).save(path)),
        ("a.jpg", turned_by_exif),
        ("a.tif", lambda path, image: Image.fromarray(twelve_bits(image)).save(path, compression="tiff_lzw")),
        ("a.tif", lambda path, image: tifffile.imwrite(path, np.dstack([twelve_bits(image)] * 3))),
        ("a.tif", lambda path, image: tifffile.imwrite(path, image.astype(np.float32))),
        ("a", lambda path, image: phantoms.dicom(path, 4095 - twelve_bits(image), "MONOCHROME1", 12)),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, pa, name, write):
    image = printed(pa)[:, 20:-20]
    write(tmp_path / name, image)
    read = read_radiograph(tmp_path / name, "pa")
    assert np.abs(read.pixels - image / 255).mean() < 0.005
    assert read.pixel_size is None


@settings(max_examples=4)
@given(zoom=st.floats(1.5, 6), gamma=st.floats(0.6, 2.2), invert=st.booleans(), border=st.sampled_from([0, 255]))
def test_tone_polarity_size_and_borders_do_not_change_the_prepared_chest(pa, zoom, gamma, invert, border):
    image = printed(pa, zoom, gamma)
    size = 320 / len(image)
    image = np.pad(255 - image if invert else image, ((20, 20), (90, 90)), constant_values=border)
    framed = frame(image, pixel_size=size)
    assert framed.centre == (0, 0, 0)
    assert np.corrcoef(framed.pa[16:-16].ravel(), pa[16:-16].ravel())[0, 1] > 0.96
    assert np.abs(framed.pa - pa / 255)[30:100, 20:108].mean() < 0.08


def test_an_unknown_pixel_size_is_assumed_within_a_tenth(pa):
    framed = frame(printed(pa))
    assert not framed.size_known
    assert framed.pixel_size == pytest.approx(2.5 / 3, rel=0.1)


@pytest.mark.parametrize(("zoom", "gamma"), [(2.2, 1), (3.8, 1.6)])
def test_a_lateral_of_another_scale_height_and_direction_is_matched(pa, lateral, zoom, gamma):
    side = np.pad(printed(lateral, zoom, gamma), ((70, 0), (0, 0)))[:, ::-1]
    framed = frame(printed(pa, 3, gamma), side, 2.5 / 3)
    assert np.corrcoef(framed.originals[1][12:-12].ravel(), lateral[12:-12].ravel() ** float(gamma))[0, 1] > 0.985
    assert any("mirrored" in change for change in framed.changes)


def test_the_cube_follows_a_chest_that_it_would_cut(pa):
    framed = frame(np.pad(printed(pa), ((0, 240), (240, 0))), pixel_size=2.5 / 3)
    x, _, z = framed.centre
    assert 50 < x < 100
    assert 50 < z < 100


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"ImagerPixelSpacing": [1, 1], "EstimatedRadiographicMagnificationFactor": 1.25}, 0.8),
        ({"ImagerPixelSpacing": [1, 1], "DistanceSourceToDetector": 1800, "DistanceSourceToPatient": 1620}, 0.9),
        ({"ImagerPixelSpacing": [1, 1], "DistanceSourceToDetector": 1000}, 0.86),
        ({"PixelSpacing": [0.9, 0.9]}, 0.83),
        ({"ImagerPixelSpacing": [1, 1], "PixelSpacing": [0.85, 0.85]}, 0.85),
        ({"PixelSpacing": [0, 0]}, None),
    ],
)
def test_dicom_spacing_is_corrected_for_magnification(tmp_path, pa, tags, expected):
    path = phantoms.dicom(tmp_path / "pa.dcm", pa, bits=8, **tags)
    assert read_radiograph(path, "pa").pixel_size == pytest.approx(expected)


def test_a_pa_is_mirrored_only_when_header_and_image_agree(tmp_path, pa):
    for pixels in (pa, pa[:, ::-1].copy()):
        path = phantoms.dicom(tmp_path / "pa.dcm", pixels, bits=8, PatientOrientation=["R", "F"])
        assert np.allclose(frame(path).pa, pa / 255, atol=1e-6)
    with pytest.warns(ctsdk.CtsdkWarning, match="flipped"):
        assert np.allclose(frame(pa[:, ::-1]).pa, pa[:, ::-1] / 255, atol=1e-6)


def test_what_the_user_states_overrules_the_image(pa, lateral):
    front, side = printed(pa), printed(lateral)
    flipped = frame(front[:, ::-1], side, 2.5 / 3, patient_left="Left", lateral_faces="right")
    assert flipped.changes[:2] == ["the PA was mirrored", "the lateral faced right and was mirrored"]
    assert np.abs(flipped.pa - frame(front, pixel_size=2.5 / 3).pa).mean() < 0.002
    assert not frame(front[:, ::-1], patient_left="right").doubts  # a heart that truly lies on the right
    dark = frame(255 - front, side, 2.5 / 3, polarity="bone-dark", lateral_polarity="bone-bright")
    assert [change for change in dark.changes if "inverted" in change] == ["the PA was inverted"]
    assert frame(front, side, 2.5 / 3, lateral_pixel_size=0.9).views[1].size == pytest.approx(0.9)
    for bad in ({"polarity": "white"}, {"lateral_pixel_size": -1}, {"lateral_pixel_size": 0.9}):
        with pytest.raises(ctsdk.CtsdkError, match=f"`{next(iter(bad))}`"):
            frame(front, side, **bad)


@pytest.mark.parametrize("size", [0.5, 1.3])
def test_a_lateral_that_cannot_be_the_pas_is_left_out(pa, lateral, size):
    with pytest.warns(ctsdk.CtsdkWarning, match="lateral was left out"):
        framed = frame(printed(pa), printed(lateral), 2.5 / 3, lateral_pixel_size=size)
    assert framed.lateral is None
    assert np.array_equal(framed.pa, frame(printed(pa), pixel_size=2.5 / 3).pa)


def test_coloured_arrows_are_painted_over(pa):
    image = Image.fromarray(printed(pa)).convert("RGB")
    for number, colour in enumerate(("red", "yellow", "blue", "lime")):
        ImageDraw.Draw(image).line([(60 + 70 * number, 110), (100 + 70 * number, 200)], colour, 14)
    marked, clean = (frame(given, pixel_size=2.5 / 3).pa for given in (np.asarray(image), printed(pa)))
    assert np.quantile(np.abs(marked - clean), 0.99) < 0.08


@pytest.mark.parametrize("side", [slice(0, 58), slice(70, 128)])
def test_a_chest_with_one_white_side_is_framed_as_a_whole(pa, side):
    sick = pa.copy()
    sick[15:110, side] = np.maximum(sick[15:110, side], 0.25 * sick[15:110, side] + 150 * (sick[15:110, side] > 60))
    framed = frame(printed(ndimage.gaussian_filter(sick, (0, 0.5))))
    assert framed.pixel_size == pytest.approx(frame(printed(pa)).pixel_size, rel=0.08)


def test_a_lateral_that_is_cut_short_is_continued(pa, lateral):
    side = printed(lateral)
    side[300:] = 0
    framed = frame(printed(pa), side, 2.5 / 3)
    ratios = framed.lateral[20:115].sum(axis=1) / framed.pa[20:115].sum(axis=1)
    assert ratios == pytest.approx(ratios.mean(), rel=0.1)


def test_oblong_pixels_are_made_square(tmp_path, pa):
    tags = {"PixelSpacing": [1.25, 2.5], "PixelSpacingCalibrationType": "GEOMETRY"}
    read = read_radiograph(phantoms.dicom(tmp_path / "pa.dcm", pa.repeat(2, axis=0), bits=8, **tags), "pa")
    assert read.pixel_size == 2.5
    assert np.allclose(read.pixels, pa / 255, atol=1e-3)


def test_an_implausible_size_is_unknown_from_a_header_and_an_error_from_the_user(tmp_path, pa):
    with pytest.warns(ctsdk.CtsdkWarning, match="implausible"):
        assert not frame(phantoms.dicom(tmp_path / "pa.dcm", printed(pa), bits=8, PixelSpacing=[0.4, 0.4])).size_known
    for size in (0.25, -1, float("nan")):
        with pytest.raises(ctsdk.CtsdkError, match="`pixel_size"):
            frame(pa, pixel_size=size)


def test_what_is_no_frontal_chest_radiograph_is_refused(pa, lateral, cube):
    noise = np.random.default_rng(0).random((200, 200))
    pictures = [skimage.data.camera(), skimage.data.astronaut(), skimage.data.coins(), noise, 0 * noise]
    pictures += [ndimage.gaussian_filter(cube[64], 1), np.indices((99, 99)).sum(axis=0), pa[::-1], pa.T, pa[:20]]
    pictures += [ndimage.gaussian_filter(cube[::-1, 64], 1), skimage.data.shepp_logan_phantom(), skimage.data.moon()]
    for picture in pictures:
        with pytest.raises(ctsdk.CtsdkError, match="radiograph"):
            frame(picture)
    with pytest.raises(ctsdk.CtsdkError, match="Give it as `lateral"):
        frame(lateral)
    with pytest.raises(ctsdk.CtsdkError, match="Give it as `pa"):
        frame(pa, pa)


@pytest.mark.filterwarnings("ignore:.*implausible")
def test_real_radiographs_are_framed_alike_in_every_form(tmp_path, real_data):
    folder = real_data / "radiographs"
    for name in ("nih_00000001_000.png", "rsna_pa_monochrome2.dcm"):
        plain = frame(folder / name)
        assert not plain.size_known
        negative = 255 - np.round(255 * read_radiograph(folder / name, "pa").pixels).astype(np.uint8)
        Image.fromarray(negative).save(tmp_path / "negative.jpg")
        assert np.abs(frame(tmp_path / "negative.jpg").pa - plain.pa).mean() < 0.005
    front, side = (folder / f"pneumocystis-pneumonia-2-{view}.png" for view in ("PA", "L"))
    assert "the lateral faced right and was mirrored" in frame(front, side).changes
    with pytest.raises(ctsdk.CtsdkError, match="looks like a lateral"):
        frame(side)
