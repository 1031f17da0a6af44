"""The weights in the package. The scores on real patients need the outside data."""

import csv
import shutil

import numpy as np
import pytest
import torch

import ctsdk
from ctsdk_xray2ct.density import to_views
from ctsdk_xray2ct.models import BUNDLED, load_unet


def test_the_weights_are_small_and_gpt_holds_the_bundled_parts():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*") if path.is_file()) < 30e6
    builds_on = ctsdk.training.describe(BUNDLED / "gpt")["model"]["builds_on"]
    assert all(builds_on[part] == ctsdk.training.fingerprint(BUNDLED / part) for part in ("vqgan", "unet"))


def test_the_tokenizer_gives_images_and_volumes_back(chest, radiographs):
    tokenizer = ctsdk.create_plugin("tokenizer", "vqgan")
    images, volumes = np.stack(radiographs), chest[None, 48:80]
    image_tokens, volume_tokens = tokenizer.encode(images), tokenizer.encode(volumes)
    assert (image_tokens.shape, volume_tokens.shape) == ((2, 16, 16), (1, 8, 32, 32))
    assert np.abs(tokenizer.decode(image_tokens) - images).mean() < 0.03
    assert ctsdk.chest.psnr(tokenizer.decode(volume_tokens), volumes) > 28
    with pytest.raises(ctsdk.CtsdkError, match="multiples of 8"):
        tokenizer.encode(images[:, :100])
    with pytest.raises(ctsdk.CtsdkError, match="integers from 0"):
        tokenizer.decode(image_tokens + 10**6)


def test_real_radiographs_are_told_from_ray_sums(real_data):
    unet = load_unet(None)[0]
    for pa, linear in [
        (ctsdk.chest.example_radiographs()[0], True),
        (real_data / "radiographs" / "nih_00000001_000.png", False),
    ]:
        assert unet.is_linear(to_views(ctsdk.chest.frame(pa, None, None).pa, None, torch.device("cpu"))) == linear


def test_scores_on_an_unseen_patient(real_data, tmp_path):
    with (real_data / "chest" / "patients.csv").open() as file:
        unseen = next(row["file"] for row in csv.DictReader(file) if row["split"] == "test")
    (tmp_path / "scans").mkdir()
    shutil.copy(real_data / "chest" / unseen, tmp_path / "scans")
    ctsdk.prepare(tmp_path / "scans", tmp_path / "one.zarr")
    (case,) = ctsdk.chest.Dataset(tmp_path / "one.zarr").cases
    truth, scores = case.read(), {}
    for name in ("unet", "gpt"):
        generator = ctsdk.create_plugin("generator", name)
        volumes = generator.generate(*(ctsdk.chest.radiograph(truth, view) for view in ("pa", "lateral")))
        assert case.id not in generator.trained_on
        scores[name] = ctsdk.chest.score(volumes[0], truth)
    assert scores["unet"]["psnr"] > 23.8
    assert scores["gpt"]["psnr"] > scores["unet"]["psnr"] - 0.5
    assert scores["gpt"]["sharpness"] > 1.1 * scores["unet"]["sharpness"]
    assert scores["gpt"]["lung_dice"] > 0.9
