"""The outliner's training examples: films, cropped, framed and marked as people pass them on, and other pictures."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from ctsdk.chest.anatomy import LUNG_THRESHOLD, lung_mask
from ctsdk.chest.constants import MARGIN
from ctsdk.chest.dataset import Case
from ctsdk.chest.outliner import others
from ctsdk.chest.outliner.window import DEEPEST, KINDS, MAPS, SIDE, USUAL_SPAN, breadth, standardised
from ctsdk.chest.projection import VIEWS, WATER_ATTENUATION, View
from ctsdk.chest.synthesis import film
from ctsdk.chest.synthesis.cone import Paths, project
from ctsdk.chest.synthesis.labels import HEART_PLATE_MM
from ctsdk.chest.synthesis.noise import smooth_noise
from ctsdk.chest.synthesis.patient import LEAST_LUNG_MM, Patient, lung_box

FIELD, PIXEL_SIZE = 160, 2.75  # a film of 44 cm


class Example(NamedTuple):
    image: np.ndarray  # standardised
    kind: int
    inverted: bool
    mirrored: bool
    maps: np.ndarray  # (each of `MAPS`, 64, 64)


class _Chest(NamedTuple):
    """What is kept of a made-up chest, in 16 bits."""

    paths: dict[View, np.ndarray]
    slices: list[np.ndarray]


def _closed(hu: np.ndarray) -> np.ndarray:
    """A film reaches far below the scan, whose last slices are repeated there. So they must hold no lung."""
    ends = slice(np.argmax((hu > LUNG_THRESHOLD).any((1, 2))) + 4)
    hu[ends][lung_mask(hu)[ends]] = 0
    return hu


def _warped(images: Sequence[np.ndarray], side: int, matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The window of `side` pixels in which a step from edge to edge is `matrix` in the images."""
    offset = centre - 0.5 - matrix @ np.full(2, 0.5 - 0.5 / side)
    return np.array(
        [ndimage.affine_transform(i, matrix / side, offset, (side, side), order=1, mode="nearest") for i in images]
    )


