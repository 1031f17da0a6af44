"""Diseases that take the place of lung: masses, effusions, consolidation, and the loss of a whole lung."""

import numpy as np

from ctsdk.chest.synthesis.labels import LEFT, LUNG, RIGHT
from ctsdk.chest.synthesis.noise import smooth_noise

Box = tuple[slice, ...]
MASS_DIAMETERS_MM = (20, 70)
_FAT = 0.85  # what is denser than this holds no air to replace


def _fill(density: np.ndarray, share: np.ndarray, rng: np.random.Generator) -> None:
    """Replace a share of each voxel's air by fluid or soft tissue."""
    density += share * (density < _FAT) * (np.float32(rng.uniform(1.0, 1.06)) - density)


def _extent(mask: np.ndarray) -> Box:
    spans = (np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(span[0], span[-1] + 1) if len(span) else slice(0, 2) for span in spans)


def add_mass(density: np.ndarray, labels: np.ndarray, rng: np.random.Generator, voxel_size: float) -> Box | None:
    """A lumpy ball somewhere in the lungs. Returns the box around it."""
    places = 4 * np.argwhere(labels[::4, ::4, ::4] & LUNG)
    if not len(places):
        return None
    centre = rng.choice(places) + rng.uniform(-2, 2, 3)
    radius = np.exp(rng.uniform(*np.log(MASS_DIAMETERS_MM))) / 2 / voxel_size
    box = tuple(slice(max(int(c - 1.3 * radius - 1), 0), min(int(c + 1.3 * radius + 3), len(density))) for c in centre)
    roughness = rng.uniform(0, 0.12)
    axes = zip(np.ogrid[box], centre, np.exp(rng.normal(0, roughness, 3)), strict=True)
    distance = np.sqrt(sum(np.square((line - middle) * stretch) for line, middle, stretch in axes))
    inside = radius * (1 + roughness * smooth_noise(rng, distance.shape, 4)) - distance + 0.5
    _fill(density[box], inside.clip(0, 1) * (labels[box] & (RIGHT | LEFT) > 0), rng)
    return box


def add_effusion(density: np.ndarray, side: np.ndarray, rng: np.random.Generator, standing: bool) -> None:
    """Fluid sinks to the base of an upright chest and to the back of a lying one, and climbs the wall."""
    box = _extent(side)
    z, y, x = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype=np.float32) for n in side[box].shape), indexing="ij", sparse=True
    )
    if standing:
        depth = rng.uniform(-0.7, 0.3) + rng.uniform(0.1, 0.45) * (x**2 + y**2) - z
    else:
        depth = y - rng.uniform(0.3, 0.9) - rng.uniform(0, 0.4) * z + rng.uniform(0, 0.3) * x**2
    _fill(density[box], (depth * len(z) / 2 + 0.5).clip(0, 1) * side[box], rng)


def add_consolidation(density: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> None:
    """Patches, from ground glass to airless."""
    box = _extent(lungs)
    shape = lungs[box].shape
    patches = smooth_noise(rng, shape, int(rng.integers(3, 7))) + rng.uniform(0.2, 0.9) * smooth_noise(rng, shape, 18)
    share = ((patches - rng.uniform(-0.5, 1.5)) * rng.uniform(0.4, 2)).clip(0, rng.uniform(0.3, 1))
    _fill(density[box], share * lungs[box], rng)


def remove_lung(density: np.ndarray, side: np.ndarray, rng: np.random.Generator) -> None:
    """After a pneumonectomy or a collapse, fluid and tissue fill that side."""
    _fill(density, side, rng)
