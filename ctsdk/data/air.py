"""Telling line integrals from a detector's readings, by the level of the air along the images' edges.

Air is the brightest thing in counts and in transmissions, where it is 1. In line integrals it is the darkest, and 0.
A truncated scan has no air at its edges, so the edges count as air only if they are as even as air is, in every view.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, warn

SAMPLES = 12  # views that stand for a scan
SIDE = 128  # pixels, about, to which they are thinned out
EVEN = 0.1  # of the part's contrast: how far air may stray, through noise, drift and a poor flat field
FLAT = 0.02  # likewise: how far its mean over the views varies from place to place
LEAST_SHARE = 1 / 8  # of the edge and of the area; the peak of a truncated tube covers less
OPAQUE = 50  # no detector measures a line integral this large
ABSURD = 1000  # nor does a phantom with values around 1 give this


def sample_views(images: Any) -> np.ndarray:
    return images[np.unique(np.linspace(0, len(images) - 1, SAMPLES).round().astype(int))]


def thinned(images: np.ndarray) -> np.ndarray:
    """Fewer pixels, with the edges among them, as floats. What is not finite is NaN."""
    rows, cols = (np.linspace(0, count - 1, min(count, SIDE)).round().astype(int) for count in images.shape[1:])
    values = images[:, rows[:, None], cols].astype(np.float32)
    return np.where(np.isfinite(values), values, np.nan)


def edges(images: np.ndarray) -> np.ndarray:
    """(view, pixel). A few rows show a slice of the part, and have no edge above or below."""
    sides = [images[:, :, [0, -1]], *([images[:, [0, -1]]] if images.shape[1] > 8 else [])]
    return np.hstack([side.reshape(len(side), side.shape[1] * side.shape[2]) for side in sides])


def _smoothed(images: np.ndarray) -> np.ndarray:
    """The means of 3 x 3 pixels."""
    for _ in range(2):
        images = images.swapaxes(1, 2)
        if images.shape[1] > 8:
            images = (images[:, :-2] + images[:, 1:-1] + images[:, 2:]) / 3
    return images


@dataclass(frozen=True)
class Background:
    """The `level` around a part, which is darker than that by up to `contrast`.

    It is `flat` if it is air beyond doubt. The wall of a truncated tube is a background too, but a sloping one.
    """

    level: float
    contrast: float
    flat: bool

    @classmethod
    def of(cls, images: np.ndarray) -> Background | None:
        """None unless the brightest level covers a share of the edge in every view, and of the area."""
        images = _smoothed(images[~np.isnan(images).all(axis=(1, 2))])
        if np.isnan(edge := edges(images)).all():
            return None
        level, (low, high) = np.nanpercentile(edge, 75), np.nanpercentile(images, [0.5, 99.5])
        along, within = (np.abs(values - level) < EVEN * (level - low) for values in (edge, images))
        even = min(*along.mean(axis=1), within.mean()) > LEAST_SHARE
        # Noise reaches as far up as down. A part reaches down only, and lies towards the middle.
        inward = any(average(images) < average(edge) for average in (np.nanmean, np.nanmedian))
        if not (even and inward and level - low > 3 * (high - level)):
            return None
        steady = images.mean(axis=0)[within.mean(axis=0) > 0.5]  # over the views, noise and drift average out
        flat = steady.size and np.ptp(np.percentile(np.nan_to_num(steady, nan=level), [25, 75])) < FLAT * (level - low)
        return cls(float(level), float(level - low), bool(flat))

    def is_at(self, level: float) -> bool:
        return self.flat and abs(self.level - level) < EVEN * self.contrast


def check_integrals(samples: np.ndarray, fix: str, only_counts: bool = False) -> None:
    """Refuse counts or transmissions that were given as line integrals."""
    values = thinned(samples)
    air, known = Background.of(values), np.nan_to_num(values)
    whole = samples.dtype.kind in "ui" and np.percentile(known, 90) > OPAQUE
    if whole or np.percentile(edges(known), 75) > ABSURD or (air and air.level > OPAQUE):
        raise CtsdkError(f"The images hold a detector's counts, not logarithms. {fix}")
    if air is None or only_counts:
        return
    seen = f"their edges are at {air.level:.3g} in every view, and the part is darker"
    # A plate that fills the images looks much the same, but its holes go down to 0, which few parts do.
    if air.is_at(1) and air.level - air.contrast > 0.01:
        raise CtsdkError(f"The images hold transmissions, not logarithms: {seen}. {fix}")
    warn(f"The images may not be logarithms: {seen}. That is right only if material fills them. If not: {fix}")


def check_readings(values: np.ndarray) -> None:
    """Refuse logarithms, in any scale, that were given as readings. `values` are `thinned`, and over the flat field."""
    from scipy.ndimage import binary_erosion

    if (air := Background.of(-values)) is None or -air.level > air.contrast:
        return
    seen = "their edges are dark in every view, and the part is brighter"
    bright = values > EVEN * air.contrast - air.level
    outline = bright & ~binary_erosion(bright, np.ones((1, 3, 3)), border_value=1)
    # A part thins out towards its outline. The light through a hole or a collimator sets in at once.
    if air.is_at(0) and outline.any() and np.median(values[outline]) < air.contrast / 2:
        raise CtsdkError(
            f"The images hold logarithms, not a detector's readings: {seen}. Give them in their true scale, with "
            "`line_integrals=True` and no `flat`. If the edges are a collimator's shadow, mask it with `dead`."
        )
    warn(f"The images may be logarithms: {seen}. That is right only if material or a collimator covers the edges.")
