"""Points as arrays."""

import numpy as np

from ctsdk.geometry.ball import Ball


def ball_at(center: np.ndarray, radius: float) -> Ball:
    x, y, z = center.tolist()
    return Ball(x, y, z, float(radius))
