"""The tokenizer interface: images or volumes as grids of discrete tokens, and back."""

from abc import abstractmethod

import numpy as np

from ctsdk.interfaces.plugin import ModelPlugin


class Tokenizer(ModelPlugin):
    """A plugin that turns images into grids of whole numbers, and back. A subclass writes `encode` and `decode`.

    It gets prepared radiographs (n, row, column) in [0, 1], and volumes (n, z, y, x) in HU.

    >>> class Levels(ctsdk.Tokenizer):
    ...     name = "levels"
    ...     def encode(self, batch):
    ...         return np.rint(batch * 4 if batch.ndim == 3 else batch / 64 + 16).astype(int)
    ...     def decode(self, tokens):
    ...         return tokens / 4 if tokens.ndim == 3 else (tokens - 16) * 64.0
    >>> tokens, back = Levels().round_trip(np.array([[[0.3, 0.9]]]))
    >>> tokens.tolist(), back.tolist()
    ([[[1, 4]]], [[[0.25, 1.0]]])
    """

    kind = "tokenizer"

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
