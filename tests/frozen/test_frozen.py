"""Stores and models that released versions wrote open whole. `freeze.py` made each archive; none is ever remade."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ctsdk
from frozen.contents import computed, stores


@pytest.fixture(scope="module", params=["format-1"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.zip"), folder)
    return folder


def test_every_store_holds_what_was_written(folder):
    found = stores(folder)
    for name, array in np.load(folder / "stored.npz").items():
        np.testing.assert_array_equal(found[name], array, name, strict=True)
    for name, value in json.loads((folder / "stored.json").read_text()).items():
        assert json.loads(json.dumps(found[name])) == value, name


def test_the_stored_scanner_and_the_models_give_what_they_gave(folder):
    found, expected = computed(folder), np.load(folder / "computed.npz")
    np.testing.assert_allclose(found["simulated"], expected["simulated"], atol=1e-4)
    for name in ("vqgan", "unet", "gpt"):
        assert np.abs(found[name] - expected[name]).mean() < 0.02 * expected[name].std(), name


def test_a_stored_training_resumes(folder, tmp_path):
    model, options = shutil.copytree(folder / "unet", tmp_path / "unet"), {"unet.validate_every": 1000}
    result = ctsdk.train(
        "generator", folder / "dataset.zarr", model, plugin="unet", preset="tiny", options=options, resume=True
    )
    assert result.validation == ctsdk.info(folder / "unet")["validation"]


@pytest.mark.parametrize("name", ["volume", "part", "plan", "scan", "dataset"])
def test_they_are_still_known_as_ours_to_replace(folder, tmp_path, name):
    path = shutil.copytree(folder / f"{name}.zarr", tmp_path / "old.zarr")
    ctsdk.export(folder / "part.zarr", path, force=True)
    assert ctsdk.info(path)["kind"] == "part"
