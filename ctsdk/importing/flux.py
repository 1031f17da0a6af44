"""Each view's flux, from the air beside the part.

    p[view, cell] = flux[view] + beam[cell]    wherever a cell of the detector sees only air

Material only ever adds to p, so air is the lower envelope. A holder may pass through it in some views.
"""

import math
import warnings

import numpy as np

from ctsdk._base.binning import averaged

CELLS, SAMPLES = 64, 4  # along a side, and the pixels along a cell's side that stand for it
FLAT = 0.02  # of the part's contrast: how far the air's level may vary from place to place
NEAR = 0.25  # likewise: how far above 0 it may be. Beyond, it is taken for a thin part of the object
LEAST_AIR = 0.02  # of the cells
LEAST_CHANGE, LEAST_LEVEL = 0.001, 0.01  # of the flux: smaller changes, and steady errors, do no harm


def cells(image: np.ndarray) -> np.ndarray:
    """An image in up to `CELLS` x `CELLS` cells."""
    rows, columns = (max(count // (CELLS * SAMPLES), 1) for count in image.shape)
    image = image[::rows, ::columns]
    return averaged(image, (math.ceil(image.shape[0] / CELLS), math.ceil(image.shape[1] / CELLS)))


def flux_of(levels: np.ndarray) -> np.ndarray:
    """-ln of each view's flux, from its `cells`. All are 0 if there is no air, or nothing to correct."""
    flux, shown = np.zeros(len(levels), np.float32), ~np.isnan(levels).all(axis=(1, 2))
    if shown.sum() > 2:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of cells that are dead in all views
            flux[shown] = _air_levels(levels[shown])
    return flux


def _rise(places: np.ndarray, values: np.ndarray) -> float:
    """How much `values` change over the range of `places`, beyond what their scatter from place to place explains."""
    distinct = np.unique(places)
    if len(distinct) < 4:
        return 0.0
    line, covariance = np.polyfit(distinct, [values[places == place].mean() for place in distinct], 1, cov=True)
    return float((abs(line[0]) - 3 * np.sqrt(covariance[0, 0])) * np.ptp(distinct))


def _air_levels(levels: np.ndarray) -> np.ndarray | float:
    usable = np.isnan(levels).mean(axis=0) < 0.1
    if not usable.any():
        return 0.0
    values = levels[:, usable]
    values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    low, high = np.quantile(values, [LEAST_AIR, 0.999], axis=1)
    contrast = float(np.median(high - low))
    beam = np.full(usable.shape, np.nan)
    beam[usable] = np.quantile(values - low[:, None], 0.25, axis=0)
    air = beam < np.nanquantile(beam, LEAST_AIR) + FLAT * contrast
    # The flank of a truncated part is lowest at the edge too, but does not stay so for two cells.
    air[:, 1:-1] &= air[:, :-2] | air[:, 2:]
    air[:, [0, -1]] &= air[:, [1, -2]] if air.shape[1] > 1 else False
    outer = air[:, : air.shape[1] // 8 + 1].any() or air[:, -air.shape[1] // 8 :].any() or air[[0, -1]].any()
    if not contrast > 0 or air.mean() < LEAST_AIR or not (outer or not usable[:, [0, -1]].any()):
        return 0.0

    values, flux = values[:, air[usable]], low
    beam = beam[air]
    for _ in range(4):
        rest = values - flux[:, None] - beam
        # Noise is measured below the air's level, where no material reaches.
        middle, lower = np.quantile(rest, [0.3, 0.05], axis=1)
        noise = float(np.median(middle - lower)) + 1e-6
        clear = rest < middle[:, None] + 3 * noise
        flux = flux + rest.mean(axis=1, where=clear)
        beam = beam + np.sum((values - flux[:, None] - beam) * clear, axis=0) / clear.sum(axis=0).clip(1)
    flux = flux + np.median(beam)
    # A part casts a shadow in every view. A plate that fills the detector would vanish in some.
    least, most = np.quantile(np.nanmean(levels, axis=(1, 2)) - flux, [0.05, 0.95])
    if np.quantile(flux, 0.1) > NEAR * contrast or least < most / 5:
        return 0.0
    # A steady level may also be scatter, or a container's wall. Unlike flux, those slope towards the part.
    places = np.nonzero(air)[1]
    slope = _rise(np.abs(places - (levels.shape[2] - 1) / 2), beam)
    steady = float(np.median([0, *np.quantile(flux, [0.1, 0.9])]))
    doubtful = steady if slope > max(abs(steady) / 20, LEAST_CHANGE) else 0
    # Flux is the same on both sides of the part. What is not, is material or noise.
    left = places <= np.median(places)
    rest = np.where(clear, values - beam, np.nan)
    error = np.nanstd(np.nanmean(rest[:, left], axis=1) - np.nanmean(rest[:, ~left], axis=1)) / 2
    error = np.fmax(error, noise / math.sqrt(air.sum()))
    if flux.std() > max(3 * error, LEAST_CHANGE):
        return flux - doubtful
    return float(flux.mean()) if not doubtful and abs(steady) > max(3 * error, LEAST_LEVEL) else 0.0
