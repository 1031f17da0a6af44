"""A small network that tells a view's d² from a region's shadow, up to a factor that all views share.

d² is nearly a geometric mean over the rays through the region. So the network gives each cell of the shadow a share s
and a value v, and

    ln d² = Σ s v / Σ s - 2 ln(pixel size) + constant

Untrained, v is minus the line integral p, which counts photons, and s is p times the region's chord. Training adds
what that leaves out: beam hardening, scatter, electronic noise, and how much of the region is air.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ctsdk_ranking.shadows import CHORDS, DISC, KNOTS, SIZE, Shadows

WIDTH, CHUNK = 32, 256
TINY = 1e-3  # a line integral that is as good as air


class Inputs(NamedTuple):
    """The first axis counts shadows."""

    cells: torch.Tensor
    typical: torch.Tensor  # the region's line integral, on average over all views
    haze: torch.Tensor  # less the logarithm of the most haze over signal in any view
    zoom: torch.Tensor  # ln of the pixels per mm at the region, less its mean over all views
    facts: torch.Tensor  # about the view, and about the region in all views

    def at(self, index: slice | np.ndarray, device: torch.device) -> Inputs:
        return Inputs(*(values[index].to(device) for values in self))


def inputs(seen: Shadows) -> Inputs:
    """Region by region. A pore's contrast and the scatter cannot be told from one view, so each is told of all."""
    cells, sizes = seen.cells.clip(0), np.log(seen.sizes)
    means = np.average(cells, axis=2, weights=CHORDS[DISC])
    typical, haziest = means.mean(axis=1, keepdims=True) + TINY, seen.haziest.max(axis=1, keepdims=True)
    spread = np.stack([means, cells.max(axis=2), cells.min(axis=2), cells.std(axis=2)], axis=2) / typical[..., None]
    view = np.concatenate([np.log(spread + 0.05), (seen.haziest - haziest).clip(-4)], axis=2)
    overall = [sizes.mean(axis=1) / 2, np.log(typical), haziest[:, 0].clip(-4, 8) / 2]
    scan = np.concatenate([*np.quantile(view, [0.03, 0.5, 0.97], axis=1), *overall], axis=1)
    facts = np.concatenate([view, np.broadcast_to(scan[:, None], (*means.shape, scan.shape[1]))], axis=2)
    zoom = sizes[..., :1] - sizes[..., :1].mean(axis=1, keepdims=True)
    arrays = cells, np.broadcast_to(typical, means.shape)[..., None], seen.haze - haziest[..., None, None], zoom, facts
    return Inputs(*(torch.tensor(array, dtype=torch.float32).flatten(0, 1) for array in arrays))


class Rater(nn.Module):
    chords: torch.Tensor
    from_knots: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        tents = (1 - np.abs((np.arange(SIZE) + 0.5) / SIZE * (KNOTS - 1) - np.arange(KNOTS)[:, None])).clip(0)
        for name, values in ("chords", CHORDS[DISC]), ("from_knots", np.kron(tents, tents)[:, DISC.ravel()]):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self.view = nn.Sequential(nn.Linear(34, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH))
        self.cell = nn.Linear(10, WIDTH)
        self.layers = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU())
        self.head = nn.Linear(WIDTH, 4)
        for weights in self.head.parameters():
            nn.init.zeros_(weights)

    def forward(self, seen: Inputs) -> torch.Tensor:
        """ln d² of each shadow."""
        cells, typical = seen.cells, seen.typical
        # 16 bits would hide the few percent by which a plastic part's views differ.
        with torch.autocast(cells.device.type, enabled=False):
            depth, chords = (cells / typical + 0.02).log(), self.chords.expand_as(cells)
            # The share of the signal that is scatter, if the scan's darkest place holds nothing else.
            scattered = (seen.haze.flatten(2) @ self.from_knots + cells[:, None]).clamp(max=0).exp()
            own = torch.stack([cells / 4, depth, chords, chords.log()], dim=1)
            features = torch.cat([own, scattered, (1.02 - scattered).log()], dim=1).transpose(1, 2)
            hidden = self.cell(features) + self.view(seen.facts)[:, None]  # (shadows, cells, WIDTH)
            share, slope, offset, gain = self.head(self.layers(hidden)).unbind(2)
            # Measured from the typical line integral, and scaled with it, so that faint parts are rated as finely.
            values = (typical - cells) * (1 + slope) + offset * typical + seen.zoom * (2 + gain)
            return ((share + depth + chords.log()).softmax(dim=1) * values).sum(dim=1)


@torch.no_grad()
def rate(model: Rater, seen: Shadows) -> np.ndarray:
    """(region, view): ln d², up to a constant for each region."""
    given, device = inputs(seen), model.chords.device
    chunks = [model(given.at(slice(start, start + CHUNK), device)) for start in range(0, len(given.cells), CHUNK)]
    return torch.cat(chunks).cpu().numpy().reshape(seen.alive.shape) + np.log(seen.alive.clip(1e-6))
