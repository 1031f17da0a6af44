"""Measuring the voids and inclusions of a segmented volume.

Blur spreads a void but keeps its amount. So its volume is V = Σ (1 - f), over the voxels within the blur's reach that
are nearer to it than to anything else. That holds for pores and cracks that the voxels do not resolve, too.

For a small round pore most of those voxels add only noise. Weighted by w = exp(-r² / 2s²) about its centre, a ball of
radius R under the blur b gives Σ w (1 - f) = (2π s²)^(3/2) P(3/2, R² / 2(s² + b²)), which is solved for R.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import gammainc, gammaincinv

from ctsdk._base.compiling import jit
from ctsdk._base.progress import track
from ctsdk.inspection.findings import Defect
from ctsdk.surfaces.points import SurfacePoints
from ctsdk.surfaces.segmentation import OUTSIDE, Segmentation
from ctsdk.surfaces.shapes import Shape

MOST_VOXELS = 2**21  # of the box around one defect; of a larger one, every nth is taken
MOST_OUTLINE = 3000
RESOLVED = 5  # times the blur: what is thicker has its true size at half its contrast
NINE_IN_TEN = 1.28  # standard deviations


@jit(nogil=True)
def _gathered(labels: np.ndarray, own: int, amounts: np.ndarray, ball: np.ndarray, out: np.ndarray) -> bool:
    """Copies the defect's `amounts` to `out`, and tells if it touches the outside. `ball` has offsets in reach."""
    nz, ny, nx = labels.shape
    squares, is_open = np.full((2, nz, ny, nx), 255), False  # the distances to it, and to anything else
    for z, y, x in np.ndindex(labels.shape):
        label = labels[z, y, x]
        if label != 0:
            whose, is_rim = int(label != own), False
            squares[whose, z, y, x] = 0
            for k in range(1, 7):
                a, b, c = z + ball[k, 0], y + ball[k, 1], x + ball[k, 2]
                if 0 <= a < nz and 0 <= b < ny and 0 <= c < nx:
                    is_rim |= labels[a, b, c] != label
                    is_open |= label == own and labels[a, b, c] == OUTSIDE
            for k in range(len(ball) if is_rim else 0):
                a, b, c = z + ball[k, 0], y + ball[k, 1], x + ball[k, 2]
                if 0 <= a < nz and 0 <= b < ny and 0 <= c < nx:
                    squares[whose, a, b, c] = min(squares[whose, a, b, c], ball[k, 3])
    for z, y, x in np.ndindex(labels.shape):
        mine, other = squares[0, z, y, x], squares[1, z, y, x]
        if mine <= other and mine < 255:
            out[z, y, x] = amounts[z, y, x] * (0.5 if mine == other else 1.0)
    return is_open


def _ball(radius: float) -> np.ndarray:
    """Offsets with their squared lengths, the shortest first."""
    offsets = np.array(list(product(range(-int(radius), int(radius) + 1), repeat=3)))
    squares = np.square(offsets).sum(axis=1)
    return np.column_stack([offsets, squares])[np.argsort(squares)][: (squares <= radius**2).sum()]


def _windows(segmentation: Segmentation, room: int) -> Iterator[tuple[int, tuple[slice, ...]]]:
    runs, shape = segmentation.labels[segmentation.labels.values > 0], segmentation.field.grid.shape
    labels, firsts = np.unique(runs.values, return_index=True)
    boxes = runs.boxes(runs.values)[labels]
    lows, highs = (boxes[:, 0] - room).clip(0), (boxes[:, 1] + room).clip(0, shape)
    steps = np.ceil(((highs - lows).prod(axis=1) / MOST_VOXELS) ** (1 / 3)).astype(int)[:, None]
    lows += (runs[firsts].first_voxels() - lows) % steps  # so that the steps meet at least one of its voxels
    for label, low, high, (step,) in zip(*(each.tolist() for each in (labels, lows, highs, steps)), strict=True):
        yield label, tuple(slice(a, b, step) for a, b in zip(low, high, strict=True))


def _ball_volume(own: np.ndarray, center: np.ndarray, diameter: float, blur: float) -> float:
    width = 0.6 * diameter  # a little over the radius, since a ball's size shows most at its edge
    z, y, x = (np.exp(-(((np.arange(n) - at) / width) ** 2) / 2) for n, at in zip(own.shape, center, strict=True))
    share = min(max(own @ x @ y @ z / (2 * math.pi * width**2) ** 1.5, 1e-3), 0.9)
    return 4 / 3 * math.pi * (2 * (width**2 + blur**2) * float(gammaincinv(1.5, share))) ** 1.5


def _is_flat(shape: Shape) -> bool:
    """Unlike a thin tube, which a few voxels may make look as full as a sheet."""
    thinnest, middle, _ = np.linalg.eigvalsh(np.cov((shape.voxels * shape.spacing).T) + np.eye(3) / 12)
    return bool(middle > 4 * thinnest)


