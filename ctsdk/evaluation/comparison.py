"""Scoring a volume: `compare`."""

import os
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike
from ctsdk.data.metrics import Comparison, measure
from ctsdk.data.part import Part
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import balls
from ctsdk.io.files import load


def compare(a: Volume | Part | PathLike, b: Volume | Part | PathLike, *, roi: Any = None) -> Comparison:
    """Score a volume against a reference, on the grid of the volume.

        RMSE = sqrt(mean((a - b)²)),    PSNR = 20 log10((max b - min b) / RMSE)

    A part counts with its pores, at the effective energy of the scan behind the other volume.

    Args:
        a: The volume or part to score, or its file.
        b: The reference, in the same forms.
        roi: The regions to compare in, each a `Ball` or x, y, z and radius in mm. Default: everywhere.

    Returns:
        RMSE, SSIM and PSNR.

    >>> grid = ctsdk.Grid((8, 8, 8))
    >>> found, true = (ctsdk.Volume(np.full(grid.shape, value), grid) for value in (0.9, 1.0))
    >>> round(ctsdk.compare(found, true, roi=(0, 0, 0, 3)).psnr, 1)
    20.0
    """
    regions = balls(roi, "`roi`")
    pair = [load(item) if isinstance(item, str | os.PathLike) else item for item in (a, b)]
    for given, item in zip((a, b), pair, strict=True):
        if not isinstance(item, Volume | Part):
            raise CtsdkError(f"compare takes volumes and parts, but {given!s:.200} is a {type(item).__name__.lower()}.")
    volumes = [item for item in pair if isinstance(item, Volume)]
    energy = next((v.metadata["effective_energy"] for v in volumes if "effective_energy" in v.metadata), None)
    if energy is None and len(volumes) == 1:
        raise CtsdkError(_why_no_energy(volumes[0]))
    del item  # so that each part's memory is free once it has become a volume
    first, second = (_as_volume(pair.pop(0), energy or 100.0) for _ in range(2))
    if first.unit and second.unit and first.unit != second.unit:
        raise CtsdkError(f"A volume in {first.unit} cannot be compared with one in {second.unit}.")
    if not all(np.isfinite([v.data.min(), v.data.max()]).all() for v in (first, second)):
        raise CtsdkError("A volume holds values that are not finite, so it cannot be compared.")
    if first.placed and second.placed:
        return measure(first.data, second.resampled(first.grid).data, first.grid, regions)
    if first.grid.shape != second.grid.shape:
        raise CtsdkError(
            f"The shapes {first.grid.shape} and {second.grid.shape} differ, and a file gives no voxel size."
        )
    if regions and not (first.placed or second.placed):
        raise CtsdkError("`roi` is in mm, but neither file gives a voxel size. Use .zarr, .nii.gz or .tif.")
    return measure(first.data, second.data, first.grid if first.placed else second.grid, regions)


def _as_volume(item: Volume | Part, energy: float) -> Volume:
    return item.attenuation(energy) if isinstance(item, Part) else item


def _why_no_energy(volume: Volume) -> str:
    if volume.unit not in (None, "1/mm"):
        return f"A volume in {volume.unit} cannot be compared with a part, whose attenuation is in 1/mm."
    return (
        "A part's attenuation depends on the energy, and the volume records none. A measured scan has an effective "
        "energy only if its spectrum and material are known: reconstruct it with `scanner` and `material`, and not "
        "to .npy, which keeps no metadata. Or compare with `part.attenuation(keV)`, in Python."
    )