def _window(box: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A close look at the box, or a first one at the whole picture."""
    span = USUAL_SPAN * np.exp(rng.normal(0, 0.06)) if rng.random() < 0.6 else rng.uniform(1.05, 2.4)
    length, turn = span * np.ptp(box, axis=0).max(), np.radians(rng.normal(0, rng.choice([2, 7])))
    matrix = length * np.exp(rng.normal(0, 0.03, 2)) * [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    return matrix, box.mean(axis=0) + rng.normal(0, 0.02 + 0.1 * max(span - USUAL_SPAN, 0), 2) * length


def _passed_on(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crop a window's image around the box, which is in its pixels, and perhaps add a border and annotations."""
    reach = box + np.ptp(box, axis=0).max() * rng.uniform(-0.03, rng.choice([0.25, 0.6]), (2, 2)) * [[-1], [1]]
    if rng.random() < 0.3:
        image = others.annotated(image, rng)
    film.mark(image, rng)
    seen = np.zeros(image.shape, bool)
    seen[tuple(slice(*ends) for ends in reach.round().clip(0).astype(int).T)] = True
    if rng.random() < 0.25:
        inner = ndimage.rotate(seen.astype(np.uint8), rng.normal(0, 4), reshape=False, order=0) > 0
        image = np.where(inner, image, rng.choice([0, 0, 1, rng.random()]))
        seen = ndimage.maximum_filter(seen, rng.integers(3, 50, 2))
    return standardised(image, seen)


def _film(paths: Paths, box: np.ndarray, view: View, rng: np.random.Generator) -> np.ndarray:
    kind = rng.random()
    if kind < 0.1:  # as `drr` makes them
        return paths.water / paths.water.max() if kind < 0.07 else 1 - np.exp(-WATER_ATTENUATION * paths.water)
    # Real ribs and vessels are finer than a scan of 2.5 mm holds, so they stand out more.
    fine = smooth_noise(rng, (FIELD, FIELD), int(rng.choice([40, 80]))) * np.sqrt(paths.lung) * rng.uniform(0, 0.25)
    paths = paths._replace(water=(paths.water + fine).clip(0), bone=paths.bone * np.exp(rng.uniform(0, 0.7)))
    return film.exposed(paths, box, view, PIXEL_SIZE, rng)


def _maps(paths: Paths, other: Paths) -> np.ndarray:
    """One view cannot tell how deep a chest is, but it can tell how much of the other view's breadth a ray crosses."""
    deepest = DEEPEST * PIXEL_SIZE * max(breadth(other.lung > LEAST_LUNG_MM, other.lung), 1)
    outlines = paths.lung / (2 * LEAST_LUNG_MM), paths.aerated / (2 * LEAST_LUNG_MM), paths.heart / HEART_PLATE_MM
    return np.array([*outlines, paths.lung / deepest, paths.aerated / deepest]).clip(0, 1)


def _made_up(case: Case, count: int, seed: Sequence[int]) -> list[_Chest]:
    patient, rng, chests = Patient(_closed(case.read(MARGIN))), np.random.default_rng(seed), []
    for _ in range(count):
        chest = patient.relative(
            rng, standing=rng.random() < 0.75, sharpened=True, diseased=0.5, size=FIELD, voxel_size=PIXEL_SIZE
        )
        paths = project(chest.density, chest.labels, PIXEL_SIZE, rng)
        z, y, x = rng.integers(45, FIELD - 45, 3)
        slices = [each.astype("f2") for each in (chest.density[z], chest.density[::-1, y], chest.density[::-1, :, x])]
        chests.append(_Chest({view: np.array(paths[view], np.float16) for view in VIEWS}, slices))
    return chests


class Examples:
    """Examples from a pool of about so many `chests`, which are made up from the cases."""

    def __init__(self, cases: Sequence[Case], chests: int, seed: int, workers: int = 0) -> None:
        counts, seeds = [-(-chests // len(cases))] * len(cases), [(seed, number) for number in range(len(cases))]
        with ProcessPoolExecutor(workers) if workers else ThreadPoolExecutor(1) as pool:
            self._chests = [chest for made in pool.map(_made_up, cases, counts, seeds) for chest in made]

    def batch(self, size: int, rng: np.random.Generator) -> list[torch.Tensor]:
        """Each field of `Example`, stacked."""
        return [torch.tensor(np.array(part)) for part in zip(*(self.draw(rng) for _ in range(size)), strict=True)]

    def draw(self, rng: np.random.Generator) -> Example:
        chest, view = self._chests[rng.integers(len(self._chests))], VIEWS[int(rng.random() < 0.42)]
        paths, inverted, mirrored = Paths(*chest.paths[view].astype(np.float32)), *(rng.random(2) < (0.15, 0.35))
        box, kind, other = lung_box(paths), KINDS.index(view), rng.random() / 0.2
        if other < 0.4:
            image = others.ct_slice(chest.slices[rng.choice(3, p=[0.55, 0.33, 0.12])].astype(np.float32), rng)
        else:
            image = others.pattern(rng) if other < 0.75 else _film(paths, box, view, rng)
        if 0.9 < other < 1:  # the abdomen or the neck, with the edge of the lungs
            box = box.mean(axis=0) + 0.6 * (box - box.mean(axis=0)) + [rng.choice([-0.7, 0.65]) * np.ptp(box[:, 0]), 0]
        matrix, centre = _window(box, rng)
        corners = (box - centre) @ np.linalg.inv(matrix).T * SIDE + SIDE / 2
        image = _passed_on(_warped([image], SIDE, matrix, centre)[0], corners, rng)
        maps = np.zeros((len(MAPS), SIDE // 2, SIDE // 2), np.float32)
        if other < 1:
            kind, image = KINDS.index("other"), np.rot90(image, int(rng.integers(1, 4)) * (0.75 <= other <= 0.9))
        else:
            full = _maps(paths, Paths(*chest.paths[VIEWS[view == "pa"]].astype(np.float32)))
            maps = _warped(list(ndimage.gaussian_filter(full, (0, 0.8, 0.8))), SIDE // 2, matrix, centre)
        if mirrored:
            image, maps = image[:, ::-1], maps[..., ::-1]
        return Example(-image if inverted else image, kind, bool(inverted), bool(mirrored), maps)
