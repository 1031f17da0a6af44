"""Cone-beam projections of a labelled chest, as a chest stand takes them."""

from typing import NamedTuple

import numpy as np

from ctsdk._base.compiling import jit
from ctsdk.chest.projection import VIEWS, View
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
    """(view, each of `Paths`, slab, z, column)."""
    size = len(density)
    sums, row = np.zeros((2, 5, size // _SLAB, size, size), np.float32), np.empty((5, size), np.float32)
    for z in range(size):
        for y in range(size):
            for x in range(size):
                value, lung = density[z, y, x], labels[z, y, x] & LUNG != 0
                row[0, x], row[1, x] = value, max(value - np.float32(_BONE), np.float32(0))
                row[2, x], row[3, x], row[4, x] = lung, lung & (value < _AERATED), labels[z, y, x] & HEART != 0
            for kind in range(5):
                for x in range(size):
                    sums[0, kind, y // _SLAB, z, x] += row[kind, x]
                for slab in range(size // _SLAB):
                    total = np.float32(0)
                    for x in range(_SLAB):
                        total += row[kind, slab * _SLAB + x]
                    sums[1, kind, slab, z, y] = total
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
    for view, slabs in zip(VIEWS, _slab_sums(density, labels), strict=True):
        shrink = 1 - depths[:, None] / _tube(view, rng)
        rows, columns = (
            (1 - np.abs((aim + (line - aim) * shrink).clip(line[0], line[-1])[..., None] - line)).clip(0).astype("f4")
            for aim in rng.normal(0, 20 / voxel_size, 2)
        )
        images = (rows @ slabs @ columns.swapaxes(1, 2)).sum(1)
        paths[view] = Paths(*images[:, ::-1] * np.float32(voxel_size))
    return paths
