"""Radiographs of a training volume: plain ray sums, or with the faults of a real examination."""

import numpy as np
from scipy import ndimage, special

_PIXEL_ATTENUATION = 0.048  # of 2.5 mm of water


def eight_bit(image: np.ndarray) -> np.ndarray:
    """Scaled to its own maximum and rounded, as every prepared radiograph is."""
    return (np.round(image / max(image.max(), 1e-6) * 255) / 255).astype(np.float32)


def _smooth_noise(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    return ndimage.zoom(rng.standard_normal((cells, cells)), size / cells, order=2, mode="nearest")


def _add_arms(sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Arms and shoulders hang beside a standing chest, but are raised in a CT."""
    z, x = np.indices(sums.shape) / len(sums) - 0.5
    for side in (-1, 1):
        across = (x * side - rng.uniform(0.42, 0.62) + rng.uniform(0, 0.25) * z) / rng.uniform(0.08, 0.15)
        below = special.expit((rng.uniform(0.2, 0.45) - z) * 25)
        sums = sums + rng.uniform(0, 35) * np.sqrt(np.maximum(1 - across**2, 0)) * below
    return sums


def _expose(sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scatter, an uneven beam, the detector's tone curve and the vendor's sharpening."""
    passed = np.exp(-sums * _PIXEL_ATTENUATION)
    scatter = ndimage.gaussian_filter(np.minimum(passed, 0.3), rng.uniform(8, 25))
    image = -np.log(passed + rng.uniform(0, 0.4) * scatter)
    image = (image - image.min()) / max(np.ptp(image), 1e-6)
    image *= 1 + rng.uniform(0, 0.07) * _smooth_noise(rng, len(image), 4)
    image = special.expit((image - rng.uniform(0.4, 0.7)) * rng.uniform(1, 7))
    for sigma in (rng.uniform(0.7, 2), rng.uniform(4, 16)):
        image = image + rng.uniform(0, 1) ** 2 * 1.2 * (image - ndimage.gaussian_filter(image, sigma))
    low, high = np.quantile(image, (rng.uniform(0, 0.25) ** 2, 1 - rng.uniform(0, 0.25) ** 2))
    image = (image - low) / max(high - low, 1e-6) + rng.normal(0, rng.uniform(0, 0.008), image.shape)
    return image.clip(0, 1) ** np.exp(rng.normal(0, 0.2))


def _mark(image: np.ndarray, rng: np.random.Generator) -> None:
    """Side markers and burnt-in text, and now and then a collimator's bright edge."""
    for _ in range(rng.integers(0, 4)):
        (row, column), (height, width) = rng.integers(0, len(image) - 12, 2), rng.integers(2, 12, 2)
        row = rng.choice([row, len(image) - 12 - row // 6])
        image[row : row + height, column : column + width][rng.random((height, width)) < 0.6] = rng.uniform(0.6, 1)
    if rng.random() < 0.2:
        np.rot90(image, int(rng.integers(4)))[: rng.integers(1, 6)] = rng.uniform(0.6, 1)


def misalign(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The second radiograph is taken at another distance, height and moment."""
    zoom, centre = np.exp(rng.normal(0, 0.025, 2)), (len(image) - 1) / 2
    return ndimage.affine_transform(image, zoom, centre * (1 - zoom) + (rng.normal(0, 2), 0), order=1, mode="nearest")


def real_looking(sums: np.ndarray, bone: np.ndarray, rng: np.random.Generator, *, frontal: bool) -> np.ndarray:
    """A view with the faults of a real radiograph, from the ray sums of a volume and of its bones alone."""
    image = sums + rng.uniform(0, 2) * bone + rng.uniform(0, 4) * _smooth_noise(rng, len(sums), 7) * sums / 60
    image = _expose(np.maximum(_add_arms(image, rng) if frontal else image, 0), rng)
    _mark(image, rng)
    if rng.random() < 0.75:
        # Reading a real radiograph gives it the histogram of a typical chest, which is only roughly its own.
        order = np.argsort(image, axis=None)
        typical = np.sort(sums, axis=None) / max(sums.max(), 1e-6)
        ranks = np.linspace(0, 1, image.size)
        image.flat[order] = np.interp(ranks ** np.exp(rng.normal(0, 0.25)), ranks, typical) ** rng.uniform(0.8, 1.25)
    for turns in range(4):
        if rng.random() < 0.15:  # the film does not cover the cube
            np.rot90(image, turns)[: rng.integers(1, 14)] = 0
    return eight_bit(image)
