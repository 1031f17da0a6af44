"""Parting a volume into material, the air around it, voids and inclusions.

With the local levels of air A and material M, a grey value v is the share f = (v - A) / (M - A) of material. The
surface is at f = 1/2. Voids are the cores of 1 - f, and inclusions those of f - 1, that stand out from the noise.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from ctsdk._base.errors import CtsdkError
from ctsdk._base.filters import blur_volume
from ctsdk._base.threads import one_blas_thread
from ctsdk.data.volume import Volume
from ctsdk.surfaces.blocks import Block, Window, in_blocks
from ctsdk.surfaces.field import Field, Tiles, tiled
from ctsdk.surfaces.levels import Levels, fit_levels
from ctsdk.surfaces.morphology import cores, dilated
from ctsdk.surfaces.runs import Runs

FEWEST_VOXELS = 8  # along each axis
# Shares of the contrast. Rings and streaks reach about half of these, and hardening brightens corners.
FAINTEST_VOID, FAINTEST_INCLUSION = 0.15, 0.3
FAINT_PART = 0.6  # of the threshold: so much is enough where it joins a voxel that is above that
VOID, WIDE, DENSE, CLEAR = 1, 2, 4, 8  # bits of a voxel's class
OUTSIDE = -1


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`labels` are `OUTSIDE` for the air around the part, 0 in its material, and from 1 up for each void or inclusion.

    `signs[label]` is -1 for a void and 1 for an inclusion. `threshold` is in standard deviations of the noise.
    """

    field: Field
    labels: Runs
    signs: np.ndarray
    levels: Levels
    threshold: float

    def label_at(self, points: np.ndarray) -> np.ndarray:
        return self.labels.at(self.field.grid.index(points))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (n, 3) points lies in the volume."""
        low, high = self.field.grid.bounds
        return ((points >= low) & (points <= high)).all(axis=1)

    def in_part(self, points: np.ndarray) -> np.ndarray:
        """Whether each lies in the material, or in one of its voids."""
        return self.holds(points) & (self.label_at(points) != OUTSIDE)

    @property
    def volume(self) -> float:
        """The mm³ of the part with its voids."""
        air, grid = self.labels[self.labels.values == OUTSIDE], self.field.grid
        return float((grid.size - (air.stops - air.starts).sum()) * grid.spacing.prod())

    def opened(self, voids: np.ndarray) -> Segmentation:
        """With the labels `voids` taken as air around the part."""
        values = np.where(np.isin(self.labels.values, voids), np.int32(OUTSIDE), self.labels.values)
        return replace(self, labels=replace(self.labels, values=values))


def _classified(levels: Levels, threshold: float, shape: tuple[int, ...], block: Block) -> tuple[Tiles, np.ndarray]:
    share, reach = blur_volume(block.values, levels.smoothing), levels.reach
    air = levels.spread(levels.air, block.outer)
    share -= air
    share /= np.subtract(levels.spread(levels.material, block.outer), air, out=air)
    lost, least = np.minimum(1 - share, 1), levels.spread((threshold * levels.noise).clip(FAINTEST_VOID), block.outer)
    void = cores(lost, np.minimum(FAINT_PART * least, 0.5), 0.5, reach)
    clear = lost > np.minimum(least, 0.9)
    # Air is wide near where it is free of blur, or far from material, as in foam. What is narrow may be a crack.
    wide = dilated((lost > 0.9) | ~dilated(lost < 0.5, reach), reach + 2)
    _mark_border(wide, block.outer, shape, reach + 2)
    classes = void * (VOID + WIDE * wide.view(np.uint8) + CLEAR * clear.view(np.uint8))
    detailed = dilated(void, reach) & dilated(~void, reach)
    if lost.min() < -FAINTEST_INCLUSION:
        least = np.maximum(least, FAINTEST_INCLUSION)
        dense = cores(-lost, FAINT_PART * least, 0.5, reach)
        classes += dense * (DENSE + CLEAR * (-lost > least).view(np.uint8))
        detailed |= dilated(dense, reach)
    return tiled(block.window, share[block.inner], detailed[block.inner]), classes[block.inner]


def _mark_border(mask: np.ndarray, window: Window, shape: tuple[int, ...], width: int) -> None:
    """The air between a part and the end of the volume is no crack, however narrow."""
    for axis, (part, count) in enumerate(zip(window, shape, strict=True)):
        indices = np.arange(part.start, part.stop)
        mask.swapaxes(0, axis)[(indices < width) | (indices >= count - width)] = True


def _labelled(runs: Runs) -> tuple[Runs, np.ndarray]:
    """Wide air that reaches two faces of the volume is outside. A void that one face cuts stays a void."""
    labels, signs = np.zeros(len(runs.values), np.int32), [0]
    wide = runs[is_wide := runs.values & WIDE > 0]
    boxes = wide.boxes(groups := wide.components())
    faces = (boxes[:, 0] == 0).sum(axis=1) + (boxes[:, 1] == runs.shape).sum(axis=1)
    labels[is_wide] = OUTSIDE * (faces >= 2)[groups]
    for sign, bit in (-1, VOID), (1, DENSE):
        some = runs[chosen := (runs.values & bit > 0) & (labels == 0)]
        groups = some.components()
        clear = np.bincount(groups, some.values & CLEAR) > 0
        labels[chosen] = ((len(signs) - 1 + np.cumsum(clear)) * clear)[groups]
        signs += [sign] * int(clear.sum())
    return replace(runs, values=labels)[labels != 0], np.array(signs)


@one_blas_thread()
def segment(volume: Volume, false_alarm: float = 0.01, iso_value: float | None = None) -> Segmentation:
    """Reads the volume twice, a slab at a time. Noise alone makes a void with a chance of at most `false_alarm`."""
    grid = volume.grid
    if not volume.placed:
        raise CtsdkError("The volume's file gives no voxel size. Say it in mm with `voxel_size`.")
    if min(grid.shape) < FEWEST_VOXELS:
        shape = " x ".join(map(str, grid.shape))
        raise CtsdkError(f"The volume has {shape} voxels, and its surface needs {FEWEST_VOXELS} along each axis.")
    field, levels, runs = Field.empty(grid), fit_levels(volume.data, iso_value), []
    threshold = -float(ndtri(false_alarm / grid.size))
    halo = math.ceil(3 * levels.smoothing) + 2 * levels.reach + 2
    for blocks in in_blocks(volume.data, halo, partial(_classified, levels, threshold, grid.shape), "Segmenting"):
        slices = blocks[0][0][0][0]
        classes = np.zeros((slices.stop - slices.start, grid.shape[1] + 1, grid.shape[2] + 1), np.uint8)
        while blocks:
            tiles, found = blocks.pop()
            field.add(tiles)
            classes[:, *tiles[0][1:]] = found
        runs.append(Runs.of(classes, slices.start, grid.shape))
        del classes
    return Segmentation(field, *_labelled(Runs.joined(runs)), levels, threshold)
