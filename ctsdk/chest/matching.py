"""Finding the chest in an image, by sliding the atlas over it at every scale.

What is compared is the direction of edges after the grey values are replaced by their ranks. A tone curve
therefore changes nothing, and inverting the image only changes the sign of the match.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage, stats

from ctsdk.chest.anatomy import spanned
from ctsdk.chest.atlas import Example
from ctsdk.chest.constants import SIZE, VOXEL_SIZE

CELL_MM = 10.0
CELLS = round(SIZE * VOXEL_SIZE / CELL_MM)
OVERHANG = 7  # cells by which a template may reach past the image
HEIGHTS_MM = np.geomspace(210, 700, 22)  # what the image's height may span
STRETCHES = (1.0, 1.15)  # lungs are taller when standing than in a scanner
SURROUND_MM = 15  # the chest wall counts as part of a template
FAINT_EDGE = 0.02  # in ranks per 5 mm; edges well above this all count the same
SOFTNESS = 0.02  # placements that match this much worse than the best get 1/e of its say


@dataclass(frozen=True, eq=False)
class Match:
    """`score` is a correlation. `box` holds the lungs, as for `Example.box`, in the image's pixels."""

    score: float
    box: np.ndarray


def resized(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(pixels, np.float32))
    return np.array(image.resize((int(shape[1]), int(shape[0])), Image.Resampling.BILINEAR))


def _ranks(pixels: np.ndarray) -> np.ndarray:
    return stats.rankdata(pixels).reshape(pixels.shape) / pixels.size


def _edges(ranks: np.ndarray, cells: Sequence[int]) -> np.ndarray:
    """Softly normalised gradients, (2, rows, columns)."""
    fine = resized(ranks, 2 * np.array(cells))
    gradient = np.array([ndimage.gaussian_filter(fine, 1, order, mode="nearest") for order in ((1, 0), (0, 1))])
    gradient /= np.sqrt((gradient**2).sum(axis=0) + FAINT_EDGE**2)
    return gradient.reshape(2, cells[0], 2, cells[1], 2).mean(axis=(2, 4))


class Templates:
    """The atlas of one view, ready to be slid over images."""

    def __init__(self, examples: Sequence[Example]) -> None:
        edges, weights, boxes = [], [], []
        for example in examples:
            # Where a scan ends inside the cube, its last row is repeated, since that edge is no anatomy.
            rows = np.flatnonzero(example.pixels.any(axis=1))
            ranks = _ranks(example.pixels[np.clip(np.arange(SIZE), rows[0] + 1, rows[-1] - 1)])
            chest = spanned(example.lungs)
            near = ndimage.distance_transform_edt(~chest) * VOXEL_SIZE <= SURROUND_MM
            for stretch in STRETCHES:
                cells = (CELLS + 2 * round(CELLS * (stretch - 1) / 2), CELLS)
                cut = (cells[0] - CELLS) // 2
                weights.append(resized(near, cells)[cut : cut + CELLS])
                edges.append(_edges(ranks, cells)[:, cut : cut + CELLS])
                boxes.append(example.box * cells / SIZE - (cut, 0))
        edge, weight = np.array(edges), np.array(weights)[:, None]
        unit = edge * weight / np.sqrt((edge**2 * weight).sum(axis=(1, 2, 3), keepdims=True))
        self.edges, self.weights = unit.reshape(len(unit), -1).T, weight.reshape(len(unit), -1).T
        self.boxes = np.array(boxes)

    def match(self, pixels: np.ndarray) -> tuple[Match, Match]:
        """The chest in the image as it is, and in its negative."""
        shape = np.array(pixels.shape)
        ranks = _ranks(resized(pixels, np.ceil(shape * min(1, 192 / shape[0]))))
        scores, corners, sizes = [], [], []
        for height in HEIGHTS_MM:
            cells = np.maximum(np.round(shape * height / shape[0] / CELL_MM), 1).astype(int)
            pad = np.maximum(OVERHANG, (CELLS - cells + 1) // 2)
            edges = _edges(ranks, cells)
            # Beyond the image there is average energy and no agreement, so a part of a chest scores less.
            energy = (edges**2).sum(axis=0)
            energy = np.pad(energy, pad[:, None], constant_values=energy.mean())
            edges = np.pad(edges, ((0, 0), *zip(pad, pad, strict=True)))
            products = sliding_window_view(edges, (2, CELLS, CELLS)).reshape(-1, 2 * CELLS**2) @ self.edges
            energies = sliding_window_view(energy, (CELLS, CELLS)).reshape(-1, CELLS**2) @ self.weights
            scores.append(products / np.sqrt(energies + 1))
            corners.append(np.indices(np.array(energy.shape) - CELLS + 1).reshape(2, -1).T - pad)
            sizes.append(np.broadcast_to(shape / cells, corners[-1].shape))
        score, corner, size = map(np.concatenate, (scores, corners, sizes))

        def blend(score: np.ndarray) -> Match:
            # A soft maximum lands between the steps, and does not jump when the image changes a little.
            say = np.exp(np.maximum((score - score.max()) / SOFTNESS, -60))
            say /= say.sum()
            box = say.sum(axis=1) @ (corner * size) + np.einsum(
                "ta,tca->ca", say.T @ size.astype(say.dtype), self.boxes
            )
            return Match(float(score.max()), box)

        return blend(score), blend(-score)
