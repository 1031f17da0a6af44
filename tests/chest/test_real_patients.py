"""The bundled models on real radiographs, and on films of a patient whom they have not seen."""

import numpy as np
import pytest

import ctsdk
from chest.films import film

MORE_PAIRS = "rid75330", "rid75284", "eurorad16664"


@pytest.fixture(scope="module")
def generator():
    return ctsdk.create_plugin("generator", "gpt")


@pytest.fixture
def scan(real_data):
    return ctsdk.chest.to_cube(ctsdk.load(real_data / "chest/LIDC-IDRI-0008.nii.gz"), ctsdk.chest.MARGIN)


@pytest.mark.parametrize("name", ["rid74724", *(pytest.param(name, marks=pytest.mark.slow) for name in MORE_PAIRS)])
def test_a_real_lateral_is_used_and_leaves_the_ratio_as_the_pa_shows_it(real_data, generator, name):
    pa, lateral = (real_data / f"radiographs/pairs/{name}-{view}.jpg" for view in ("pa", "lateral"))
    results = [ctsdk.generate(pa, side, generator=generator) for side in (None, lateral)]
    one, two = (ctsdk.chest.measure(result.volume.data) for result in results)
    assert (results[1].status, results[1].summary()["views"]) == ("ok", ["pa", "lateral"])
    assert results[0].measurements["cardiothoracic_ratio"] == results[1].measurements["cardiothoracic_ratio"]
    assert two["cardiothoracic_ratio"] == pytest.approx(one["cardiothoracic_ratio"], abs=0.03)
    assert two["left_lung_share"] == pytest.approx(one["left_lung_share"], abs=0.1)


def test_the_ranges_from_cone_beam_films_hold_the_truth(scan, generator):
    (pa, size), (lateral, _) = film(scan, "pa"), film(scan, "lateral", pitch=1.9, height=15)
    result = ctsdk.generate(pa, 255 - lateral[:, ::-1], pixel_size=size, generator=generator)
    truth = ctsdk.chest.measure(scan[16:-16, 16:-16, 16:-16])
    assert result.status == "ok"
    assert all(low <= truth[name] <= high for name, (low, high) in result.ranges.items())


def test_a_mass_comes_out_as_tissue_within_the_spread_and_only_where_it_is(scan, generator):
    hu = scan[16:-16, 16:-16, 16:-16].copy()
    lungs = ctsdk.chest.lung_mask(hu)
    centre = np.argwhere(lungs[..., :50]).mean(axis=0)
    distance = 2.5 * np.linalg.norm(np.moveaxis(np.indices(hu.shape), 0, -1) - centre, axis=-1)
    sick = np.where(distance < 20, np.maximum(hu, 40), hu)
    healthy, found = (
        ctsdk.generate(*ctsdk.drr(ctsdk.Volume(ct, ctsdk.Grid(ct.shape, 2.5), "HU")), generator=generator, samples=2)
        for ct in (hu, sick)
    )
    assert healthy.volume.data[distance < 15].mean() < -700
    assert found.volume.data[distance < 15].mean() > -200
    assert np.sqrt(np.mean(found.spread.data**2) / np.mean((found.volume.data - sick) ** 2)) > 0.8
