"""Random objects to learn from: machined and grown shapes, foams, lattices and vessels, and pieces of real volumes."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

import ctsdk

REAL_SHARE = 0.45


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def random_object(
    rng: np.random.Generator, shape: tuple[int, ...], real: Sequence[np.ndarray], ideal: bool
) -> np.ndarray:
    """Values of the order of 1, as are those of the `real` volumes.

    An `ideal` object has neither blur nor grain, and comes on voxels of half the size.
    """
    canvas = _Canvas(rng, shape, zoom=2 if ideal else 1)
    if real and not ideal and rng.random() < REAL_SHARE:
        canvas.copy(real[int(rng.integers(len(real)))])
        canvas.add_details(int(log_uniform(rng, 1, 20)) if rng.random() < 0.3 else 0)
        return canvas.values.numpy()
    for index in range(rng.integers(1, 5) if ideal else rng.integers(2, 10)):
        canvas.add_body(index)
    canvas.add_details(int(log_uniform(rng, 3, 60 if ideal else 200)))
    return canvas.values.numpy() if ideal else canvas.as_measured()


def _length(parts: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(parts)).square().sum(0).sqrt()


class _Canvas:
    """Shapes are signed distances in voxels, painted over one another."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...], zoom: int) -> None:
        self._zoom, shape = zoom, tuple(zoom * size for size in shape)
        self._rng, self._shape, self._width = rng, shape, max(shape)
        self.values = torch.zeros(shape)
        axes = [torch.arange(size) - (size - 1) / 2 for size in shape]
        self._places = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        self._aligned = rng.random() < 0.45  # machined parts stand upright, and their faces are parallel
        self._common = self._rotation(upright=True) if rng.random() < 0.6 else torch.eye(3)
        self._materials = [1.0, *(log_uniform(rng, 0.15, 2.5) for _ in range(rng.choice([0, 0, 1, 2, 4, 10])))]
        self._warped = self._places
        if not self._aligned and rng.random() < 0.8:
            for size in log_uniform(rng, 25, 70), log_uniform(rng, 6, 20):
                bend = size * rng.uniform(0, 0.2)
                self._warped = self._warped + bend * torch.stack([self._field(size) for _ in range(3)])

    def copy(self, volume: np.ndarray) -> None:
        """A piece of `volume`, turned and scaled, at times with other contrasts, within a box or a cylinder."""
        rng = self._rng
        turn = self._rotation(upright=rng.random() < 0.7) if rng.random() < 0.7 else torch.eye(3)
        middle = np.multiply(volume.shape, 0.5 + rng.uniform(-1, 1, 3) * (0.3, 0.08, 0.08))
        step = log_uniform(rng, 0.45, 1.3)
        places = torch.einsum("ab,bzyx->zyxa", turn * step, self._places) + torch.tensor(middle).float()
        values = torch.from_numpy(ctsdk.sample(volume, places.numpy()))
        if rng.random() < 0.4:
            values = (values - rng.uniform(0, 0.9) * (rng.random() < 0.5)).clamp(min=0) ** log_uniform(rng, 0.6, 2.5)
        if rng.random() < 0.5:
            values *= (self._width / 2 - 1 - self._places[1:].norm(dim=0)).clamp(0, 1)
        self.values = values

    def add_body(self, index: int) -> None:
        rng, first = self._rng, index == 0
        radii = self._width * (rng.uniform(0.25, 0.48, 3) if first else 0.05 * 8 ** rng.random(3))
        middle = rng.uniform(-1, 1, 3) * self._shape * (0.04 if first else 0.32)
        distance = self._solid(self._warped, middle, radii)
        inside = (0.5 - distance).clamp(0, 1)
        filling = self._material(empty=0 if first else 0.3)
        if rng.random() < 0.25:
            filling = filling * (1 + log_uniform(rng, 0.03, 0.3) * self._field(log_uniform(rng, 2, 50))).clamp(min=0)
        if rng.random() < 0.35:
            filling = self._material(empty=0.6) * (1 - (pattern := self._pattern())) + self._material() * pattern
        if rng.random() < 0.35:
            wall = (distance + self._zoom * log_uniform(rng, 1, 10) + 0.5).clamp(0, 1)
            filling = filling * (rng.random() < 0.7) * (1 - wall) + self._material() * wall
        self.values += inside * (filling - self.values)

    def add_details(self, count: int) -> None:
        """Pores, inclusions, cracks, bores and wires, mostly where there is material."""
        rng, spots = self._rng, torch.nonzero(self.values[::2, ::2, ::2] > 0.1).numpy() * 2
        for _ in range(count if len(spots) else 0):
            spot = spots[rng.integers(len(spots))]
            radii = self._zoom * log_uniform(rng, 0.9, 6) * np.exp(rng.normal(0, 0.15, 3))
            if rng.random() < 0.35:
                radii = radii * rng.permutation(
                    [log_uniform(rng, 2, 10), log_uniform(rng, 0.3, 4), rng.uniform(0.3, 1)]
                )
            reach = int(1.5 * radii.max()) + 2
            box = tuple(slice(max(at - reach, 0), at + reach) for at in spot)
            middle = self._warped[:, *spot].numpy() + rng.uniform(-0.5, 0.5, 3)
            inside = (0.5 - self._solid(self._warped[:, *box], middle, radii, small=True)).clamp(0, 1)
            value = log_uniform(rng, 1.3, 5) if rng.random() < 0.05 else self._material(empty=0.6)
            self.values[box] += inside * (value - self.values[box])

    def as_measured(self) -> np.ndarray:
        """With a scanner's blur and grain, as the volumes of real things have them."""
        rng, values = self._rng, self.values
        if rng.random() < 0.6:
            grain = log_uniform(rng, 0.005, 0.12) * torch.from_numpy(rng.standard_normal(self._shape, np.float32))
            values = values + grain * (1 if rng.random() < 0.3 else values.clamp(max=1))
        if rng.random() < 0.15:
            values = values + log_uniform(rng, 0.01, 0.15) * (1 + 0.3 * self._field(40))
        sigmas = log_uniform(rng, 0.25, 1.3) * np.array([log_uniform(rng, 1, 2) if rng.random() < 0.2 else 1, 1, 1])
        taps = np.exp(-0.5 * (np.arange(-5, 6) / sigmas[:, None]) ** 2)
        return ctsdk.convolved(values.numpy(), list(taps / taps.sum(axis=1, keepdims=True))).clip(0)

    def _material(self, empty: float = 0) -> Tensor:
        return torch.tensor(0.0 if self._rng.random() < empty else float(self._rng.choice(self._materials)))

    def _rotation(self, upright: bool) -> Tensor:
        turn = Rotation.from_rotvec([self._rng.uniform(0, 7), 0, 0]) if upright else Rotation.random(rng=self._rng)
        return torch.tensor(turn.as_matrix(), dtype=torch.float32)

    def _frame(self, places: Tensor, middle: np.ndarray) -> Tensor:
        """`places` along a shape's own axes."""
        order = self._rng.permutation(3) if self._rng.random() < 0.5 else np.arange(3)
        aligned = self._aligned and self._rng.random() < 0.85
        turn = self._common[order] if aligned else self._rotation(upright=self._rng.random() < 0.2)
        return torch.einsum("ab,bzyx->azyx", turn, places - torch.tensor(middle).float()[:, None, None, None])

    def _solid(self, places: Tensor, middle: np.ndarray, radii: np.ndarray, small: bool = False) -> Tensor:
        """An ellipsoid, a cylinder or a box."""
        local, sizes = self._frame(places, middle), torch.tensor(radii).float()[:, None, None, None]
        flat = self._rng.choice([0, 0, 0, 0, 1, 3] if small else [0, 1, 1, 3, 3] if self._aligned else [0, 0, 1, 3])
        distances = list(local[:flat].abs() - sizes[:flat])
        if flat < 3:
            scaled = local[flat:] / sizes[flat:]
            radius, slope = (v.square().sum(0).sqrt() + 1e-6 for v in (scaled, scaled / sizes[flat:]))
            distances.append((radius - 1) * radius / slope)
        return torch.stack(distances).amax(0)

    def _field(self, size: float) -> Tensor:
        """Smooth noise of deviation about 1, whose features are `size` voxels apart."""
        counts = [int(2 * side / size) + 3 for side in self._shape]
        knots = torch.from_numpy(self._rng.standard_normal(counts, np.float32))
        for axis, (count, side) in enumerate(zip(counts, self._shape, strict=True)):
            offsets = torch.arange(side)[:, None] * 2 / size + 1 - torch.arange(count)
            knots = torch.tensordot(F.normalize(torch.exp(-offsets.square() / 1.5)), knots, ([1], [axis])).movedim(
                0, axis
            )
        return knots

    def _pattern(self) -> Tensor:
        """From 0 to 1: grains, sheets, vessels, or a lattice of walls or struts."""
        rng = self._rng
        size, half = self._zoom * log_uniform(rng, 5, 45), self._zoom * log_uniform(rng, 0.5, 2.5)
        if (kind := rng.integers(5)) < 3:
            fields = [self._field(size) - rng.normal(0, 0.5) for _ in range(1 + (kind == 2))]
            distances = [f / _length(torch.gradient(f)).clamp(min=1e-4) for f in fields]
            distance = distances[0] if kind == 0 else _length(distances) - half
        else:
            local = self._frame(self._warped, rng.uniform(0, size, 3))
            walls = ((local % size - size / 2).abs() - min(half, size / 4))[rng.integers(3) if kind == 3 else 0 :]
            distance = walls.amin(0) if kind == 3 else walls.median(0).values
        return (0.5 - distance).clamp(0, 1)
