import numpy as np
import pytest
import torch
from scipy import ndimage

import ctsdk
from ctsdk_xray2ct.density import to_density, to_hu, to_views
from ctsdk_xray2ct.fit import fit
from ctsdk_xray2ct.networks.vqgan import Codebook

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def blurred(chest):
    return ndimage.gaussian_filter(chest, 2.5)


def test_the_fit_matches_the_radiographs_and_nears_the_truth(chest, blurred, radiographs):
    fitted = to_hu(fit(to_density(blurred), to_views(*radiographs, CPU), linear=True))[0]
    for view, given in zip(("pa", "lateral"), radiographs, strict=True):
        before, after = (np.std(ctsdk.chest.radiograph(hu, view) - given) for hu in (blurred, fitted))
        assert after < before / 3
    assert ctsdk.chest.psnr(fitted, chest) > ctsdk.chest.psnr(blurred, chest) + 0.5


def test_the_fit_does_not_take_a_tone_curve_or_a_marker_for_anatomy(chest, radiographs):
    pa = radiographs[0] ** 2
    pa[20:26, 30:36] = 1
    fitted = to_hu(fit(to_density(chest), to_views(pa, None, CPU), linear=False))[0]
    assert ctsdk.chest.psnr(fitted, chest) > 40


@pytest.mark.parametrize("image", [np.ones((64, 64)), np.zeros((128, 128)), np.full((128, 128), np.nan)])
def test_unprepared_radiographs_are_refused(image):
    with pytest.raises(ctsdk.CtsdkError, match="not a prepared radiograph"):
        to_views(image, None, CPU)


def test_unused_codes_move_to_the_data():
    torch.manual_seed(0)
    codebook, latents = Codebook(16, 2), 50 + torch.randn(1, 400, 2)
    codebook.revive(latents[0])
    quantized = codebook(latents)
    assert len(quantized.tokens.unique()) == 16
    assert quantized.tokens.equal(torch.cdist(latents, codebook.codes[None]).argmin(-1))


def test_muon_moves_as_far_in_weak_directions_as_in_strong_ones():
    weight = torch.nn.Parameter(torch.zeros(3, 5))
    weight.grad = torch.eye(3, 5) * torch.tensor([[1.0], [0.1], [0.01]])
    ctsdk.training.Muon([weight], lr=1, weight_decay=0).step()
    moved = -weight.diagonal()
    assert 0 < moved.max() < 2 * moved.min()
