"""What a film of a standing patient shows, and a CT does not: arms, breasts, gas, tubes and devices."""

import numpy as np
from scipy import special

from ctsdk.chest.projection import View
from ctsdk.chest.synthesis.noise import smooth_noise


class _Sketch:
    """Adds solids to an image, in mm of water. Places are complex: x + iy, with y downwards."""

    def __init__(self, water: np.ndarray, box: np.ndarray, pixel_size: float) -> None:
        self.water, self._box = water.copy(), box * pixel_size
        line = (np.arange(len(water), dtype=np.float32) + 0.5) * pixel_size
        self.places = line + 1j * line[:, None]

    def at(self, x: float, y: float) -> complex:
        """From (0, 0) at the top left of the lungs' box to (1, 1) at its bottom right."""
        (top, left), (bottom, right) = self._box
        return complex(left + x * (right - left), top + y * (bottom - top))

    def rod(self, start: complex, step: complex, radius: float, density: float) -> None:
        """A cylinder with round ends."""
        offset = self.places - start
        along = ((offset * step.conjugate()).real / (abs(step) ** 2 + 1e-6)).clip(0, 1)
        self.water += 2 * density * np.sqrt((radius**2 - np.abs(offset - along * step) ** 2).clip(0))

    def arm(self, shoulder: complex, degrees: float, rng: np.random.Generator) -> None:
        step = 300 * complex(np.exp(1j * np.radians(degrees)))
        self.rod(shoulder, step, rng.uniform(35, 60), rng.uniform(0.3, 1))
        self.rod(shoulder, step, rng.uniform(9, 13), rng.uniform(0.3, 1))
        self.rod(shoulder, 0j, rng.uniform(20, 26), rng.uniform(0.2, 0.7))

    def breast(self, centre: complex, radius: float, density: float) -> None:
        """Its lower edge is sharp, and its upper part fades into the chest wall."""
        offset = (self.places - centre) / radius
        self.water += (
            2 * density * radius * np.sqrt((1 - np.abs(offset) ** 2).clip(0)) * special.expit(4 * offset.imag + 2)
        )


def surrounded(
    water: np.ndarray, box: np.ndarray, view: View, pixel_size: float, rng: np.random.Generator
) -> np.ndarray:
    """Add them to the rays' paths through water. `box` holds the lungs, in pixels."""
    sketch, u = _Sketch(water, box, pixel_size), rng.uniform
    radius, density, level = u(50, 90), u(0.1, 0.55) * (rng.random() < 0.35), u(0.6, 0.9)
    if view == "pa":
        degrees = u(50, 90) if rng.random() < 0.8 else u(-80, 30)
        for side in (-1, 1):
            sketch.arm(sketch.at(0.5 + side * u(0.62, 0.75), u(0.05, 0.25)), 90 - side * (90 - degrees), rng)
            sketch.breast(sketch.at(0.5 + side * u(0.3, 0.42), level), radius, density)
    else:
        degrees = u(175, 270)
        for _ in range(2):
            sketch.arm(sketch.at(u(0.35, 0.7), u(-0.15, 0.12)), degrees + u(-12, 12), rng)
        sketch.breast(sketch.at(u(-0.3, -0.1), level - 0.1), radius, 2 * density)
    for _ in range(rng.poisson(2)):  # the stomach and the bowel
        sketch.rod(sketch.at(u(0.1, 0.9), u(1, 1.35)), complex(*rng.normal(0, 20, 2)), u(8, 25), -u(0.3, 0.9))
    if rng.random() < 0.3:
        for _ in range(rng.integers(1, 7)):  # tubes and leads
            sketch.rod(sketch.at(*u(0, 1, 2)), complex(*rng.normal(0, 120, 2)), u(1.5, 3.5), u(1, 6))
        for _ in range(rng.poisson(1)):  # electrodes and pacemakers
            sketch.rod(sketch.at(*u(0, 1, 2)), complex(*rng.normal(0, 6, 2)), u(3, 14) * u(1, 2), u(1, 6))
    return (sketch.water * (1 + u(0, 0.06) * smooth_noise(rng, water.shape, 7))).clip(0)
