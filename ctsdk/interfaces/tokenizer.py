"""The tokenizer interface: images or volumes as grids of discrete tokens, and back."""

from abc import abstractmethod
from pathlib import Path

import numpy as np

from ctsdk.errors import CtsdkError
from ctsdk.interfaces.plugin import Plugin


class Tokenizer(Plugin):
    """Encodes prepared radiographs (n, row, col) in [0, 1] and volumes (n, z, y, x) in HU."""

    kind = "tokenizer"

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        """Get ready to work with a trained model's folder, or with the plugin's own weights."""
        if model is not None:
            raise CtsdkError(f"The tokenizer {self.name} takes no trained model; leave out --model.")

    @abstractmethod
    def encode(self, batch: np.ndarray) -> np.ndarray:
        """A grid of integer tokens for each image or volume, with as many axes as `batch`."""

    @abstractmethod
    def decode(self, tokens: np.ndarray) -> np.ndarray:
        """The images or volumes that token grids stand for."""
