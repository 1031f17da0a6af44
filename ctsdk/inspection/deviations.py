"""The patches in which the fitted surface is clearly off the model's."""

import numpy as np
from scipy import ndimage

from ctsdk.inspection.findings import Deviation
from ctsdk.registration.alignment import steepness
from ctsdk.registration.registration import Registration
from ctsdk.registration.surface import SPACING

LEAST = 0.3  # voxels of the fit
MOST = 50


def finest_deviation(registration: Registration) -> float:
    """The mm below which the fitted surface tells nothing."""
    return LEAST * registration.surface.nominal.voxel


def deviations(registration: Registration) -> list[Deviation]:
    """The largest first. The part's size counts too, with the part centred on the model."""
    surface, found = registration.surface, []
    model, offsets = surface.nominal, surface.grown(registration.placement.scale)
    areas = steepness(model) * np.float32(model.grid.spacing.prod())
    for sign in (1, -1):
        labels, _ = ndimage.label(
            (sign * offsets > finest_deviation(registration)) & (areas > 0.1 * model.voxel**2), np.ones((3,) * 3)
        )
        for voxels in ndimage.value_indices(labels, ignore_value=0).values():
            area, values = float(areas[voxels].sum()), sign * offsets[voxels]
            if area >= (SPACING * model.voxel) ** 2:
                # The very largest value of a wide patch is partly the fit's error.
                level = max(np.quantile(values, 0.9), values.max() - finest_deviation(registration) / 2)
                top = np.column_stack(voxels)[values >= level]
                x, y, z = model.grid.point(top[np.linalg.norm(top - top.mean(axis=0), axis=1).argmin()]).tolist()
                found.append(Deviation((x, y, z), 2 * (area / np.pi) ** 0.5, sign * float(level)))
    return sorted(found, key=lambda patch: -abs(patch.deviation))[:MOST]
