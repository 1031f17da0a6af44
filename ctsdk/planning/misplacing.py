"""How far off a carefully mounted part may be."""

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.sphere import unit
from ctsdk.simulation.imperfections import Imperfections

MISPLACED_MM, MISPLACED_DEGREES = 0.5, 1.0
TURNS = np.array([(1, 1, 1), (1, -1, -1), (-1, -1, 1), (-1, 1, -1)])  # each tilts every face another way


def misplacement(part: Part, way: int | list[int]) -> np.ndarray:
    """A 4 x 4 matrix. The ways 0 to 3 differ the most, and any other is the seed of a random one."""
    shift, axis = np.random.default_rng(way).normal(size=(2, 3))
    shift, axis = unit(np.array([shift, TURNS[way] if way in range(len(TURNS)) else axis]))
    return Imperfections(tuple(MISPLACED_MM * shift), tuple(MISPLACED_DEGREES * axis)).mounting(part)
