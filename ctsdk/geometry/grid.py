"""A box of voxels, aligned with the world's axes."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctsdk._base.errors import CtsdkError
from ctsdk._base.memory import available_memory, require_memory

Triple = tuple[float, float, float]

SI_PREFIXES = {
    "yocto": -24, "zepto": -21, "atto": -18, "femto": -15, "pico": -12, "nano": -9, "micro": -6, "milli": -3,
    "centi": -2, "deci": -1, "": 0, "hecto": 2, "kilo": 3, "mega": 6, "giga": 9, "tera": 12, "peta": 15, "exa": 18,
    "zetta": 21, "yotta": 24,
}  # fmt: skip
MM_PER_UNIT = {"å": 1e-7, "nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3, "in": 25.4, "micron": 1e-3}
# The lengths of OME-Zarr.
MM_PER_UNIT |= {f"{prefix}meter": 10.0 ** (power + 3) for prefix, power in SI_PREFIXES.items()}
MM_PER_UNIT |= {"angstrom": 1e-7, "inch": 25.4, "foot": 304.8, "yard": 914.4, "mile": 1609344.0, "parsec": 3.0856776e19}


def mm_per(unit: str) -> float | None:
    """The length of a unit, also as `µm`, `Microns` or `metre`; None if it is not one of length."""
    name = unit.strip().casefold().replace("\u03bc", "u").replace("metre", "meter").replace("inches", "inch")
    return MM_PER_UNIT.get(name.removesuffix("s") if len(name) > 3 else name)


def triple(value: ArrayLike, name: str) -> Triple:
    """Three finite numbers."""
    try:
        a, b, c = (float(number) for number in np.asarray(value, dtype=float))
    except TypeError, ValueError:
        raise CtsdkError(f"{name} must be three numbers, not {value!r}.") from None
    if not all(map(math.isfinite, (a, b, c))):
        raise CtsdkError(f"{name} must be finite, not {value!r}.")
    return a, b, c


@dataclass(frozen=True, init=False)
class Grid:
    """A box of voxels, aligned with the world's axes. Indexing with slices gives a part of it.

    Args:
        shape: The number of voxels in array order, (z, y, x).
        voxel_size: In mm: one number, or three in array order.
        center: The middle of the box as a point, (x, y, z) in mm.

    >>> grid = ctsdk.Grid((10, 20, 40), voxel_size=0.5)
    >>> grid.extent.tolist()
    [20.0, 10.0, 5.0]
    >>> grid.point([0, 0, 0]).tolist()
    [-9.75, -4.75, -2.25]
    """

    shape: tuple[int, int, int]
    voxel_size: Triple
    center: Triple

    def __init__(self, shape: ArrayLike, voxel_size: ArrayLike = 1.0, center: ArrayLike = (0, 0, 0)) -> None:
        counts = triple(shape, "A grid's shape")
        sizes = triple(np.repeat(voxel_size, 3) if np.ndim(voxel_size) == 0 else voxel_size, "The voxel size")
        if any(count < 1 or count % 1 for count in counts):
            raise CtsdkError(f"A grid's shape must be three whole numbers from 1 up, not {shape!r}.")
        if min(sizes) <= 0:
            raise CtsdkError(f"The voxel size must be above 0 mm, not {voxel_size!r}.")
        object.__setattr__(self, "shape", tuple(int(count) for count in counts))
        object.__setattr__(self, "voxel_size", sizes)
        object.__setattr__(self, "center", triple(center, "A grid's centre"))

    @classmethod
    def from_origin(cls, shape: ArrayLike, voxel_size: ArrayLike, origin: ArrayLike) -> Grid:
        """The grid whose first voxel is centred on `origin` (x, y, z)."""
        return cls(shape, voxel_size, np.asarray(origin) - cls(shape, voxel_size).origin)

    @classmethod
    def around(cls, bounds: ArrayLike, voxel_size: float, margin: int = 0) -> Grid:
        """The smallest grid that holds the box `bounds` (low and high corner), plus `margin` voxels a side."""
        low, high = np.asarray(bounds, dtype=float)
        spacing = cls((1, 1, 1), voxel_size).spacing
        counts = np.maximum(np.ceil((high - low) / spacing - 1e-6), 1) + 2 * margin
        return cls(counts[::-1], voxel_size, (low + high) / 2)

    @property
    def size(self) -> int:
        """The number of voxels."""
        return math.prod(self.shape)

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size as x, y, z."""
        return np.array(self.voxel_size[::-1])

    @property
    def extent(self) -> np.ndarray:
        """The lengths of the box as x, y, z."""
        return self.spacing * self.shape[::-1]

    @property
    def origin(self) -> np.ndarray:
        """The centre of the first voxel."""
        return np.array(self.center) - (self.extent - self.spacing) / 2

    @property
    def bounds(self) -> np.ndarray:
        """The low and the high corner of the box."""
        return np.array(self.center) + np.outer([-0.5, 0.5], self.extent)

    @property
    def corners(self) -> np.ndarray:
        """The (8, 3) corners of the box."""
        return np.array(list(product(*self.bounds.T)))

    def coordinates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The voxel centres' x, y and z, shaped to broadcast against a volume."""
        x, y, z = (o + d * np.arange(n) for o, d, n in zip(self.origin, self.spacing, self.shape[::-1], strict=True))
        return x[None, None, :], y[None, :, None], z[:, None, None]

    def index(self, points: ArrayLike) -> np.ndarray:
        """Fractional (z, y, x) indices of points given as x, y, z."""
        return ((np.asarray(points) - self.origin) / self.spacing)[..., ::-1]

    def point(self, indices: ArrayLike) -> np.ndarray:
        """The points, as x, y, z, at (z, y, x) indices."""
        return self.origin + np.asarray(indices)[..., ::-1] * self.spacing

    def window(self, bounds: ArrayLike) -> tuple[slice, ...]:
        """Slices of the voxels that touch the box `bounds`. They are empty if none does."""
        low, high = np.clip(np.floor(self.index(bounds) + 0.5) + np.array([[0], [1]]), 0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def grown(self, bounds: np.ndarray) -> tuple[Grid, tuple[slice, ...]]:
        """With as many more voxels as it takes to cover `bounds`, and the window of this grid in that."""
        gaps = (self.bounds - bounds) * [[1], [-1]]
        before, after = np.ceil(gaps / self.spacing - 1e-3).clip(0)[:, ::-1]
        window = tuple(slice(int(start), int(start) + count) for start, count in zip(before, self.shape, strict=True))
        return Grid.from_origin(before + self.shape + after, self.voxel_size, self.point(-before)), window

    def __getitem__(self, window: tuple[slice, ...]) -> Grid:
        """The grid of `volume[window]`."""
        kept = [range(count)[part] for count, part in zip(self.shape, window, strict=True)]
        sizes = [size * indices.step for size, indices in zip(self.voxel_size, kept, strict=True)]
        return Grid.from_origin([len(r) for r in kept], sizes, self.point([r.start for r in kept]))

    def matches(self, other: Grid) -> bool:
        """Whether the voxels coincide, but for the rounding of file headers."""
        return self.shape == other.shape and np.allclose(self.bounds, other.bounds, 0, min(self.voxel_size) / 100)

    def require_memory(self, bytes_per_voxel: float, job: str) -> None:
        """Refuse a job on this grid that would not fit, naming a voxel size that would."""
        size = float(self.size) * bytes_per_voxel
        fits = max(self.voxel_size) * (size / max(available_memory(), 1)) ** (1 / 3) * 1.15
        shape = " x ".join(map(str, self.shape))
        require_memory(size, f"{job} on {shape} voxels", f"Use `voxel_size={fits:.2g}` or larger.")

    def describe(self) -> dict[str, Any]:
        """As JSON, and as the arguments that make this grid again."""
        return {"shape": list(self.shape), "voxel_size": list(self.voxel_size), "center": list(self.center)}
