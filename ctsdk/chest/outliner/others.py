"""Pictures that are no chest radiographs, and the annotations that people draw on those that are."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from ctsdk.chest.synthesis.noise import smooth_noise

_SIDE = 160


def annotated(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With arrows, rings and letters. Colours are grey by the time the outliner sees them."""
    picture = Image.fromarray(image.astype(np.float32))
    draw = ImageDraw.Draw(picture)
    for _ in range(rng.integers(1, 6)):
        (x, y), ink, kind = (
            rng.uniform(0.05, 0.9, 2) * len(image),
            float(rng.choice([0, 1, rng.random()])),
            rng.random(),
        )
        if kind < 0.4:
            end = x + rng.normal(0, 9), y + rng.normal(0, 9)
            draw.line([(x, y), end], ink, int(rng.integers(1, 4)))
            draw.regular_polygon((x, y, int(rng.integers(2, 5))), 3, int(rng.integers(120)), ink)
        elif kind < 0.55:
            draw.ellipse((x, y, x + rng.uniform(8, 35), y + rng.uniform(8, 35)), outline=ink)
        else:
            text = "".join(rng.choice(list(string.ascii_uppercase), rng.choice([1, 1, 8])))
            draw.fontmode = "1"
            draw.text((x, y), text, ink, ImageFont.load_default(int(rng.integers(6, 18))))
    return np.array(picture)


def ct_slice(density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A slice in the window for lungs, soft tissue or bone, perhaps within a round field of view."""
    low, high = np.array([(-0.3, 1.2), (0, 1.1), (0.85, 1.25), (0, 2)])[rng.integers(4)] + rng.normal(0, 0.04, 2)
    image = ((density + rng.normal(0, rng.uniform(0, 0.03), density.shape) - low) / (high - low)).clip(0, 1)
    line = np.linspace(-1, 1, len(image))
    return image * (np.hypot(line, line[:, None]) < rng.uniform(0.7, 1.8))


def _leaves(rng: np.random.Generator) -> np.ndarray:
    """Shapes of every size that cover each other, which gives the statistics of a photograph (Lee et al. 2001)."""
    picture = Image.new("F", (_SIDE, _SIDE), rng.random())
    draw = ImageDraw.Draw(picture)
    for size in np.sort(np.exp(rng.uniform(0.5, 4.3, int(np.exp(rng.uniform(1, 5))))))[::-1]:
        centre, radii = rng.uniform(0, _SIDE, 2), size * np.exp(rng.normal(0, 0.4, 2))
        shape = draw.ellipse if rng.random() < 0.6 else draw.rectangle
        shape([*(centre - radii), *(centre + radii)], rng.random())
    return np.array(picture)


def _shadows(rng: np.random.Generator) -> np.ndarray:
    """A radiograph of something else, such as a limb, a skull or a casting: solid and hollow ellipsoids."""
    line = np.linspace(-1, 1, _SIDE, dtype=np.float32)
    places, image = line + 1j * line[:, None], np.zeros((_SIDE, _SIDE))
    for size in np.exp(rng.uniform(-2.8, -0.2, rng.integers(2, 14))):
        local = (places - complex(*rng.normal(0, 0.3, 2))) * np.exp(1j * rng.normal(0, 0.6)) / size
        squared = local.real**2 + (local.imag / rng.uniform(1, 5)) ** 2
        wall = np.sqrt((1 - squared).clip(0)) - np.sqrt((rng.uniform(-0.5, 0.9) - squared).clip(0))
        image += np.sqrt(size) * rng.uniform(0.2, 1) * wall
    return np.maximum(image, image[:, ::-1]) if rng.random() < 0.4 else image


def pattern(rng: np.random.Generator) -> np.ndarray:
    """A picture made from nothing, in [0, 1]."""
    clouds = sum(smooth_noise(rng, (_SIDE, _SIDE), 2**n) * rng.uniform(0, 1.3) ** n for n in range(1, 6))
    kind = rng.random()
    image = _leaves(rng) if kind < 0.45 else _shadows(rng) if kind < 0.85 else np.zeros((_SIDE, _SIDE))
    image = ndimage.gaussian_filter(image, rng.uniform(0, 1.2)) + rng.uniform(0, 0.3) ** 2 * clouds
    image += rng.normal(0, rng.uniform(0, 0.2) ** 2, image.shape)
    return (image - image.min()) / max(np.ptp(image), 1e-6)
