"""The cube, its radiographs, its measurements and its scores, against analytic truth."""

import nibabel
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import ctsdk
from chest import phantoms
from ctsdk.chest.baselines import fitted
from ctsdk.chest.framing import read_radiograph

LUNG_ML = 4 / 3 * np.pi * np.prod(phantoms.LUNG_AXES) / 1000
GRID = ctsdk.Grid((128,) * 3, 2.5)


@settings(max_examples=4)
@given(order=st.permutations(range(3)), signs=st.tuples(*[st.sampled_from([1, -1])] * 3), pad=st.integers(0, 9))
def test_any_stored_orientation_gives_an_upright_centred_cube_without_couch(tmp_path_factory, order, signs, pad):
    data = np.pad(phantoms.chest().data, ((0, pad), (pad, 0), (pad, 0)), constant_values=-3024)
    image = nibabel.Nifti1Image(data.T, np.diag([-5.0, -5, 5, 1])).as_reoriented(np.c_[order, signs])
    image.to_filename(path := tmp_path_factory.mktemp("ct") / "ct.nii")
    cube = ctsdk.chest.to_cube(ctsdk.load(path))
    assert GRID.point(ndimage.center_of_mass(cube > 700)) == pytest.approx(phantoms.BEAD, abs=2.5)
    assert cube[:, 112:].max() == cube.min() == -1024


def test_fine_voxels_are_averaged_rather_than_picked():
    volume = phantoms.chest((5, 1, 1), (12, 240, 330), couch=False)
    volume.data[...] += np.random.default_rng(0).normal(0, 100, volume.data.shape)
    middle = ctsdk.chest.to_cube(volume)[56:72, 40:88, 58:70]
    assert middle.mean() == pytest.approx(40, abs=5)
    assert middle.std() < 45


def test_lungs_that_the_cube_cuts_are_still_lungs(cube):
    whole = ctsdk.chest.lung_mask(cube)
    assert np.array_equal(ctsdk.chest.lung_mask(cube[:, :, 20:-20]), whole[:, :, 20:-20])


@pytest.mark.parametrize("heart", [110, 140])
def test_measurements_are_the_phantoms(heart):
    hu = phantoms.chest(2.5, (128, 128, 128), couch=False, heart=heart).data
    found = ctsdk.chest.measure(hu)
    left = (hu[..., 64:] == -850).sum() * 2.5**3 / 1000
    assert found["left_lung_ml"] == pytest.approx(left)
    assert left < found["right_lung_ml"] < LUNG_ML
    assert found["chest_width_mm"] == pytest.approx(250, abs=2.5)
    assert found["heart_width_mm"] == pytest.approx(heart, rel=0.08)


def test_a_pinhole_in_the_chest_wall_loses_no_lung(cube):
    pierced = cube.copy()
    pierced[70:72, 64, 110:] = -1000
    assert ctsdk.chest.measure(pierced) == pytest.approx(ctsdk.chest.measure(cube), rel=0.003)


def test_a_volume_without_lungs_has_no_measurements():
    assert np.isnan(list(ctsdk.chest.measure(np.zeros((32, 32, 32))).values())).all()


def test_scores_use_the_clipping_range_as_the_peak(cube):
    scores = ctsdk.chest.score(cube + 25.24, cube)
    assert [scores[key] for key in ("psnr", "mean_error", "lung_dice")] == pytest.approx([40, 25.24, 1], rel=1e-4)
    assert ctsdk.chest.score(ndimage.gaussian_filter(cube, 1), cube)["sharpness"] < 0.7
    assert ctsdk.chest.psnr(np.where(cube > 1000, 9000, cube), np.where(cube > 1000, 1500, cube)) == np.inf


@settings(max_examples=15)
@given(shape=st.tuples(*[st.integers(1, 6)] * 4), view=st.sampled_from(["pa", "lateral"]))
def test_batched_tensors_project_like_single_arrays(shape, view):
    hu = np.random.default_rng(0).uniform(-1024, 1500, shape)
    tensor = torch.tensor(hu, requires_grad=True)
    expected = [ctsdk.chest.radiograph(one, view) for one in hu]
    assert np.allclose(ctsdk.chest.radiograph(tensor, view).detach(), expected)
    ctsdk.chest.ray_sums(tensor, view).sum().backward()
    assert (tensor.grad == 1).all()


def test_radiographs_are_hung_as_radiologists_hang_them():
    volume = phantoms.chest(2.5, (128, 128, 128), couch=False)
    plain = ctsdk.Volume(np.minimum(volume.data, 40), volume.grid, "HU")
    x, y, z = np.array(phantoms.BEAD) / 2.5
    for view, column in (("pa", 63.5 + x), ("lateral", 63.5 + y)):
        bead = ctsdk.chest.ray_sums(volume.data, view) - ctsdk.chest.ray_sums(plain.data, view)
        assert ndimage.center_of_mass(bead) == pytest.approx((63.5 - z, column), abs=0.2)


@pytest.mark.parametrize("name", ["pa.png", "pa.tif"])
def test_transmission_obeys_beer_lambert_and_reads_back_as_ray_sums(tmp_path, name):
    volume = phantoms.chest()
    ctsdk.drr(volume, tmp_path / name, transmission=True)
    # Between the lungs the ray crosses 220 mm of tissue at 40 HU.
    passed = np.asarray(Image.open(tmp_path / name))[64, 64] / 65535
    assert -np.log(passed) == pytest.approx(0.0193 * 1.04 * 220, rel=0.02)
    read = read_radiograph(tmp_path / name, "pa")
    assert read.pixel_size == 2.5
    assert np.abs(read.pixels - ctsdk.drr(volume)[0]).max() < 0.004


def test_drr_keeps_its_pixel_size_until_the_image_is_resized(tmp_path):
    ctsdk.drr(phantoms.chest(), tmp_path / "pa.tif", tmp_path / "lateral.jpg")
    assert read_radiograph(tmp_path / "lateral.jpg", "lateral").pixel_size == 2.5
    with Image.open(tmp_path / "pa.tif") as image:
        image.resize((256, 256)).save(tmp_path / "large.tif", description=image.tag_v2[270])
    assert read_radiograph(tmp_path / "large.tif", "pa").pixel_size is None


def test_drr_refuses_what_would_be_wrong_or_lost(tmp_path):
    volume = phantoms.chest()
    with pytest.raises(ctsdk.CtsdkError, match="Hounsfield"):
        ctsdk.drr(ctsdk.Volume(volume.data + 1024, volume.grid, None), tmp_path / "a.png")
    with pytest.raises(ctsdk.CtsdkError, match="another output"):
        ctsdk.drr(volume, tmp_path / "a.png", tmp_path / "a.png", force=True)
    assert not list(tmp_path.iterdir())


def test_the_fitted_baseline_has_the_given_radiographs(cube):
    start = ndimage.gaussian_filter(np.roll(cube, 4, axis=2), 3)
    given = [ctsdk.chest.radiograph(cube, view) for view in ("pa", "lateral")]
    result = fitted(start, given)
    assert np.abs(ctsdk.chest.radiograph(result, "pa") - given[0]).mean() < 0.005
    assert ctsdk.chest.psnr(result, cube) > ctsdk.chest.psnr(start, cube) + 1
