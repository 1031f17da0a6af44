"""The generator interface: a chest CT from one or two radiographs."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ctsdk.interfaces.plugin import ModelPlugin


class Generator(ModelPlugin):
    """Turns prepared radiographs into volumes.

    A prepared radiograph is a float32 (128, 128) array in [0, 1], bone bright and scaled to its own maximum.
    It covers the 320 mm cube at 2.5 mm: row 0 is the head, the patient's left is on the right of the PA,
    and the lateral faces left.

    >>> class Smear(ctsdk.Generator):
    ...     name = "smear"
    ...     def generate(self, pa, lateral, samples=1, seed=0):
    ...         return np.broadcast_to(1000 * pa[::-1, None, :] - 1000, (samples, 128, 128, 128))
    >>> ctsdk.generate(ctsdk.chest.example_radiographs()[0], generator=Smear()).summary()["generator"]
    'smear'
    """

    kind = "generator"

    stochastic: bool = False
    """Whether samples differ from one another."""

    trained_on: Sequence[str] = ()
    """The ids of the scans that the loaded model has seen, which an evaluation leaves out."""

    @abstractmethod
    def generate(self, pa: np.ndarray, lateral: np.ndarray | None, samples: int = 1, seed: int = 0) -> np.ndarray:
        """Volumes in HU as float32 (samples, 128, 128, 128), indexed (z, y, x) in LPS."""
