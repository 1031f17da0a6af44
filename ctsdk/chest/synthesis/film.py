"""From the rays' paths to an image as a clinic shows it."""

import numpy as np
from scipy import ndimage, special

from ctsdk.chest.projection import WATER_ATTENUATION, View
from ctsdk.chest.synthesis.cone import Paths
from ctsdk.chest.synthesis.noise import smooth_noise
from ctsdk.chest.synthesis.surroundings import surrounded


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    """Two box filters, whose cost does not grow with their width as a Gaussian's does."""
    width = 2 * round(1.2 * sigma) + 1
    return ndimage.uniform_filter(ndimage.uniform_filter(image, width), width)


def _stretched(image: np.ndarray) -> np.ndarray:
    return (image - image.min()) / max(np.ptp(image), 1e-6)


def _displayed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An uneven beam, the tone curve, the vendor's compression of contrast and sharpening, and the window."""
    image = image * (1 + rng.uniform(0, 0.07) * smooth_noise(rng, image.shape, 4))
    image = special.expit((image - rng.uniform(0.35, 0.7)) * rng.uniform(1, 7))
    for sigma, most in ((rng.uniform(0.7, 1.7), 2), (rng.uniform(3, 8), 1.2), (rng.uniform(10, 25), 0.8)):
        image = image + rng.uniform(0, 1) ** 2 * most * (image - _blurred(image, sigma)).clip(-0.12, 0.12)
    low, high = np.quantile(image[::2, ::2], (rng.uniform(0, 0.35) ** 2, 1 - rng.uniform(0, 0.3) ** 2))
    image = (image - low) / max(high - low, 1e-6) + rng.normal(0, rng.uniform(0, 0.008), image.shape)
    return image.clip(0, 1) ** np.exp(rng.normal(0, 0.25))


def exposed(paths: Paths, box: np.ndarray, view: View, pixel_size: float, rng: np.random.Generator) -> np.ndarray:
    """A film in [0, 1], with bone bright. `box` holds the lungs, in pixels. Some are as plain as a simulator's."""
    plain = rng.random() < 0.3
    water = paths.water + rng.uniform(0, 1 if plain else 2.5) * paths.bone
    passed = np.exp(-WATER_ATTENUATION * (water if plain else surrounded(water, box, view, pixel_size, rng)))
    scatter = rng.uniform(-0.1, 0.4) * _blurred(np.minimum(passed, 0.3), rng.uniform(8, 25))
    image = _stretched(-np.log(passed + scatter.clip(0)))
    if plain and rng.random() < 0.5:
        return (image ** np.exp(rng.normal(0, 0.3))).astype(np.float32)
    return _displayed(image, rng).astype(np.float32)


def mark(image: np.ndarray, rng: np.random.Generator) -> None:
    """Side markers and burnt-in text, and now and then a collimator's bright edge."""
    for _ in range(rng.integers(0, 4)):
        (row, column), (height, width) = rng.integers(0, len(image) - 12, 2), rng.integers(2, 12, 2)
        row = rng.choice([row, row // 6])
        image[row : row + height, column : column + width][rng.random((height, width)) < 0.6] = rng.uniform(0.6, 1)
    if rng.random() < 0.2:
        np.rot90(image, int(rng.integers(4)))[: rng.integers(1, 6)] = rng.uniform(0.6, 1)


def misalign(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The second radiograph is taken at another moment, and its scale and height are only estimated."""
    places, much = np.indices(image.shape) - (len(image) - 1) / 2, rng.uniform(0, 1.5)
    moved = places * (np.exp(much * rng.normal(0, 0.02)) + much * np.reshape((rng.normal(0, 0.025), 0), (2, 1, 1)))
    moved[0] += much * (rng.normal(0, 1.5) + 1.2 * smooth_noise(rng, image.shape, 4))
    return ndimage.map_coordinates(image, moved + (len(image) - 1) / 2, order=1, mode="nearest")
