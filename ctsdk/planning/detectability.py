"""The detectability index of a single view, for a non-prewhitening observer (Gang et al. 2014).

    d² = (∫ MTF² W²)² / ∫ NPS MTF² W²,    MTF = H / (H + βR),    NPS = H / (H + βR)²

W is the Fourier transform of the defect, R that of a quadratic penalty, and H that of AᵀDA applied to an
impulse. One view's H is a thin slab across its ray. The slab's thickness cancels or goes into β, and all
else is round, so the integrals run over the radius in that plane.

A rig's blur multiplies W by its MTF. The detector's part of it also smooths the photon noise, and so multiplies NPS.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

Blur = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from frequencies to the factors of W and of NPS

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


def ball_transform(frequency: np.ndarray, diameter: float) -> np.ndarray:
    """The Fourier transform of a ball of ones: the task function of a pore.

        W(f) = π d³ / 2 · (sin φ - φ cos φ) / φ³,    φ = π d f

    Args:
        frequency: Spatial frequencies f above 0, in cycles per mm.
        diameter: The ball's diameter d, in mm.

    Returns:
        W in mm³. Towards the frequency 0 it is the ball's volume.

    >>> ctsdk.ball_transform(np.array([0.001, 0.5]), 2).round(2).tolist()
    [4.19, 1.27]
    """
    phase = np.pi * diameter * frequency
    return np.pi * diameter**3 / 2 * (np.sin(phase) - phase * np.cos(phase)) / phase**3


def penalty_strength(fluence: float, diameter: float) -> float:
    """The β that halves the MTF at one cycle per `diameter`. It grows with the dose, and so d² does."""
    return fluence / (2 * np.pi / diameter) ** 2


def detectability(
    fluence: ArrayLike,
    contrast: ArrayLike,
    pixel_size: ArrayLike,
    diameter: float,
    beta: float,
    blur: Blur | None = None,
) -> np.ndarray:
    """d² of a ball, for views with `fluence` (ray weight per mm² at the ball), `contrast` (1/mm) and pixels (mm)."""
    fluence, contrast, pixel_size = (np.asarray(v, float)[..., None] for v in (fluence, contrast, pixel_size))
    # Up to the circle with the area of the detector's square band, or to where the ball has no power left.
    limit = np.minimum(1 / (np.sqrt(np.pi) * pixel_size), 8 / diameter)
    frequency = limit * (_NODES + 1) / 2
    rings = np.pi * frequency * limit * _WEIGHTS
    response = fluence * np.sinc(frequency * pixel_size) ** 2
    penalised = response + beta * (2 * np.pi * frequency) ** 2
    mtf, noise = (1, 1) if blur is None else blur(frequency)
    signal = rings * (response / penalised * mtf * contrast * ball_transform(frequency, diameter)) ** 2
    return signal.sum(axis=-1) ** 2 / (signal * noise * response / penalised**2).sum(axis=-1)
