"""The generator interface: a chest CT from one or two radiographs."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.interfaces.plugin import Plugin


class Generator(Plugin):
    """Turns prepared radiographs into volumes.

    A prepared radiograph is a float32 (128, 128) array in [0, 1], bone bright and scaled to its own maximum.
    It covers the 320 mm cube at 2.5 mm: row 0 is the head, the patient's left is on the right of the PA,
    and the lateral faces left.
    """

    kind = "generator"

    stochastic: bool = False
    """Whether samples differ from one another."""

    trained_on: Sequence[str] = ()
    """The ids of the scans that the loaded model has seen, which an evaluation leaves out."""

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        """Get ready to generate with a trained model's folder, or with the plugin's own weights."""
        if model is not None:
            raise CtsdkError(f"The generator {self.name} takes no trained model; leave out `model`.")

    @abstractmethod
    def generate(self, pa: np.ndarray, lateral: np.ndarray | None, samples: int = 1, seed: int = 0) -> np.ndarray:
        """Volumes in HU as float32 (samples, 128, 128, 128), indexed (z, y, x) in LPS."""
