"""Cone-beam projections of a labelled chest, as a chest stand takes them."""

from typing import NamedTuple

import numpy as np

from ctsdk._base.compiling import jit
from ctsdk.chest.projection import View
from ctsdk.chest.synthesis.labels import HEART, LUNG

_SLAB = 8  # voxels along the rays that share one magnification; it changes by 1% over them
_BONE = 1.1  # the density above which tissue holds mineral
_AERATED = 0.5  # as `lung_mask` has it


class Paths(NamedTuple):
    """Images of what each ray crosses, in mm. They hang as radiographs do."""

    water: np.ndarray
    bone: np.ndarray
    lung: np.ndarray  # healthy or not
    aerated: np.ndarray
    heart: np.ndarray


@jit(fastmath=True, nogil=True)
def _slab_sums(density: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(view, slab, z, column, each of `Paths`)."""
    size = len(density)
    sums = np.zeros((2, size // _SLAB, size, size, 5), np.float32)
    for z in range(size):
        for y in range(size):
            for x in range(size):
                value, label = density[z, y, x], labels[z, y, x]
                for ray in (sums[0, y // _SLAB, z, x], sums[1, x // _SLAB, z, y]):
                    ray[0] += value
                    ray[1] += max(value - np.float32(_BONE), np.float32(0))
                    if label & LUNG:
                        ray[2] += 1
                        ray[3] += value < _AERATED
                    if label & HEART:
                        ray[4] += 1
    return sums


def _tube(view: View, rng: np.random.Generator) -> float:
    """Where the tube stands along the rays' axis, in mm from the patient's middle."""
    distance = rng.uniform(1400, 2000)
    if view == "lateral":  # mostly with the left side against the detector
        return float(rng.choice([-distance, distance, np.inf], p=[0.6, 0.3, 0.1]))
    return float(rng.choice([distance, -0.75 * distance, np.inf], p=[0.8, 0.1, 0.1]))  # the second is a bedside AP


def project(density: np.ndarray, labels: np.ndarray, voxel_size: float, rng: np.random.Generator) -> dict[View, Paths]:
    """Both views, on pixels that are as large at the patient's middle as the voxels.

    A slab at depth d is magnified by tube / (tube - d), about the point where the central ray meets the detector.
    """
    size = len(density)
    line = np.arange(size) - (size - 1) / 2
    depths = line.reshape(-1, _SLAB).mean(1) * voxel_size
    paths: dict[View, Paths] = {}
    views: tuple[View, View] = ("pa", "lateral")
    for view, slabs in zip(views, _slab_sums(density, labels), strict=True):
        shrink = 1 - depths[:, None] / _tube(view, rng)
        rows, columns = (
            (1 - np.abs((aim + (line - aim) * shrink).clip(line[0], line[-1])[..., None] - line)).clip(0).astype("f4")
            for aim in rng.normal(0, 20 / voxel_size, 2)
        )
        images = (rows @ np.moveaxis(slabs, -1, 0).copy() @ columns.swapaxes(1, 2)).sum(1)
        paths[view] = Paths(*images[:, ::-1] * np.float32(voxel_size))
    return paths
