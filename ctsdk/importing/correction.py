"""From a detector's readings to line integrals. Whatever cannot be trusted becomes NaN, and so gets no weight."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctsdk._base.binning import averaged
from ctsdk._base.errors import CtsdkError, warn
from ctsdk.data.air import check_integrals, check_readings, edges, sample_views, thinned
from ctsdk.data.stack import Stack
from ctsdk.importing.open_beam import beam_profile, rim

LEAST_GAIN = 0.05  # of the usual one

Level = np.ndarray | float


@dataclass(frozen=True)
class Orientation:
    """Images are turned anticlockwise by `rotate` degrees, and then mirrored: left to right for "h", or "v"."""

    rotate: int | None = None
    flip: str | None = None

    def __post_init__(self) -> None:
        if self.rotate not in (None, 0, 90, 180, 270):
            raise CtsdkError(f"`rotate` is 90, 180 or 270 degrees anticlockwise, not {self.rotate!r}.")
        if self.flip not in (None, "h", "v"):
            raise CtsdkError(f"`flip` is h for left and right, or v for top and bottom, not {self.flip!r}.")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        image = np.rot90(image, (self.rotate or 0) // 90)
        return np.ascontiguousarray(np.flip(image, "vh".index(self.flip)) if self.flip else image)

    def of(self, images: Stack) -> Stack:
        count, *size = images.shape
        shape = (count, *(size[::-1] if self.rotate in (90, 270) else size))
        return Stack(shape, lambda view: self(images[view]), images.dtype)


class Correction:
    """-log((image - dark) / (flat - dark)), or the images themselves if they are `line_integrals`.

    Without a `flat`, the level of the air at the images' edges stands in, unless `even_beam` with the profile that
    the air shows. `dead` is true where a pixel is known to be.
    """

    def __init__(
        self,
        images: Stack,
        flat: Level | None,
        dark: Level,
        dead: np.ndarray | None,
        line_integrals: bool,
        resample: Callable[[int, np.ndarray], np.ndarray] | None,
        orientation: Orientation,
        even_beam: bool,
    ) -> None:
        self.orientation = orientation
        self._images, self._dark, self._resample = images, np.float32(dark), resample
        self._logarithm = not line_integrals
        self._ceiling: int | None = None  # the reading of a saturated pixel
        self.air_level: float | None = None
        samples = sample_views(images)
        if line_integrals:
            check_integrals(samples, "Leave out `line_integrals=True`, and give the level of air as `flat`.")
            self._scale = np.ones(images.shape[1:], np.float32)
        else:
            self._scale = self._calibrate(samples, flat, even_beam)
        if dead is not None:
            self._scale[dead] = np.nan
        if not line_integrals:
            signal, dark, scale = (
                thinned(np.broadcast_to(each, samples.shape)) for each in (samples, self._dark, self._scale)
            )
            check_readings((signal - dark) * scale)
        self._lost = np.zeros(len(images), np.int64)
        self._always_lost, self._lock = np.ones(images.shape[1:], bool), threading.Lock()
        self._check_losses(np.mean([np.isnan(self._measure(image)).mean() for image in samples]))

    def _calibrate(self, samples: np.ndarray, flat: Level | None, even_beam: bool) -> np.ndarray:
        """One over each pixel's gain."""
        strides = _stride(samples, 1), _stride(samples, 2)
        signal = samples[:, :: strides[0], :: strides[1]].astype(np.float32)
        dark = np.broadcast_to(self._dark, samples.shape[1:])
        signal -= dark[:: strides[0], :: strides[1]]
        if flat is None:
            profile = np.ones(dark.shape, np.float32) if even_beam else beam_profile(signal, dark.shape, strides)
            self.air_level = _air_level(signal / profile[:: strides[0], :: strides[1]])
            if self.air_level is None or (self.air_level < 20 and abs(self.air_level - 1) > 0.1):
                raise CtsdkError(
                    "The images show no bright air along their edges. Give `flat`, as an image or the level of air; "
                    "or `line_integrals=True` if they are logarithms already."
                )
            warn(f"Without `flat`, the level of air is taken from the images' edges: {self.air_level:.5g}.")
            flat = dark + self.air_level * profile
        with np.errstate(invalid="ignore"):
            gain = np.broadcast_to(np.float32(flat), dark.shape) - dark
        alive = np.isfinite(gain) & (gain > 0)
        if alive.mean() < 0.25:
            raise CtsdkError("`flat` is not brighter than `dark`, or than 0, in most pixels. Are the two swapped?")
        usual = np.median(gain[alive])
        if (ratio := np.median(np.nan_to_num(signal)) / usual) > 1.5:
            raise CtsdkError(
                f"The images are {ratio:.3g} times as bright as `flat`. Give one of the same exposure; "
                "or, if they are logarithms, `line_integrals=True` instead."
            )
        if samples.dtype.kind == "f" and usual > 1000 and np.percentile(np.nan_to_num(signal), 99) < 20:
            raise CtsdkError(
                "The images are far darker than the flat field. If they are logarithms, add `line_integrals=True`."
            )
        alive &= (gain > LEAST_GAIN * usual) & ~_stuck(samples)
        if samples.dtype.kind in "ui" and np.nanmedian(flat) < 0.9 * np.iinfo(samples.dtype).max:
            self._ceiling = np.iinfo(samples.dtype).max
            alive &= flat != self._ceiling
        return 1 / np.where(alive, gain, np.float32("nan"))

    def _measure(self, image: np.ndarray) -> np.ndarray:
        """Transmissions or line integrals, NaN where there is none."""
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.subtract(image, self._dark, dtype=np.float32)
            values *= self._scale
        lost = values <= 0 if self._logarithm else np.zeros(values.shape, bool)
        if image.dtype.kind == "f":
            lost |= np.isinf(values)
        if self._ceiling is not None:
            lost |= image == self._ceiling
        values[lost] = np.nan
        return values

    def read(self, view: int, block: tuple[int, int] = (1, 1)) -> np.ndarray:
        """One view's line integrals, with blocks of pixels binned into one."""
        values = self._measure(self._images[view])
        lost = np.isnan(values)
        self._lost[view] = np.count_nonzero(lost)
        with self._lock:
            self._always_lost &= lost
        values = self.orientation(values)
        if self._resample:
            values = self._resample(view, values)
        if block != (1, 1):  # before the logarithm, as a detector would
            values = averaged(values, block)
        return np.negative(np.log(values, out=values), out=values) if self._logarithm else values

    def findings(self) -> dict[str, float]:
        """Once all views are read: how many pixels were lost in every view, and how many readings in all."""
        pixels = self._always_lost.size
        self._check_losses(self._lost.mean() / pixels)
        blank = np.flatnonzero(self._lost == pixels)
        if len(blank):
            warn(f"{len(blank)} of the images are blank and get no weight; the first is view {blank[0]}.")
        counts: dict[str, float] = {"dead_pixels": int(self._always_lost.sum()), "dead_readings": int(self._lost.sum())}
        return counts | ({"air_level": self.air_level} if self.air_level else {})

    def _check_losses(self, share: float) -> None:
        if share > 0.75:
            causes = "not finite" + (
                ", or not above the dark level. Check `dark` and `line_integrals=True`" * self._logarithm
            )
            raise CtsdkError(f"{share:.0%} of the images' values are dead: {causes}.")


