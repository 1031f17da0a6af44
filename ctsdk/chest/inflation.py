"""The lung volume that films show, and making a volume agree with it.

A generator reads the lungs' depth from grey values, which a film's processing has changed. The outliner reads it from
shapes, and has learnt from many more films.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from ctsdk._base.filters import convolved, gaussian
from ctsdk.chest.anatomy import LUNG_THRESHOLD
from ctsdk.chest.constants import SIZE
from ctsdk.chest.outliner.window import DEEPEST, breadth
from ctsdk.chest.placement import Placed

USUAL_LATERAL_BREADTH = 0.71  # in the PA's; the mean of the training patients, who differ by 0.07
SLACK = 0.02  # of the lung volume
REACH = 3.0  # voxels, over which tissue follows the lungs' surface
FARTHEST_MOVE = 4.0  # voxels


def shown_lung_voxels(views: Sequence[Placed]) -> float:
    """Each view's aerated depths, in units of the other's breadth, add up to the volume. This is their mean.

    Without a lateral, the chest is taken to be as deep for its width as most are.
    """
    sums, breadths = [], []
    for view in views:
        look = view.chest.look
        voxels = look.window.step / view.window.step  # in one of the outliner's pixels
        sums.append((look.maps["air"] * look.outline("lungs")).sum() * voxels**2)
        breadths.append(breadth(look.outline("lungs"), look.maps["depth"]) * voxels)
    if len(views) == 1:
        return float(DEEPEST * sums[0] * USUAL_LATERAL_BREADTH * breadths[0])
    return float(DEEPEST * np.sqrt(np.prod(sums) * np.prod(breadths)))


def inflated(hu: np.ndarray, lungs: np.ndarray, voxels: float) -> np.ndarray:
    """Move the lungs' front, back, top and base along their normals, until the lungs have so many voxels.

        new hu(p) = hu(p + δ · n(p)),  where n is the gradient along y and z of the lungs' blurred mask

    Nothing moves along x, so the widths stay.
    """
    count = np.count_nonzero(lungs)
    if not count or abs(voxels / count - 1) <= SLACK:
        return hu
    smooth = convolved(lungs, [gaussian(REACH)] * 3) * np.float32(REACH * np.sqrt(2 * np.pi))  # its slope peaks at 1
    up, back = (torch.from_numpy(slope).permute(2, 0, 1) for slope in np.gradient(smooth, axis=(0, 1)))
    normals = torch.stack([back, up], -1) * (2 / SIZE)  # (x, z, y, 2), in the units of `grid_sample`
    line = torch.linspace(1 / SIZE - 1, 1 - 1 / SIZE, SIZE)
    places = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)
    planes = torch.from_numpy(np.stack([hu, lungs], dtype=np.float32)).permute(3, 0, 1, 2)  # (x, 2, z, y)

    def moved(by: float, which: slice) -> torch.Tensor:
        return F.grid_sample(planes[which], places + by * normals[which], padding_mode="border", align_corners=False)

    def size(by: float) -> float:
        values, inside = moved(by, slice(1, None, 4)).unbind(1)
        return float(((values < LUNG_THRESHOLD) & (inside > 0)).sum())

    moves = np.linspace(0, FARTHEST_MOVE * np.sign(voxels - count), 5)
    ratios = np.array([size(by) for by in moves])
    by = np.interp(abs(voxels / count - 1), np.abs(ratios / max(ratios[0], 1) - 1), moves)
    return moved(float(by), slice(None))[:, 0].permute(1, 2, 0).contiguous().numpy()
