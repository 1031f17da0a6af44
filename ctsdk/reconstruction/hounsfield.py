"""Attenuation in Hounsfield units: HU = 1000 (μ / μ of water - 1)."""

from dataclasses import replace

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.physics.materials import Material

MOST_SPREAD = 0.5  # of a region's mean. Noise this large leaves no soft tissue to see, so it is not one material


def voxels_in(region: Ball, grid: Grid) -> np.ndarray:
    """The mask of the `water` region."""
    mask, window = np.zeros(grid.shape, bool), grid.window(region.bounds)
    if mask[window].size:
        mask[window] = region.distances(grid[window]) <= 0
    if not mask.any():
        raise CtsdkError(f"`water={region}` holds no voxel. The volume spans {grid.bounds.round(2).tolist()} mm.")
    return mask


def in_hounsfield_units(volume: Volume, water: np.ndarray | None) -> Volume:
    """Water's attenuation is the mean in the mask `water`, or else the tables' at the volume's effective energy."""
    if water is None:
        level = float(Material.parse("water").attenuation(volume.metadata["effective_energy"]))
    else:
        level, lowest = float(volume.data[water].mean(dtype=float)), float(Material.parse("water").attenuation(800))
        if level < lowest or volume.data[water].std() > MOST_SPREAD * level:
            raise CtsdkError(
                f"The region `water` is not uniform water: it has {level:.2g} ± {volume.data[water].std():.2g} per mm, "
                "and water about 0.02. Put it wholly inside water or soft tissue."
            )
    values = volume.data * np.float32(1000 / level)
    values -= 1000
    return replace(volume, data=values, unit="HU", metadata=volume.metadata | {"water_attenuation": level})
