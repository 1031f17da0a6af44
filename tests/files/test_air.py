"""Counts, transmissions and logarithms are told apart by their air, and no valid scan is refused."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

import ctsdk
from truth import Ellipsoids, circle, rays

VIEWS = circle(np.arange(0, 360, 15), pixel=1.5, shape=(40, 48))
NARROW = circle(np.arange(0, 360, 15), pixel=0.3, shape=(40, 48))
quiet = pytest.mark.filterwarnings("error")


def unit(values):
    return values / values.max()


def noisy(integrals, photons):
    return -np.log(np.random.default_rng(0).poisson(photons * np.exp(-integrals)).clip(0.5) / photons)


def rod(radius):
    """The paths through an endless rod along the axis."""
    source, direction = (each[..., :2] for each in rays(VIEWS))
    flat = np.linalg.norm(direction, axis=-1)
    miss = (source[..., 0] * direction[..., 1] - source[..., 1] * direction[..., 0]) / flat
    return 2 * np.sqrt((radius**2 - miss**2).clip(0)) / flat


def any_views(images):
    return circle(np.arange(len(images)), shape=images.shape[1:])


PART = unit(Ellipsoids(20).projections(VIEWS))
PLAIN = {
    "a part in air": PART,
    "a rod that leaves the top and the bottom": unit(rod(20)),
    "a rod that nearly fills the images": unit(rod(34)),
    "a truncated part": unit(Ellipsoids(20).projections(NARROW)),
    "a truncated rod": unit(rod(45)),
    "the middle of a thick rod": unit(rod(200)),
    "a truncated tube": unit(rod(80) - rod(50)),
    "an even plate": np.ones(VIEWS.shape),
    "air": np.zeros(VIEWS.shape),
}


@quiet
@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("photons", [None, 200, 50_000])
def test_valid_scans_pass_without_a_word_in_each_form(name, photons):
    for scale in 1e-3, 0.1, 0.9, 1, 1.05, 1.2, 4:
        values = noisy(scale * PLAIN[name], photons) if photons else scale * PLAIN[name]
        ctsdk.Scan(values, VIEWS)
        ctsdk.import_scan(values, VIEWS, line_integrals=True)
        ctsdk.import_scan(np.exp(-values), VIEWS, flat=1)
        ctsdk.import_scan(np.uint16(40_000 * np.exp(-values)), VIEWS, flat=40_000)


@pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")
def test_truncated_tubes_are_not_refused_though_their_walls_look_like_air():
    random = np.random.default_rng(0)
    for radius, bore, scale in random.uniform((25, 0.2, 0.9), (100, 0.95, 1.2), (100, 3)):
        paths = unit(rod(radius) - rod(bore * radius))
        ctsdk.Scan(noisy(scale * paths, 5000), VIEWS)
        ctsdk.import_scan(np.exp(-5 * scale * paths), VIEWS, flat=1)


@pytest.mark.parametrize("scale", [1, 5])
def test_a_plate_with_a_hole_could_be_either_and_is_only_warned_of(scale):
    values = np.full(VIEWS.shape, float(scale))
    values[:, 10:22, 14:30] = 0
    with pytest.warns(ctsdk.CtsdkWarning, match="may not be logarithms"):
        ctsdk.import_scan(values, VIEWS, line_integrals=True)
    with pytest.warns(ctsdk.CtsdkWarning, match="may be logarithms"):
        scan = ctsdk.import_scan(np.exp(-values), VIEWS, flat=1)
    np.testing.assert_allclose(scan.projections, values, atol=1e-5)


@pytest.mark.parametrize("shape", [PART, unit(rod(20))], ids=["part", "rod"])
@pytest.mark.parametrize(("scale", "photons"), [(0.02, None), (1, None), (1, 1000), (4, 50_000)])
def test_each_mix_up_is_named(shape, scale, photons):
    values = noisy(scale * shape, photons) if photons else scale * shape
    light = np.exp(-values)
    wrong = [
        (light, "transmissions"),
        *((each, "counts") for each in (250 * light, 4e4 * light, np.uint16(4e4 * light))),
    ]
    for images, cause in wrong:
        with pytest.raises(ctsdk.CtsdkError, match=f"{cause}, not logarithms.*Leave out `line_integrals"):
            ctsdk.import_scan(images, VIEWS, line_integrals=True)
        with pytest.raises(ctsdk.CtsdkError, match=f"{cause}, not logarithms.*import_scan"):
            ctsdk.Scan(images, VIEWS)
    for images, flat in (values, 65535), (values, 255), (np.uint16(65535 * unit(values).clip(0)), 65535), (values, 1):
        with pytest.raises(ctsdk.CtsdkError, match=r"logarithms.*`line_integrals"):
            ctsdk.import_scan(images, VIEWS, flat=flat)


def test_counts_put_into_a_simulated_scan_are_refused(scan):
    with pytest.raises(ctsdk.CtsdkError, match="counts, not logarithms"):
        replace(scan, projections=5e4 * np.exp(-np.asarray(scan.projections)))


@quiet
def test_a_collimators_shadow_can_be_masked():
    shadow = np.pad(np.zeros((34, 42), bool), 3, constant_values=True)
    ctsdk.import_scan(np.where(shadow, 0.01, np.exp(-PART)), VIEWS, flat=1, dead=shadow)


def measured(folder, name):
    """Line integrals."""
    if name.endswith(".mat"):
        data = loadmat(folder / name, simplify_cells=True)
        return (data.get("CtDataFull") or data["CtDataLimited"])["sinogram"][:, None]
    counts = np.array([Image.open(folder / name / f"Projection{angle}.png") for angle in range(0, 360, 15)], float)
    return -np.log(counts.clip(1) / np.median(counts[:, [0, -1]]))


@quiet
@pytest.mark.parametrize(
    "name", ["htc2022_ta_60deg.mat", "htc2022_ta_full.mat", "htc2022_solid_disc_full.mat", "printed-cylinder"]
)
def test_measured_scans_pass_whole_and_truncated_but_not_mixed_up(real_data, name):
    whole = measured(real_data / "scans", name)
    rows, cols = (slice(count // 3, count - count // 3) for count in whole.shape[1:])
    for values in whole, whole[:, rows], whole[:, :, cols], whole[:, rows, cols]:
        ctsdk.Scan(values, any_views(values))
        ctsdk.import_scan(values, any_views(values), line_integrals=True)
        ctsdk.import_scan(np.exp(-values), any_views(values), flat=1)
    with pytest.raises(ctsdk.CtsdkError, match="counts"):
        ctsdk.Scan(3e4 * np.exp(-whole), any_views(whole))
    # The cylinder has no flat field, and its air is too uneven for more than a warning.
    objection = ctsdk.CtsdkError if name.endswith(".mat") else ctsdk.CtsdkWarning
    with pytest.raises(objection, match=r"not (be )?logarithms"):
        ctsdk.import_scan(np.exp(-whole), any_views(whole), line_integrals=True)
    with pytest.raises((ctsdk.CtsdkError, objection), match=r"(hold|may be) logarithms"):
        ctsdk.import_scan(np.uint16(65535 * unit(whole).clip(0)), any_views(whole), flat=65535)
