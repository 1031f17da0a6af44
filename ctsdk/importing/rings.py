"""The pixels' uneven gain, which makes rings, from the mean of a circular scan's views.

    mean = part + gain,    gain's coefficient = mean's coefficient x N / (N + S)

The coefficients are those of cosine transforms of overlapping blocks. N is the gain's power at a frequency, and S is
what a block has beyond that, so the edges of a wire or a tube on the axis stay. N is measured in what the mean does not
share with its mirror image about the axis: whatever stands still in a turning part is round, and so symmetric.
"""

import numpy as np
from scipy import ndimage
from scipy.fft import dctn, idctn
from scipy.optimize import nnls

BLOCK, STRIDE = 16, 4
WIDE = 2  # the lowest frequencies of a block, which are left to the part
CHANCE = 3  # times N: what the gain alone can reach in a few neighbouring coefficients
PEAK = 4  # standard deviations
LEAST_GAIN = 3e-4  # below which no ring shows
MOST_BLOCKS = 4000  # in which the power is measured


def gain_of(even: np.ndarray, odd: np.ndarray, twins: tuple[np.ndarray, np.ndarray], whole_turn: bool) -> np.ndarray:
    """-ln of each pixel's gain, from the means of two halves of the views and where each pixel's mirror image lies.

    It is 0 throughout unless the gain stands out from the noise.
    """
    dead = np.isnan(even + odd)
    if dead.mean() > 0.75 or dead.shape[1] < 2 * BLOCK:
        return np.zeros(dead.shape, np.float32)
    nearest = tuple(ndimage.distance_transform_edt(dead, return_distances=False, return_indices=True))
    mean, noise = (((even + sign * odd) / 2).astype(np.float32)[nearest] for sign in (1, -1))
    rows, columns = twins[0].clip(0, len(mean) - 1).round(3), twins[1].round(3)
    known = ~dead & (ndimage.map_coordinates(dead, (rows, columns), order=0, cval=True) == 0)
    known = ndimage.binary_closing(np.pad(known, 2, "edge"), np.ones((3, 3)))[2:-2, 2:-2]  # single dead pixels

    def mirrored(image: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(image, (rows, columns), order=3, mode="nearest")

    outliers = _outliers(mean, noise, mirrored(mean), known)
    # Only a whole turn smears all that is off the axis into symmetry. Of less, more of the part stays in the mean.
    gain, wide = outliers.copy(), WIDE if whole_turn else 2 * WIDE
    # Whole columns first, so that a shorter line in the part need only stand out from single pixels.
    if whole_turn and len(mean) >= BLOCK:
        own, unsteady, twin = (_profile(image) for image in (mean - gain, noise, mirrored(mean - gain)))
        gain += _shrunk(own, unsteady, twin, known.mean(axis=0, keepdims=True) > 0.25, wide, np.ones_like(mean[:1]))
    sizes, rest = _unevenness(mean, known), mean - gain
    gain += _shrunk(rest, noise, mirror := mirrored(rest), known, wide, sizes) * ~_shared_peaks(rest, mirror, sizes)
    shows = gain.std() > max(np.median(np.abs(np.diff(noise))), LEAST_GAIN)
    return np.where(dead, np.float32(0), gain if shows else outliers)


def _profile(image: np.ndarray) -> np.ndarray:
    """One row with the steps that most rows have."""
    steps = np.diff(image, prepend=image[:, :1])
    off = np.abs(ndimage.uniform_filter1d(steps, BLOCK // 2, axis=0) - np.median(steps, axis=0))
    usual = off <= np.maximum(3 * np.median(off), np.median(off, axis=0))
    return np.cumsum(steps.mean(axis=0, keepdims=True, where=usual), axis=1)


def _unevenness(mean: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """How the pattern's size varies from pixel to pixel. An uneven dark level weighs more behind more material:

    size² = a + b exp(2 p)
    """
    levels = ndimage.uniform_filter(mean, 5, mode="nearest")
    # Lines along or across the axis have no such steps.
    steps = np.abs(np.diff(np.diff(mean, axis=0), axis=1) if len(mean) > 1 else np.diff(mean, 2))
    window = slice(len(steps)), slice(steps.shape[1])
    order = np.flatnonzero(alive[window])[:: steps.size // 50_000 + 1]
    if len(order) < 200:
        return np.ones_like(mean)
    groups = np.array_split(order[np.argsort(levels[window].ravel()[order])], 10)
    level, size = (
        np.array([np.median(values.ravel()[group]) for group in groups], float) for values in (levels[window], steps)
    )
    terms = np.column_stack([np.ones(10), np.exp(2 * (level - level[-1]))])
    a, b = nnls(terms / (size**2 + LEAST_GAIN**2)[:, None], np.ones(10))[0]
    sizes = np.sqrt(a + b * np.exp(2 * (levels.clip(level[0], level[-1]) - level[-1])))
    return (sizes / sizes.min()).astype(np.float32)


def _outliers(mean: np.ndarray, noise: np.ndarray, mirror: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Single pixels and columns that are far off in both halves of the views, and have no mirror image."""
    own, unsteady, twin = (image - ndimage.median_filter(image, (1, 5)) for image in (mean, noise, mirror))
    bends = np.abs(np.diff(mean, 2))
    limit = max(4 * np.median(bends), 10 * np.median(np.abs(np.diff(noise))), 10 * LEAST_GAIN)
    # Beside an edge, a peak can be sharp on one side of the axis and sampled away on the other.
    rival = np.abs(twin) + np.abs(ndimage.laplace(mirror)) / 2 + np.abs(unsteady)
    alone = np.abs(own) > np.maximum(limit, 3 * ndimage.maximum_filter(rival, (3, 5)))
    return np.where(alone & known, own, np.float32(0))


def _shared_peaks(mean: np.ndarray, mirror: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Points and lines that stand out on both sides of the axis. A small pore on it hides in a block's transform."""
    own, twin = (ndimage.gaussian_filter(image - ndimage.median_filter(image, (1, 9)), 0.7) for image in (mean, mirror))
    # The running median is the pixel itself on any slope, so the pattern's size is taken from second differences.
    smooth = ndimage.gaussian_filter(mean, 0.7)
    limit = PEAK * 1.4826 * np.median(np.abs(np.diff(smooth, 2)) / sizes[:, 1:-1]) * sizes
    return ndimage.binary_dilation((np.abs(own) > limit) & (twin * np.sign(own) > limit / 2))


def _blocks(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(image, shape)


def _power(
    images: tuple[np.ndarray, ...], known: np.ndarray, shape: tuple[int, int], wide: int, sizes: np.ndarray
) -> np.ndarray:
    """N for each frequency of a block where `sizes` is 1, from the mean, its noise and its mirror image."""
    whole = ndimage.minimum_filter(known, shape, origin=[-(side // 2) for side in shape])
    places = np.argwhere(whole[: len(known) - shape[0] + 1, : known.shape[1] - shape[1] + 1])
    if not len(places):
        return np.zeros(shape, np.float32)
    places = places[np.linspace(0, len(places) - 1, min(len(places), MOST_BLOCKS)).astype(int)]
    size = _blocks(sizes, shape)[*places.T].mean(axis=(1, 2), keepdims=True)
    own, unsteady, twin = (dctn(_blocks(image, shape)[*places.T] / size, axes=(1, 2), norm="ortho") for image in images)
    # A block is chosen for its twin's calm, which says nothing about its own gain.
    detail = np.sum(twin[:, :, wide:] ** 2, axis=(1, 2))
    calm = detail <= np.quantile(detail, 0.4)
    total, unshared, chance = (
        ndimage.uniform_filter1d((1.4826 * np.median(np.abs(values[calm, :, wide:]), axis=0)) ** 2, 3, mode="nearest")
        for values in (own, own - twin, unsteady)
    )
    power = np.minimum(total, unshared)
    if np.median(power / (2 * chance + LEAST_GAIN**2)) < 1:
        return np.zeros(shape, np.float32)
    power = np.pad(np.maximum(power - chance, power / 100), ((0, 0), (wide, 0)), "edge")
    power[:wide, :wide] = 0
    return power


def _shrunk(
    mean: np.ndarray, noise: np.ndarray, mirror: np.ndarray, known: np.ndarray, wide: int, sizes: np.ndarray
) -> np.ndarray:
    shape = min(BLOCK, len(mean)), BLOCK
    if not (power := _power((mean, noise, mirror), known, shape, wide, sizes)).any():
        return np.zeros_like(mean)
    margins = [(side - 1, side - 1) for side in shape]
    # Continued with its slope, or the detector's edge would be a kink.
    padded = np.pad(mean, margins, "reflect", reflect_type="odd")
    sizes = np.pad(sizes, margins, "edge")
    total, weight = np.zeros((2, *padded.shape), np.float32)
    for top, left in np.ndindex(*(-(-side // STRIDE) for side in shape)):
        blocks, size = (
            _blocks(image[top * STRIDE :, left * STRIDE :], shape)[:: shape[0], :: shape[1]]
            for image in (padded, sizes)
        )
        values = dctn(blocks, axes=(2, 3), norm="ortho")
        ratios = np.where(power > 0, (values / size.mean(axis=(2, 3), keepdims=True)) ** 2 / (power + 1e-20), 0)
        # A line shows in a row of coefficients, a point in all of them, and a smooth shape in a single one.
        pooled = ndimage.uniform_filter1d(ratios, 5, mode="nearest")
        signal = np.maximum(pooled / CHANCE, ratios / CHANCE**2) ** 3
        shares = (power > 0) / (1 + signal)
        # Each pixel is in many blocks. Those that hold less of the part know its gain better.
        trust = 1 / (1 + np.sum(1 - shares, axis=(2, 3), keepdims=True))
        gains = idctn(values * shares, axes=(2, 3), norm="ortho") * trust
        height, width = gains.shape[0] * shape[0], gains.shape[1] * shape[1]
        window = slice(top * STRIDE, top * STRIDE + height), slice(left * STRIDE, left * STRIDE + width)
        total[window] += gains.swapaxes(1, 2).reshape(height, width)
        weight[window] += np.broadcast_to(trust, gains.shape).swapaxes(1, 2).reshape(height, width)
    inner = tuple(slice(before, before + count) for (before, _), count in zip(margins, mean.shape, strict=True))
    return total[inner] / weight[inner]
