"""The tokenizer interface: images or volumes as grids of discrete tokens, and back."""

from abc import abstractmethod
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.interfaces.plugin import Plugin


class Tokenizer(Plugin):
    """Encodes prepared radiographs (n, row, col) in [0, 1] and volumes (n, z, y, x) in HU."""

    kind = "tokenizer"

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        """Get ready to work with a trained model's folder, or with the plugin's own weights."""
        if model is not None:
            raise CtsdkError(f"The tokenizer {self.name} takes no trained model; leave out `model`.")

    @abstractmethod
    def encode(self, batch: np.ndarray) -> np.ndarray:
        """A grid of integer tokens for each image or volume, with as many axes as `batch`."""

    @abstractmethod
    def decode(self, tokens: np.ndarray) -> np.ndarray:
        """The images or volumes that token grids stand for."""

    def round_trip(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tokens and what they decode to, after refusing a faulty result."""
        tokens = np.asarray(self.encode(batch))
        if tokens.dtype.kind not in "iu" or tokens.ndim != batch.ndim or len(tokens) != len(batch) or tokens.min() < 0:
            raise self.fault(f"{tokens.dtype} tokens of shape {tokens.shape}, not a grid of whole numbers from 0 each")
        back = np.asarray(self.decode(tokens))
        if back.shape != batch.shape or not np.isfinite(back).all():
            raise self.fault(f"a decoding that is not finite, or not of the shape {batch.shape}")
        return tokens, back
