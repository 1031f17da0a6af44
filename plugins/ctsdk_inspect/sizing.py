"""The ball that best explains a peak of the score."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from ctsdk import Ball, blur
from ctsdk_inspect.residuals import Residuals, Shadow

PIXELS = 6.0  # a ball is fitted in the first octave in which its radius is fewer pixels than this
EMPTY = 0.1  # how far from empty a pore is taken to be, which settles the size of one too small to resolve


def fitted_ball(octaves: Sequence[Residuals], ball: Ball, contrast: float, attenuation: float) -> tuple[Ball, float]:
    """From a first guess, the ball and its contrast: -1 if it is empty, 1 if it attenuates twice as much."""
    for _ in range(3):
        octave = next((each for each in octaves if ball.radius < PIXELS * each.size), octaves[-1])
        before, (ball, contrast) = ball, _fit(octave, ball, contrast, attenuation)
        change = abs(ball.radius - before.radius) + np.linalg.norm(ball.center - before.center)
        if change < 0.3 * max(before.radius, 2 * octave.size):
            break
    return ball, contrast


def _fit(octave: Residuals, ball: Ball, contrast: float, attenuation: float) -> tuple[Ball, float]:
    reach = max(ball.radius, 1.5 * octave.size, 1.5 * octave.blur)
    near = octave.around(Ball.at(ball.center, 2 * reach), 3)
    shadow, broad = Shadow(near, ball.center), 1.5 * reach / near.pixel
    excess, total = near.sums / (near.weights + 1e-20), blur(near.weights, broad) + 1e-20
    weight = np.sqrt(near.weights)

    def left(values: np.ndarray) -> np.ndarray:
        images = excess - float(values[4] * attenuation) * shadow(values[:3] * reach, math.exp(values[3]))
        return images - blur(images * near.weights, broad) / total

    def errors(values: np.ndarray) -> np.ndarray:
        return np.append(left(values) * weight, (values[4] + 1) / EMPTY if contrast < 0 else values[4] / 5)

    def slopes(values: np.ndarray) -> np.ndarray:
        here = errors(values)
        return np.column_stack([(errors(values + step) - here) / 0.01 for step in 0.01 * np.eye(5)])

    lowest = [-1, -1, -1, math.log(min(ball.radius, near.size) / (4 if contrast < 0 else 1.5)), -2 * (contrast < 0)]
    highest = [1, 1, 1, math.log(2 * reach), 100 * (contrast > 0)]
    values = np.clip([0, 0, 0, math.log(ball.radius), contrast], lowest, highest)
    for _ in range(2):
        # Views in which more than noise is left count less.
        power = blur(blur(left(values) * np.sqrt(near.weights), reach / near.pixel / 3) ** 2, broad)
        weight = np.sqrt(near.weights / np.maximum(power * (1 + 4 * np.pi * (reach / near.size / 3) ** 2) / 2, 1))
        values = least_squares(errors, values, slopes, (lowest, highest), xtol=1e-2, ftol=1e-5, max_nfev=12).x
    return Ball.at(ball.center + values[:3] * reach, math.exp(values[3])), float(values[4])
