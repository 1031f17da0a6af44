"""Segmenting the difference volume into indications, and telling what each is."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

import ctsdk
from ctsdk import Shape, cores
from ctsdk_inspect.volume import MOST_SHRINKAGE, DifferenceVolume

FAINTEST_VOID, FAINTEST_INCLUSION = 0.025, 0.1  # of the material; the model's own errors reach about half of these
CLEAR = 0.8  # of a void that the voxels resolve
SOLID = 0.08  # from here up, a change of the surface is looked at
BLEED, SHADOW = 0.3, 0.05  # of a fixture's attenuation
STREAK = 0.1  # of what the volume holds on the surface
LEAST_MASS = 2.5  # voxels; what is smaller is left to the matched filter
SAME, OTHER = 0.07, 0.13  # within the first a material attenuates like the part, and beyond the second it does not


@dataclass(frozen=True, eq=False)
class Indication:
    """A `kind` of defect, or "deviation", or "unknown" for what may be a defect or a fixture."""

    kind: str
    shape: Shape
    sign: int
    is_open: bool = False


def _shadow(values: np.ndarray) -> np.ndarray:
    """What dense material may feign around it: it blurs, and its own hardening reaches a few voxels further."""
    return BLEED * ndimage.maximum_filter(values.clip(0), 5) + SHADOW * ndimage.maximum_filter(values.clip(0), 11)


class Indications:
    """After it is made, `found` holds them."""

    def __init__(self, examination: ctsdk.Examination, volume: DifferenceVolume) -> None:
        self._examination, self._volume, self._size = examination, volume, examination.defect_size / volume.voxel
        self._axes, self.blur = 2 if examination.flat else 3, math.hypot(examination.blur / volume.voxel, 0.5)
        model, fitted = examination.model, volume.fitted
        around = ndimage.maximum_filter(fitted, 5).clip(model.faintest) if len(model.channels) > 1 else np.float32(1)
        self._nominal, self._real = volume.nominal / around, (fitted + volume.values) / around
        self._change, self._values = self._real - self._nominal, volume.values / around
        self._interior = (np.minimum(fitted, volume.nominal) > 0.8 * around) & (volume.seen > 0)
        self._taken = np.zeros(volume.grid.shape, bool)
        self.found: list[Indication] = []
        self._streaks: np.ndarray = np.zeros_like(fitted)
        outside = self._change * ~self._interior
        self._beside = np.maximum(_shadow(outside), ndimage.maximum_filter(outside.clip(0, 0.5), 5))
        self._find_extra()
        self._find_buried(1, FAINTEST_INCLUSION)
        self._beside = _shadow(self._values)
        self._find_missing(-self._change > 0.5, CLEAR)
        # Faces that are off and clear voids leave streaks, and large ones also pull at the fitted attenuation.
        clear = np.abs(self._values) * (self._taken & (fitted > 0.5))
        pull = float(clear.sum() / max(fitted.sum(), 1))
        skins = np.abs(self._values) * (self._taken | ~self._interior)
        self._streaks = STREAK * ndimage.maximum_filter(skins.clip(max=0.5), 11) + pull
        self._find_missing(cores(-self._change, SOLID + pull, 0.5, 2), 1.5 * SOLID + pull)
        self._find_buried(-1, FAINTEST_VOID)

    def _add(self, kind: str, shape: Shape, sign: int, is_open: bool = False) -> None:
        self.found.append(Indication(kind, shape, sign, is_open))
        self._take(shape)

    def _take(self, shape: Shape) -> None:
        self._taken[shape.window] |= ndimage.binary_dilation(shape.near)

    def _reach(self, shape: Shape, volume: np.ndarray, solid: bool) -> float:
        """How far the shape gets from where `volume` is not `solid`, looking a little beyond the defect size."""
        room = math.ceil(self._size)
        window = tuple(slice(max(part.start - room, 0), part.stop + room) for part in shape.window)
        inside = (volume[window] > 0.5) == solid
        if inside.all():
            return math.inf
        return float(ndimage.distance_transform_edt(inside)[*(shape.voxels - [w.start for w in window]).T].max())

    def _is_deep(self, shape: Shape, sign: int) -> bool:
        """Whether one surface is further than the defect size from the other, or a ball of that size fits between."""
        reaches = self._reach(shape, self._nominal, sign < 0), self._reach(shape, self._real, sign > 0)
        return max(shape.thickness - 0.5, *reaches) >= max(self._size, 2)

    def _find_missing(self, mask: np.ndarray, faintest: float) -> None:
        """Voids at the surface, and clear ones. The fitted surface has taken up some, so all the change counts."""
        least = 0.7 * self._size**self._axes * (math.pi / 12 if self._axes == 3 else math.pi / 8)  # nearly a half ball
        lost = -self._change
        for shape in Shape.connected(mask & (lost > self._beside / 2) & ~self._taken, lost):
            if shape.mass < min(least, LEAST_MASS) or shape.peak < faintest:
                continue
            is_open, is_cut = self._is_open(shape), self._is_cut(shape)
            if shape.peak > 0.5 and not is_open:
                self._add("crack" if is_cut else "pore", shape, -1)
            elif shape.peak > 0.5 and self._is_deep(shape, -1):
                # Blur thins the model's corners too, so there a smaller change is all of the material.
                gone = (shape.amounts > 0.7 * self._nominal[shape.window]) & (shape.amounts > 0.3)
                shape = replace(shape, mask=shape.mask | (gone & ndimage.binary_dilation(shape.near)))
                self._add("crack" if is_cut and shape.thickness < self._size else "missing", shape, -1, True)
            elif is_open and not is_cut:
                # A cavity is compact and deep for its width, unlike a face that is off.
                width = math.sqrt(max(shape.length**2 - (2.35 * self.blur) ** 2, 1))
                depth = shape.mass / (math.pi / 4 * width**2 if self._axes == 3 else width)
                if depth > width / 8 and shape.fullness(self.blur) > 0.6 and shape.mass > least:
                    self._add("missing", shape, -1, True)
                elif shape.peak > 0.5 or self._is_shallow(shape):
                    self._add("deviation", shape, -1, True)

    def _is_open(self, shape: Shape) -> bool:
        """Whether the surface cuts it. Blur hides that of a small one, whose centre's depth then tells."""
        if shape.is_round(self.blur):
            center = self._volume.grid.point(shape.center[None])
            return bool(self._examination.nominal.depths(center)[0] < (shape.diameter / 2 + 0.5) * self._volume.voxel)
        nominal = self._nominal[shape.window]
        beyond = ndimage.minimum_filter(nominal, footprint=ndimage.generate_binary_structure(3, 1))
        return bool((nominal + beyond)[shape.mask].min() / 2 < 0.6)

    def _is_shallow(self, shape: Shape) -> bool:
        """Whether it lies on the surface, and not beneath it."""
        if shape.is_sheet(self.blur):
            return self._reach(shape, self._nominal, True) < self._size + 2 * self.blur
        return bool(self._nominal[shape.window][shape.mask].mean() < 0.85)

    def _is_cut(self, shape: Shape) -> bool:
        """Whether it is a sheet with material on both sides."""
        if not shape.is_sheet(self.blur):
            return False
        steps = shape.normal * (shape.thickness / 2 + 1)
        sides = [ctsdk.sample(self._real, shape.voxels + side * steps) > 0.5 for side in (-1, 1)]
        thin = np.ptp((shape.voxels - shape.center) @ shape.normal) < shape.length / 2  # or it has no one normal
        return bool(thin and np.mean(sides[0] & sides[1]) > 0.4)

    def _find_extra(self) -> None:
        """Material that is like the part's, touches it, and ends within the field of view. All else is a fixture."""
        volume, added = self._volume, self._change.clip(0) * (self._nominal < 0.6)
        # In a gap that the fitted surface has nearly closed, fit and volume may each put the material.
        moved = ndimage.maximum_filter(volume.fitted - volume.nominal, 3) > 0.5 * volume.nominal.max()
        dense = (added > 0.2) & (self._real > np.where(moved, 2, 1.5))
        dense = ndimage.maximum_filter(dense, 5)  # its rim passes through all values
        mask = (added > 0.4) & ~dense
        voxels = np.argwhere(mask)
        mask[*voxels.T] = ~self._examination.in_fixture(volume.grid.point(voxels), 2 * volume.voxel)
        shown = ndimage.binary_erosion(
            volume.seen > 0.5 * volume.seen.max(), np.ones((3 * (self._axes - 2) or 1, 3, 3))
        )
        for shape in Shape.connected(mask, added):
            if shape.mass < LEAST_MASS:
                continue
            if not self._is_deep(shape, 1):
                if self._nominal[shape.window][shape.near].max() > 0.5:
                    self._add("deviation", shape, 1, True)
                continue
            self._take(shape)
            if self._nominal[shape.window][shape.near].max() < 0.5 or not shown[shape.window][shape.near].all():
                continue
            level = float(np.median(self._real[shape.window][shape.insides >= shape.insides.max() - 0.5]))
            doubt = math.exp(-((shape.thickness / self.blur) ** 2) / 16) + 0.5 / shape.thickness  # blur, and few voxels
            if abs(level - 1) <= OTHER + doubt:
                self._add("extra" if abs(level - 1) <= SAME + doubt else "unknown", shape, 1, True)
        self._taken |= dense & (self._nominal < 0.9)

    def _find_buried(self, sign: int, faintest: float) -> None:
        # Not where the volume only undoes an error of the fitted surface.
        amounts = np.minimum(sign * self._values, -self._change if sign < 0 else self._real - 1)
        mask = (
            cores(amounts * self._interior, 0.6 * faintest / MOST_SHRINKAGE, 0.4, 3)
            & ~self._taken
            & (amounts > self._beside * (1 if sign > 0 else 0.5))
        )
        for shape in sorted(Shape.connected(mask, amounts, gap=True), key=lambda shape: -shape.mass):
            if shape.mass < LEAST_MASS or self._taken[shape.window][shape.mask].mean() > 0.5:
                continue
            gain, score = self._volume.refitted(self._examination.backend, shape, sign)
            gain = max(gain - 3 / score, 1)  # less three of its standard deviations
            if gain * (shape.peak - np.median(self._streaks[shape.window][shape.mask])) < faintest:
                continue
            outside = sign * self._values[shape.window] * ~self._interior[shape.window]
            if sign < 0 and shape.is_sheet(self.blur):
                whole = self._whole_sheet(shape)
                self._add("crack", whole, -1, self._is_open(whole))
            # Not the flank of a face that is off, or of something denser that stands against the part.
            elif outside[shape.near].max() < shape.amounts[shape.mask].max():
                self._add("inclusion" if sign > 0 else "cluster" if shape.is_sparse(self.blur) else "pore", shape, sign)

    def _whole_sheet(self, shape: Shape) -> Shape:
        """With what lies in its plane beyond the interior, such as in thin walls."""
        indices = np.ogrid[*map(slice, self._change.shape)]
        heights = sum(
            (index - middle) * part for index, middle, part in zip(indices, shape.center, shape.normal, strict=True)
        )
        mask = (np.abs(heights) < shape.thickness / 2 + 0.5) & (-self._change > 0.35 * shape.peak)
        mask[shape.window] |= shape.mask
        parts = list(Shape.connected(mask, -self._change, gap=True))
        # Where a bore or a pocket parts it, a crack goes on behind that.
        joined = [each for each in parts if each.mass >= LEAST_MASS and self._interior[each.window][each.mask].any()]
        mask[:] = False
        for each in shape, *joined:
            mask[each.window] |= each.mask
        # Where it meets the surface, a piece of it may have been taken for a cavity.
        self.found = [each for each in self.found if mask[each.shape.window][each.shape.mask].mean() < 0.5]
        return Shape(tuple(slice(0, count) for count in mask.shape), mask, -self._change)

    @cached_property
    def unexplained(self) -> np.ndarray:
        """The voxels for which most views differ from model and volume by more than noise and half the defect size."""
        volume = self._volume
        left = np.abs(ctsdk.blur(volume.left, 1))
        off = (left > self._size / 2) & (left * np.sqrt(volume.weights) > 5)
        return volume.operator.spread(off.astype(np.float32)) > 0.5 * len(off) * volume.seen.clip(0.1)
