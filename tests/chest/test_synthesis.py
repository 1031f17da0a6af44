"""Made-up relatives of a patient, their diseases and their films."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import ctsdk
from ctsdk.chest.outliner.examples import Examples
from ctsdk.chest.synthesis import cone, disease
from ctsdk.chest.synthesis.labels import LEFT, LUNG, RIGHT


@pytest.fixture(scope="module")
def padded(cube):
    return np.pad(cube, ctsdk.chest.MARGIN, mode="edge")


@pytest.fixture(scope="module")
def patient(padded):
    return ctsdk.chest.Patient(padded)


def test_warps_give_other_chests_and_mirror_on_request(cube, patient):
    def warped(seed, mirrored=False):
        return 1024 * (patient.relative(np.random.default_rng(seed), mirrored=mirrored).density - 1)

    lungs = [ctsdk.chest.lung_mask(hu) for hu in (cube, warped(0), warped(1))]
    assert all(0.6 < ctsdk.chest.dice(lungs[i], lungs[i - 1]) < 0.97 for i in range(3))
    # The nodes span one voxel more than the cube, so the mirror image is one voxel off.
    assert np.abs(warped(0, mirrored=True)[..., :0:-1] - warped(0)[..., 1:]).mean() < 0.1


@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_diseases_take_only_the_place_of_lung(patient, seed):
    rng = np.random.default_rng(seed)
    chest = patient.relative(rng)
    healthy, density, left = chest.density.copy(), chest.density, chest.labels & LEFT > 0
    assert ctsdk.chest.dice(chest.labels & LUNG > 0, ctsdk.chest.lung_mask(1024 * (healthy - 1))) > 0.95
    disease.add_mass(density, chest.labels, rng, 2.5)
    disease.add_effusion(density, left, rng, standing=True)
    disease.add_consolidation(density, left, rng)
    assert (density >= healthy).all()
    assert not (density != healthy)[chest.labels & (LEFT | RIGHT) == 0].any()
    disease.remove_lung(density, left, rng)
    assert density[left].min() >= 0.85


def test_a_cone_beam_magnifies_what_is_nearer_to_the_tube(monkeypatch):
    monkeypatch.setattr(cone, "_tube", lambda view, rng: 1500.0)
    density = np.zeros((128, 128, 128), np.float32)
    density[64, 104:112, [24, 103]] = 1  # two pins, 197.5 mm apart and 110 mm behind the middle
    water = cone.project(density, np.zeros(density.shape, np.uint8), 2.5, np.random.default_rng(0))["pa"].water
    columns = [ndimage.center_of_mass(half)[1] for half in (water[:, :64], water[:, 64:])]
    assert (64 + columns[1] - columns[0]) * 2.5 == pytest.approx(197.5 * 1500 / (1500 - 110), abs=0.5)


class Case(NamedTuple):
    padded: np.ndarray

    def read(self, margin):
        return self.padded.copy()


def test_the_outliners_examples_have_their_outlines_on_the_lungs(padded):
    examples, rng = Examples([Case(padded)], chests=2, seed=0), np.random.default_rng(0)
    drawn = [examples.draw(rng) for _ in range(40)]
    assert {example.kind for example in drawn} == {0, 1, 2}
    darker = []
    for example in (example for example in drawn if example.kind == 0):
        image = example.image[::2, ::2] * (-1 if example.inverted else 1)
        darker.append(image[example.maps[4] > 0.3].mean() < image[example.maps[2] > 0.5].mean())
    assert np.mean(darker) > 0.8
