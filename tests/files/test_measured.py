"""The example on the measured sinogram of the Helsinki Tomography Challenge 2022."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import ctsdk

# Model-labelled: the holes' middles in mm, as read from the reconstruction.
HOLES = [(-10, 19), (10, 13), (-22, 9), (-7, 7), (16, -1), (-22, -4), (-10, -12), (9, -19)]


@pytest.mark.slow
def test_both_images_fit_the_sinogram_and_the_prior_brings_out_the_disc(real_data, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/htc2022.py"))
    misfits = example["main"](real_data / "scans/htc2022_ta_60deg.mat", tmp_path, iterations=10)
    assert max(misfits.values()) < 0.03
    plain, prior = (ctsdk.load(tmp_path / f"{name}.nii.gz") for name in ("plain", "prior"))
    x, y, _ = prior.grid.coordinates()
    radius = np.hypot(x, y)
    rim = prior.data[(radius > 31) & (radius < 34)]
    # Plainly, the disc is smeared along the beam.
    spilled = [np.count_nonzero(volume.data[radius > 37] > rim.mean() / 4) for volume in (plain, prior)]
    assert spilled[0] > 500 and spilled[1] < 20
    assert all(prior.data[np.hypot(x - a, y - b) < 2.5].mean() < 0.75 * rim.mean() for a, b in HOLES)