def _stride(samples: np.ndarray, axis: int) -> int:
    """Statistics need no more than a few hundred pixels a side."""
    return max(samples.shape[axis] // 256, 1)


def _air_level(samples: np.ndarray) -> float | None:
    """The level that much of the images' edges shares, if nothing inside is much brighter."""
    field = ~np.isnan(samples).all(axis=0)
    edge = edges(samples) if field.all() else samples[:, rim(field)]
    if not (edge := np.nan_to_num(edge, posinf=0, neginf=0).ravel()).size:
        return None
    bright = edge[edge > 0.8 * np.percentile(edge, 85)]
    if len(bright) < len(edge) / 4:
        return None
    level = float(np.median(bright))
    return level if 0 < np.percentile(np.nan_to_num(samples), 98) < 1.25 * level else None


def _stuck(samples: np.ndarray) -> np.ndarray:
    """Pixels and lines that never change while those on both sides do. Only noise makes that telling."""
    still = samples.min(axis=0) == samples.max(axis=0)
    if len(samples) < 8 or still.mean() > 0.05:
        return np.zeros_like(still)
    moving = np.pad(~still, 1, constant_values=True)
    across = moving[1:-1, :-2] & moving[1:-1, 2:]
    return still & (across | (moving[:-2, 1:-1] & moving[2:, 1:-1]))
