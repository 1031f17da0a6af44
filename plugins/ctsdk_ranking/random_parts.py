"""Random parts in random scanners, so that one model serves parts that it has never seen."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import ctsdk

VOXELS, VIEWS, REGIONS = 56, 64, 5
# Each material with the tubes that suit it, as kV, filter and its mm.
SOFT = (50, "Al", 0.2), (80, "Al", 1), (120, "Al", 0.5)
MEDIUM = (100, "Al", 2), (130, "Cu", 0.1), (160, "Cu", 1), (225, "Cu", 0.5)
HARD = (180, "Cu", 0.3), (225, "Sn", 1), (300, "Cu", 2), (450, "Cu", 3)
MATERIALS = {
    ("C2H4", 0.95): SOFT, ("C19H12O3", 1.3): SOFT, ("C2F4", 2.2): SOFT + MEDIUM, ("Mg", 1.74): SOFT + MEDIUM,
    ("Al", 2.7): SOFT + MEDIUM + HARD, ("Al2O3", 3.95): MEDIUM, ("Ti", 4.5): MEDIUM + HARD,
    ("Fe", 7.85): MEDIUM + HARD, ("Cu", 8.96): HARD, ("Ni", 8.9): HARD,
}  # fmt: skip


def random_task(seed: int, number: int, device: str | None = None) -> ctsdk.Task:
    """A part with regions of many sizes, the last of them all of it, and views from a sphere or a belt of it."""
    random = np.random.default_rng([seed, number])
    kinds = list(MATERIALS)
    main, insert = (kinds[index] for index in random.choice(len(kinds), 2, replace=False))
    tube = MATERIALS[main][random.integers(len(MATERIALS[main]))]
    fractions = _shape(random)
    materials = (ctsdk.Material(*main), ctsdk.Material(*insert))[: len(fractions)]
    # Scaled so that it is anything from faint to nearly opaque, along the side of a cube of its volume.
    side = _between(random, 0.15, 7) / materials[0].attenuation(0.45 * tube[0])
    grid = ctsdk.Grid(fractions.shape[1:], float(side / np.cbrt(fractions.sum())))
    part = ctsdk.Part(fractions, grid, materials)
    whole, solid = part.enclosure, np.argwhere(fractions[0] > 0.5 * fractions[0].max())
    centers = grid.point(random.choice(solid, REGIONS - 1))
    regions = [ctsdk.Ball.at(center, whole.radius * _between(random, 0.04, 0.5)) for center in centers]
    scanner = _scanner(random, whole.radius, *tube)
    pixel = (scanner.pixel_size or 0) * scanner.source_distances[1] / scanner.source_to_detector
    belt = 90 if random.random() < 0.7 else random.uniform(2, 45)
    task = ctsdk.make_task(
        part, scanner=scanner, candidates=VIEWS, elevation=(-belt, belt), device=device,
        defect_size=pixel * _between(random, 2.5, 12),
    )  # fmt: skip
    # Of a scan without a model, "all of it" is the ball that fills the detector.
    return replace(task, regions=(*regions, replace(whole, radius=whole.radius * random.uniform(1, 1.5))))


def _between(random: np.random.Generator, low: float, high: float) -> float:
    """Evenly spread on a logarithmic scale."""
    return float(low * (high / low) ** random.random())


def _shape(random: np.random.Generator) -> np.ndarray:
    """(material, z, y, x): a few solids, some of them hollow, with bores, and perhaps inserts of another material."""
    points = np.stack(np.meshgrid(*[np.linspace(-1, 1, VOXELS, dtype=np.float32)] * 3, indexing="ij"), axis=-1)
    frame, aligned = Rotation.random(None, random).as_matrix(), random.random() < 0.6

    def solid(spread: float, halves: list[float]) -> np.ndarray:
        """Roughly the signed distance, in voxels, to a box, a cylinder or an ellipsoid."""
        axes = random.permutation(frame) if aligned else Rotation.random(None, random).as_matrix()
        half, curved = np.array(halves, np.float32), random.choice([0, 2, 3], p=[0.45, 0.45, 0.1])
        local = np.abs((points - random.uniform(-spread, spread, 3)) @ axes.T, dtype=np.float32)
        faces = [local[..., axis] - half[axis] for axis in range(curved, 3)]
        if curved:
            radius = np.sqrt(sum((local[..., axis] / half[axis]) ** 2 for axis in range(curved)))
            faces.append((radius - 1) * half[:curved].min())
        return np.max(faces, axis=0) * (VOXELS / 2)

    def filled(distance: np.ndarray) -> np.ndarray:
        return np.clip(0.5 - distance, 0, 1)

    def rod() -> np.ndarray:
        width = _between(random, 0.04, 0.2)
        return filled(solid(0.35, [width, width, _between(random, 0.2, 1.2)]))

    body = np.zeros(points.shape[:3], np.float32)
    for index in range(random.integers(1, 6)):
        halves = [random.uniform(0.45, 0.7) if index == 0 else random.uniform(0.1, 0.6)]
        halves += [_between(random, 0.05, 0.7), random.uniform(0.1, 0.7)]
        distance = solid(0.35 if index else 0.05, random.permutation(halves).tolist())
        wall = random.uniform(1.5, 6) if random.random() < 0.3 else np.inf
        body = np.maximum(body, filled(distance) - filled(distance + wall))
    body *= filled((np.linalg.norm(points, axis=-1) - 0.95) * (VOXELS / 2))
    for _ in range(random.integers(0, 6)):
        if (drilled := body * (1 - rod())).sum() > 0.5 * body.sum():
            body = drilled
    inserts = np.max([rod() for _ in range(random.integers(1, 4))], axis=0) * body
    mixed = random.random() < 0.3 and 0 < inserts.sum() < 0.5 * body.sum()
    return np.stack([body - inserts, inserts]) if mixed else body[None]


def _scanner(random: np.random.Generator, radius: float, voltage: int, sheet: str, mm: float) -> ctsdk.Scanner:
    """A quarter of them are ideal. The others have blur and scatter."""
    pixels, near = int(random.integers(64, 129)), radius * _between(random, 3, 60)
    far = max(near * _between(random, 1.2, 8), near + 2 * radius)
    rig = ctsdk.Scanner(
        source_to_isocenter=near, source_to_detector=far, detector_shape=(pixels, pixels), voltage=voltage,
        filters={sheet: mm}, photons=_between(random, 5e3, 5e5), electronic_noise=random.uniform(0, 8),
    )  # fmt: skip
    pitch = rig.fitting_pixel_size(radius) * random.uniform(1.02, 1.4)
    if random.random() < 0.25:
        return rig.changed(pixel_size=pitch, scintillator={})
    blur = {
        "focal_spot": random.uniform(0, 1.5) * pitch / (far / near - 1),
        "detector_blur": random.uniform(0, 1.2) * pitch,
    }
    return rig.changed(
        pixel_size=pitch, **{key: min(value, 20) for key, value in blur.items()},
        detector_tail=random.uniform(0, 0.12), detector_tail_width=pitch * _between(random, 3, 12),
        scatter=_between(random, 0.01, 0.4), scatter_width=pitch * pixels * _between(random, 0.06, 0.4),
    )  # fmt: skip
