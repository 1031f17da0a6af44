"""Blurring projections that are sharper than those of any volume on the grid.

A projector interpolates between voxels, which blurs. A method that fits sharper projections undoes that blur, and
leaves a bright line inside every surface, with ripples behind it.
"""

import math
from statistics import harmonic_mean

import numpy as np

import ctsdk

MODEL_BLUR = 0.3  # voxels²: the variance by which an edge is blurred on its way through voxels and projector
STRETCH = 16  # voxels: the length of the pieces of rows and columns in which edges are measured
MEAN = 1.35  # over the median, of the noise's power in a band of two neighbouring frequencies
VIEWS, LINES = 12, 64  # that are looked at


def resolution_matched(scan: ctsdk.Scan, grid: ctsdk.Grid, share: float = 1) -> ctsdk.Scan:
    """`scan` with `share` of the blur that it lacks, or itself if that is none."""
    # A little too sharp does no harm, and is within the error of the measurement.
    missing = share * MODEL_BLUR * np.interp(edge_blur(scan, grid) / MODEL_BLUR, (0, 0.4, 0.65), (0.8, 0.67, 0))
    if not missing:
        return scan
    kernels = [_kernel(missing * min(size, 30) ** 2) for size in _voxel_in_pixels(scan, grid)]

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        soft = ctsdk.convolved(values, kernels)
        if not weights.all():
            soft /= ctsdk.convolved(weights > 0, kernels) + 1e-20
        return soft, weights

    return ctsdk.derived_scan(scan, read)


def edge_blur(scan: ctsdk.Scan, grid: ctsdk.Grid, less_noise: bool = False) -> float:
    """The variance, in voxels², of the blur of the clearest edges.

    The shadow of a curved surface rises as a square root, whose power falls with the cube of the frequency. What the
    highest frequencies lack beyond that is blur. Noise makes faint edges seem sharp, unless `less_noise` is set; that
    suits resolution matching, which costs little where the finest detail is noise.
    """
    voxel = _voxel_in_pixels(scan, grid)
    views = np.unique(np.linspace(0, len(scan) - 1, VIEWS).astype(int)).tolist()
    images = np.array([np.where(weights > 0, values, np.nan) for values, weights in map(scan.read, views)])
    found = [
        _blur_along(lines, size, less_noise) for lines, size in zip((images.swapaxes(1, 2), images), voxel, strict=True)
    ]
    # An edge looks far softer along lines that cross it at a slant, and a flat face seen edge-on a little sharper.
    return harmonic_mean([blur for blur in found if blur is not None] or [1.0])


def _voxel_in_pixels(scan: ctsdk.Scan, grid: ctsdk.Grid) -> np.ndarray:
    """In rows and in columns."""
    return min(grid.voxel_size) / np.median(scan.part_views.pixel_size_at(grid.center), axis=0)


def _blur_along(images: np.ndarray, voxel: float, less_noise: bool) -> float | None:
    length = round(STRETCH * max(voxel, 1))
    if images.shape[2] < length:
        return None
    lines = images[:, :: math.ceil(images.shape[1] / LINES)]
    pieces = np.lib.stride_tricks.sliding_window_view(lines, length, axis=2)[:, :, :: length // 4].reshape(-1, length)
    pieces = pieces[np.isfinite(pieces).all(axis=1)]
    bands = np.array([(3, 4), (7, 8)])  # cycles to a piece; 8 is the most that the voxels or the pixels hold
    waves = np.exp(2j * np.pi * np.outer(np.arange(length - 2), bands) / length) * np.hanning(length)[1:-1, None]
    # Second differences, so that the slope of the shadow does not leak into the high frequencies.
    low, high = np.square(np.diff(pieces, 2) @ waves.view(float)).reshape(-1, 2, 4).sum(axis=2).T
    clearest = np.argsort(low * np.exp(-pieces.max(axis=1).clip(0, 12)))[
        -max(len(pieces) // 400, min(len(pieces) // 50, 20), 1) :
    ]
    # Most pieces hold only noise, whose power grows as the photons dwindle.
    dimming = np.exp(pieces.clip(0, 12)).mean(axis=1)
    low, high = (
        band[clearest].sum() - less_noise * MEAN * np.median(band / dimming) * dimming[clearest].sum()
        for band in (low, high)
    )
    if not low > 0:
        return None
    blurs, frequencies = np.linspace(0, 2 * MODEL_BLUR, 25), 2 * np.pi * bands / length
    aliases = np.abs(frequencies[..., None] + 2 * np.pi * np.arange(-3, 4))
    spectra = (np.exp(-blurs[:, None, None, None] * (aliases * voxel) ** 2) / aliases**3).sum(axis=3)
    expected = (spectra * np.sin(frequencies / 2) ** 4).sum(axis=2)
    return float(np.interp(-high / low, -expected[:, 1] / expected[:, 0], blurs))


def _kernel(variance: float) -> list[float]:
    """Three taps, applied often enough to reach `variance` in pixels² without a negative frequency response."""
    passes, taps = math.ceil(2 * variance), np.ones(1)
    for _ in range(passes):
        taps = np.convolve(taps, np.array([0, 1, 0]) + variance / passes * np.array([0.5, -1, 0.5]))
    taps = taps[taps > 1e-3 * taps.max()]
    return (taps / taps.sum()).tolist()
