"""How much of each voxel is material, kept only near surfaces, so that memory grows with their area."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ctsdk._base.binning import summed
from ctsdk._base.compiling import jit
from ctsdk._base.memory import require_memory
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import unit
from ctsdk.surfaces.blocks import TILE, Window
from ctsdk.surfaces.morphology import dilated

# A byte stands for a share: in even steps up to a little above 1, and then in growing ones for dense inclusions.
# 0 and 1 are exact, and 0.5 is none of them, so that no surface runs through a voxel's centre.
STEPS, ZERO, KNEE, GROWTH = 127, 32, 192, 0.05
_codes = np.arange(256)
SHARES = ((_codes.clip(max=KNEE) - ZERO) / STEPS * np.exp(GROWTH * (_codes - KNEE).clip(0))).astype(np.float32)
AIR, SOLID = 0, 1  # the two tiles that stand for all uniform ones

_kernel: Any = jit(nogil=True, error_model="numpy")
Tiles = tuple[Window, np.ndarray, np.ndarray, np.ndarray]


@jit(inline="always")
def _share(index: np.ndarray, tiles: np.ndarray, z: int, y: int, x: int) -> float:
    return SHARES[tiles[index[z >> 2, y >> 2, x >> 2], z & 3, y & 3, x & 3]]


@_kernel
def _gather(index: np.ndarray, tiles: np.ndarray, z0: int, y0: int, x0: int, step: int, out: np.ndarray) -> None:
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                out[z, y, x] = _share(index, tiles, z0 + z * step, y0 + y * step, x0 + x * step)


@_kernel
def _interpolate(index: np.ndarray, tiles: np.ndarray, last: tuple, places: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        z, y, x = places[i, 0], places[i, 1], places[i, 2]
        z0, y0, x0, total = int(z), int(y), int(x), 0.0
        for corner in range(8):
            a, b, c = z0 + (corner >> 2), y0 + (corner >> 1 & 1), x0 + (corner & 1)
            weight = (1 - abs(z - a)) * (1 - abs(y - b)) * (1 - abs(x - c))
            total += weight * _share(index, tiles, min(a, last[0]), min(b, last[1]), min(c, last[2]))
        out[i] = total


@_kernel
def _cross(index: np.ndarray, tiles: np.ndarray, last: tuple, stride: int, out: np.ndarray) -> int:
    """Where lines along the axes, `stride` apart, pass 0.5: the place, the axis, and the way to the air."""
    count = 0
    for tz, ty, tx in np.ndindex(index.shape):
        for voxel in range(64 if index[tz, ty, tx] > SOLID else 0):
            z, y, x = 4 * tz + (voxel >> 4), 4 * ty + (voxel >> 2 & 3), 4 * tx + (voxel & 3)
            here = _share(index, tiles, z, y, x) - 0.5
            for axis in range(3):
                dz, dy, dx = int(axis == 0), int(axis == 1), int(axis == 2)
                if z + dz > last[0] or y + dy > last[1] or x + dx > last[2]:
                    continue
                there = _share(index, tiles, z + dz, y + dy, x + dx) - 0.5
                if here * there > 0 or z * (1 - dz) % stride or y * (1 - dy) % stride or x * (1 - dx) % stride:
                    continue
                if count < len(out):
                    part = here / (here - there)
                    out[count, 0], out[count, 1], out[count, 2] = z + dz * part, y + dy * part, x + dx * part
                    out[count, 3], out[count, 4] = axis, 1 if here > 0 else -1
                count += 1
    return count


@_kernel
def _advance(index: np.ndarray, tiles: np.ndarray, last: tuple, rays: np.ndarray, lengths: np.ndarray) -> None:
    """Lengthen each ray (start, step) until it passes from material to air; NaN if it leaves the volume first."""
    for i in range(len(rays)):
        length, inside = lengths[i], False
        while True:
            z = math.floor(rays[i, 0] + length * rays[i, 3] + 0.5)
            y = math.floor(rays[i, 1] + length * rays[i, 4] + 0.5)
            x = math.floor(rays[i, 2] + length * rays[i, 5] + 0.5)
            if not (0 <= z <= last[0] and 0 <= y <= last[1] and 0 <= x <= last[2]):
                length = np.nan
                break
            was_inside, inside = inside, _share(index, tiles, z, y, x) > 0.5
            if was_inside and not inside:
                break
            length += 3 if index[z >> 2, y >> 2, x >> 2] <= SOLID else 1
        lengths[i] = length


def tiled(window: Window, shares: np.ndarray, detailed: np.ndarray) -> Tiles:
    """A block for `Field.add`. Tiles are kept if they hold a `detailed` voxel, or are neither air nor material."""
    padding = [(0, -count % TILE) for count in shares.shape]
    shares, detailed = (np.pad(each, padding, "edge") for each in (shares, detailed))
    means = summed(shares, (TILE,) * 3) / TILE**3
    kept = summed(detailed, (TILE,) * 3) | ((means > 0.1) & (means < 0.8))
    chosen = shares.reshape(np.column_stack([kept.shape, (TILE,) * 3]).ravel()).transpose(0, 2, 4, 1, 3, 5)[kept]
    codes, dense = chosen * STEPS + ZERO, chosen > SHARES[KNEE]
    codes[dense] = KNEE + np.log(chosen[dense] / SHARES[KNEE]) / GROWTH
    return window, means > 0.5, kept, np.rint(codes).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Field:
    """0 in air, 1 in material, and more in what is denser. The surface is at 0.5.

    `index` has the number of one of `tiles` for each cube of 4³ voxels.
    """

    grid: Grid
    index: np.ndarray
    tiles: np.ndarray

    @classmethod
    def empty(cls, grid: Grid) -> Field:
        grid.require_memory(4 / TILE**3, "Finding the surface")
        uniform = np.array([np.full((TILE,) * 3, code, np.uint8) for code in (ZERO, ZERO + STEPS)])
        return cls(grid, np.zeros([-(-count // TILE) for count in grid.shape], np.int32), uniform)

    @classmethod
    def of(cls, shares: np.ndarray, grid: Grid) -> Field:
        """Of shares without noise, such as a model's."""
        field, whole = cls.empty(grid), tuple(slice(0, count) for count in grid.shape)
        field.add(tiled(whole, shares, dilated(shares > 0.01, 1) & dilated(shares < 0.99, 1)))
        return field

    def add(self, block: Tiles) -> None:
        window, solid, kept, codes = block
        require_memory(2 * codes.size, "The surfaces of this volume", "Inspect a part of it, or bin it.")
        numbers, known = solid.astype(np.int32), len(self.tiles)
        numbers[kept] = known + np.arange(len(codes))
        self.index[*(slice(part.start // TILE, -(-part.stop // TILE)) for part in window)] = numbers
        self.tiles.resize((known + len(codes), *codes.shape[1:]), refcheck=False)  # in place, without a copy
        self.tiles[known:] = codes

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        return self.index, self.tiles, tuple(count - 1 for count in self.grid.shape)

    def __getitem__(self, window: Window) -> np.ndarray:
        """The shares in a window, whose slices have one step."""
        z, y, x = (range(count)[part] for count, part in zip(self.grid.shape, window, strict=True))
        out = np.empty((len(z), len(y), len(x)), np.float32)
        _gather(self.index, self.tiles, z.start, y.start, x.start, z.step, out)
        return out

    def at(self, points: np.ndarray) -> np.ndarray:
        """Interpolated at (n, 3) points. Beyond the volume it goes on as it ends."""
        places = np.ascontiguousarray(np.nan_to_num(self.grid.index(points)).clip(0, self._arrays[2]), float)
        _interpolate(*self._arrays, places, out := np.empty(len(points), np.float32))
        return out

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Unit vectors towards the air, at points on the surface."""
        slopes = [(self.at(points - step) - self.at(points + step)) / step.sum() for step in np.diag(self.grid.spacing)]
        return unit(np.column_stack(slopes) + 1e-12)

    def crossings(self, stride: int) -> tuple[np.ndarray, np.ndarray]:
        """The points at which lines along the axes cross the surface, and from each a step of one voxel to the air."""
        found = np.empty((_cross(*self._arrays, stride, np.empty((0, 5), np.float32)), 5), np.float32)
        _cross(*self._arrays, stride, found)
        steps = np.diag(self.grid.spacing)[2 - found[:, 3].astype(int)] * found[:, 4:]
        return self.grid.point(found[:, :3]), steps

    def exits(self, points: np.ndarray, directions: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The mm at which each ray next leaves the material beyond `start`, to a voxel; NaN if it does not."""
        step = min(self.grid.voxel_size)
        rays = np.hstack([self.grid.index(points), (step * directions / self.grid.spacing)[:, ::-1]])
        _advance(*self._arrays, np.ascontiguousarray(rays, float), lengths := start / step)
        return lengths * step

    def coarse(self, factor: int) -> tuple[np.ndarray, Grid]:
        """Means over cubes of `factor` voxels, with all that is denser taken as material."""
        shape, side = np.array(self.grid.shape) // factor, max(64 // factor, 1)
        means = np.empty(shape, np.float32)
        for z, y in product(range(0, shape[0], side), range(0, shape[1], side)):
            shares = self[z * factor : (z + side) * factor, y * factor : (y + side) * factor, :]
            means[z : z + side, y : y + side] = summed(shares.clip(0, 1), (factor,) * 3) / factor**3
        sizes = np.multiply(self.grid.voxel_size, factor)
        return means, Grid.from_origin(shape, sizes, self.grid.point([(factor - 1) / 2] * 3))
