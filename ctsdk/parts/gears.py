"""Three aluminium gears of 100 x 80 x 80 mm, after those of Schneider et al., whose models are not published.

Each lies within 55 mm of its centre, so that the paper's detector sees it whole from every side.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from ctsdk._base.errors import CtsdkError, suggest
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.physics.materials import Material

BOUNDS = np.array([[-50.0, -40.0, -40.0], [50.0, 40.0, 40.0]])
PORE_RADIUS, REGION_RADIUS = 1.0, 5.0

# Shapes are signed distances in mm, negative inside, at x and y of one slice and its z.
Slices = Callable[[float], np.ndarray]


def _toothed(outline: np.ndarray, teeth: int, height: float, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The distance to a closed anticlockwise curve (complex points), given teeth and stretched to the bounds."""
    from skimage.measure import points_in_poly

    along = np.concatenate([[0], np.cumsum(np.abs(np.diff(outline)))])
    even = np.linspace(0, 1, 4000, endpoint=False)
    outline = np.interp(even * along[-1], along, outline)
    tangents = np.roll(outline, -20) - np.roll(outline, 20)
    outline = outline - 1j * tangents / np.abs(tangents) * height * np.clip(np.cos(2 * np.pi * teeth * even), -0.5, 0.5)
    points = np.column_stack([outline.real, outline.imag])
    points = BOUNDS[0, :2] + (points - points.min(axis=0)) / np.ptp(points, axis=0) * np.ptp(BOUNDS[:, :2], axis=0)
    pixels = np.stack(np.broadcast_arrays(x, y), axis=-1)
    distance = KDTree(points).query(pixels, distance_upper_bound=6)[0].clip(max=6)
    return np.where(points_in_poly(pixels.reshape(-1, 2), points[::4]).reshape(distance.shape), -distance, distance)


def _heart(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    angle = np.linspace(-np.pi / 2, 3 * np.pi / 2, 2000)
    # A disc with a notch at the top and a point at the bottom.
    from_top = np.abs(angle - np.pi / 2)
    radius = 44 - 19 * np.exp(-((from_top / 0.3) ** 2)) - 9 * np.exp(-(((from_top - 2.45) / 0.5) ** 2))
    return _toothed(radius * np.exp(1j * angle), 26, 3.5, x, y)


def _heart_gear(x: np.ndarray, y: np.ndarray) -> Slices:
    """Straight teeth, a keyed bore, and a hole through each lobe."""
    bore = np.minimum(np.hypot(x, y + 4) - 9, np.maximum(np.abs(x) - 2.5, np.abs(y + 13) - 3))
    holes = np.minimum(bore, np.hypot(np.abs(x) - 26, y - 12) - 6.5)
    profile = np.maximum(_heart(x, y), -holes)
    return lambda z: np.maximum(np.maximum(profile, abs(z) - 40), np.sqrt(x**2 + y**2 + z**2) - 55)


def _round_heart_gear(x: np.ndarray, y: np.ndarray) -> Slices:
    """The heart rounded like a cushion, with a bore along it and one across."""
    profile = np.maximum(_heart(x, y), 4 - np.hypot(x + 24, y - 10))

    def distance(z: float) -> np.ndarray:
        scaled = np.array(np.broadcast_arrays(x / 55, y / 50, z / 40))
        slope = np.linalg.norm(scaled / np.array([55, 50, 40])[:, None, None], axis=0)
        radius = np.linalg.norm(scaled, axis=0)
        cushion = (radius - 1) * radius.clip(1e-6) / slope.clip(1e-9)
        return np.maximum(np.maximum(profile, cushion), 7 - np.hypot(y + 4, z))

    return distance


def _dent_gear(x: np.ndarray, y: np.ndarray) -> Slices:
    """An oval wheel with coarse teeth and a dent, on a hollow hub."""
    angle = np.linspace(0, 2 * np.pi, 2000)
    wheel, radius = _toothed(46 * np.cos(angle) + 36j * np.sin(angle), 14, 8, x, y), np.hypot(x, y)

    def distance(z: float) -> np.ndarray:
        body = np.minimum(np.maximum(wheel, abs(z) - 20), np.maximum(radius - 19, abs(z) - 40))
        dent = np.sqrt((x - 30) ** 2 + (y - 8) ** 2 + (z - 24) ** 2) - 13
        return np.maximum(body, -np.minimum(dent, radius - 10))

    return distance


# Each gear's shape, and the site of the pore in each variant.
GEARS: dict[str, tuple[Callable[..., Slices], list[tuple[float, float, float]]]] = {
    "heart-gear": (_heart_gear, [(16, -8, 6), (-36, 22, -10), (0, -27, 20), (-18, -10, -28), (39, 8, 0), (14, 20, 30)]),
    "round-heart-gear": (
        _round_heart_gear,
        [(10, 6, 14), (-34, 20, 6), (0, -26, -12), (-12, -8, -27), (36, 12, -8), (20, 26, 10)],
    ),
    "dent-gear": (_dent_gear, [(-26, 6, 4), (30, 8, 5), (0, 14.5, 30), (-8, -24, -12), (43, 0, -8), (-12, -9, -32)]),
}


def gear(name: str, variant: int, voxel_size: float) -> Part:
    key = name.lower().replace("_", "-")
    if key not in GEARS:
        raise CtsdkError(f"There is no phantom '{name}'.{suggest(name, GEARS)} The phantoms: {', '.join(GEARS)}.")
    shape, sites = GEARS[key]
    if variant not in range(len(sites)):
        raise CtsdkError(f"`variant` must be from 0 to {len(sites) - 1}, not {variant}.")
    if not 0 < voxel_size <= 5:
        raise CtsdkError(f"`voxel_size` must be above 0 and at most 5 mm, or the teeth vanish; not {voxel_size}.")
    grid = Grid.around(BOUNDS, voxel_size, margin=3)
    grid.require_memory(6, "The phantom")
    x, y, z = grid.coordinates()
    distance = shape(x[0], y[0])
    fractions = np.empty((1, *grid.shape), np.float32)
    for index, height in enumerate(z.ravel()):
        fractions[0, index] = np.clip(0.5 - distance(height) / voxel_size, 0, 1)
    a, b, c = map(float, sites[variant])
    return Part(fractions, grid, (Material("Al", 2.7),), (Ball(a, b, c, PORE_RADIUS),), (Ball(a, b, c, REGION_RADIUS),))
