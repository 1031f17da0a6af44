import numpy as np
import pytest
from PIL import Image

import ctsdk
from chest import phantoms
from ctsdk.interfaces.registry import registry


@pytest.fixture(scope="session")
def pa():
    return np.asarray(Image.open(ctsdk.chest.example_radiographs()[0]))


@pytest.fixture(scope="session")
def lateral():
    return np.asarray(Image.open(ctsdk.chest.example_radiographs()[1]))


@pytest.fixture(scope="session")
def cube():
    return phantoms.chest(2.5, (128, 128, 128), couch=False, heart=120).data


@pytest.fixture
def fake(monkeypatch, cube):
    """A generator that returns the phantom, with 10 more slices of lung filled in for each further sample."""

    class Fake(ctsdk.Generator):
        name = "fake"
        stochastic = True

        def generate(self, pa, lateral, samples=1, seed=0):
            volumes = np.repeat(cube[None], samples, axis=0)
            for index, hu in enumerate(volumes):
                top = hu[108 - 10 * index : 108]
                top[top == -850] = 40
            return volumes

    monkeypatch.setitem(registry()._classes, "generator", {"fake": Fake})
    return Fake
