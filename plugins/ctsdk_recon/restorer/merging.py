"""Applying the network to volumes of any size and orientation."""

from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctsdk_recon.restorer.estimates import Estimates
from ctsdk_recon.restorer.network import CELL, Restorer

TILE, HALO = 288, 16  # voxels: the longest side that the network takes at once, and how far it looks beyond


def merged(network: Restorer, found: Estimates) -> Tensor:
    """The mean of two passes, one of them mirrored and shifted, whose own errors partly cancel."""
    axes = [found.upright, *(axis for axis in range(3) if axis != found.upright)]
    volumes = torch.stack([volume.permute(axes) for volume in found.volumes]).div_(found.level)
    facts = volumes.new_tensor(found.facts)
    total = in_tiles(network, volumes, facts)
    total += in_tiles(network, volumes.flip(1, 2, 3), facts, shift=1).flip(0, 1, 2)
    return total.mul_(found.level / 2).clamp_(min=0).permute(np.argsort(axes).tolist()).contiguous()


def in_tiles(network: Restorer, volumes: Tensor, facts: Tensor, shift: int = 0) -> Tensor:
    out = torch.empty_like(volumes[0])
    cuts = [np.linspace(0, size, 2 + max(size - 2 * HALO - 1, 0) // (TILE - 2 * HALO), dtype=int) for size in out.shape]
    for spans in product(*(pairwise(edges.tolist()) for edges in cuts)):
        tile = volumes[:, *(slice(max(first - HALO, 0), last + HALO) for first, last in spans)]
        after = [-(size + shift) % cell for size, cell in zip(tile.shape[1:], CELL, strict=True)]
        restored = network(F.pad(tile, [amount for end in after[::-1] for amount in (shift, end)], "replicate"), facts)
        inner = (slice(start := shift + min(first, HALO), start + last - first) for first, last in spans)
        out[*(slice(*span) for span in spans)] = restored[*inner]
    return out
