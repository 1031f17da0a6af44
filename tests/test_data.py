"""Scans and volumes made of a user's own arrays."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import ctsdk
from truth import Ellipsoids, circle, exact_scan

SCAN = exact_scan(circle(np.arange(0, 360, 30), pixel=4, shape=(14, 16)), Ellipsoids(20), ctsdk.Grid((10,) * 3, 5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_tensors_that_require_a_gradient_count_by_their_values(dtype, tmp_path):
    tensor = torch.tensor(SCAN.projections, dtype=dtype, requires_grad=True)
    scan, plain = (replace(SCAN, projections=values) for values in (tensor, tensor.detach().float().numpy()))
    volume = ctsdk.reconstruct(scan, "fdk")
    assert np.array_equal(volume.data, ctsdk.reconstruct(plain, "fdk").data)
    assert np.array_equal(ctsdk.load(ctsdk.save(scan[:3], tmp_path / "scan.zarr")).projections, plain.projections[:3])
    tracked = replace(volume, data=torch.tensor(volume.data, requires_grad=True))
    assert ctsdk.compare(tracked, volume).rmse == 0


def test_a_measured_volume_is_compared_with_a_part_once_it_has_an_energy(gear, scanner):
    volume = ctsdk.reconstruct(SCAN, "fdk")
    with pytest.raises(ctsdk.CtsdkError, match=r"spectrum and material are known.*`scanner` and `material`"):
        ctsdk.compare(volume, gear)
    with pytest.raises(ctsdk.CtsdkError, match="in HU cannot be compared with a part"):
        ctsdk.compare(gear, replace(volume, unit="HU"))
    assert ctsdk.compare(ctsdk.reconstruct(SCAN, "fdk", scanner=scanner, material="Al"), gear).rmse > 0