def _sized(shape: Shape, own: np.ndarray, sign: int, blur: float) -> tuple[str, float, float]:
    """The kind, the volume in voxels, and the size of the contrast."""
    count, mass = int(np.count_nonzero(shape.mask)), float(own.sum(dtype=float))
    diameter = shape.across(count)
    if sign > 0:  # its contrast is unknown, but is its peak over the share of that which the blur leaves
        contrast = (
            shape.peak / float(gammainc(1.5, (diameter / blur) ** 2 / 8)) if diameter < RESOLVED * blur else shape.peak
        )
        return "inclusion", max(mass / contrast, 1), contrast
    mass = max(mass, count * shape.peak / 2)  # where its neighbours have most of the voxels around it
    is_wide = count > mass and diameter > RESOLVED * blur and shape.thickness > RESOLVED * blur
    if is_wide and shape.peak > 0.5:
        return "pore", count, min(shape.peak, 1)
    if shape.length > 1.5 * diameter and not is_wide and _is_flat(shape) and shape.is_sheet(blur):
        return "crack", mass, min(shape.peak, 1)
    if is_wide:
        return "cluster", mass, mass / count
    if shape.length < diameter + 1.5 and diameter < 2 * RESOLVED * blur and len(set(shape.spacing)) == 1:
        return "pore", _ball_volume(own, shape.center, max(diameter, 3 * blur), blur), 1
    return "pore", mass, 1


def buried_defects(segmentation: Segmentation, surface: SurfacePoints) -> list[Defect]:
    """In the volume's coordinates. Depths are beneath `surface`, or without one from the end of the volume."""
    grid, levels = segmentation.field.grid, segmentation.levels
    voxel = float(grid.spacing.prod() ** (1 / 3))
    spacing, origin, sizes = tuple(size / voxel for size in grid.voxel_size), grid.origin, grid.spacing
    balls, found, opened = {}, [], []
    for label, window in track(list(_windows(segmentation, levels.reach)), "Measuring defects"):
        sign, step, labels = int(segmentation.signs[label]), window[0].step, segmentation.labels.painted(window)
        amounts, blur = sign * (segmentation.field[window] - 1), max(levels.blur / step, 0.5)
        if step not in balls:
            balls[step] = _ball(max(levels.reach / step, 1))
        is_open = _gathered(labels, label, amounts, balls[step], own := np.zeros_like(amounts))
        shape = Shape((slice(0, None),) * 3, labels == label, amounts, spacing)
        kind, size, contrast = _sized(shape, own, sign, blur)
        first = np.array([part.start for part in window])
        center, rim = first + step * shape.center, origin + (first + step * shape.rim)[:, ::-1] * sizes
        diameter, length = shape.across(size), shape.sharp_length(blur)
        noise = levels.noise[*(center // levels.stride).astype(int)]
        rim = rim[:: 1 + len(rim) // MOST_OUTLINE]
        opened.append(is_open)
        found.append({
            "kind": kind, "position": tuple((origin + center[::-1] * sizes).tolist()),
            "diameter": diameter * step * voxel, "score": float(amounts[shape.mask].max() / noise),
            "contrast": float(sign * contrast), "length": max(length, diameter) * step * voxel,
            "sphericity": shape.sphericity(blur), "outline": rim if length >= diameter + 1 else None,
        })  # fmt: skip
    depths = _depths(found, surface, grid.bounds, voxel) * np.logical_not(opened)
    return [Defect(**each, depth=depth) for each, depth in zip(found, depths.tolist(), strict=True)]


def _depths(found: list[dict], surface: SurfacePoints, bounds: np.ndarray, voxel: float) -> np.ndarray:
    """A ball's is that of its centre less its radius. Any other defect's is that of the nearest voxel of its rim."""

    def beneath(points: np.ndarray) -> np.ndarray:
        return np.abs(surface.distances(points)) if len(surface) else np.abs(points[:, None] - bounds).min(axis=(1, 2))

    if not found:
        return np.empty(0)
    depths = beneath(np.array([each["position"] for each in found])) - [each["diameter"] / 2 for each in found]
    for number, each in enumerate(found):
        if (rim := each["outline"]) is not None:
            # First at a few points, and then around the shallowest of them.
            few = rim[:: math.isqrt(len(rim))]
            near = np.argsort(np.square(rim - few[beneath(few).argmin()]).sum(axis=1))[: 3 * len(few)]
            depths[number] = beneath(rim[near]).min() - voxel / 2
    return depths.clip(0)


def smallest_visible(segmentation: Segmentation) -> float | None:
    """The diameter in mm of the pore that is found 9 times in 10 at the worst place.

    That is close to the surface, where its blurred centre must lose half of the material, or in the most noise.
    """
    levels = segmentation.levels
    noise = float(np.quantile(levels.noise[levels.inside], 0.99))
    needed = max(0.5, segmentation.threshold * noise) + NINE_IN_TEN * noise
    # Its centre may also lie between voxels.
    blur = math.sqrt(levels.blur**2 + 1 / 12) * max(segmentation.field.grid.voxel_size)
    return blur * math.sqrt(8 * gammaincinv(1.5, needed)) if needed < 1 else None
