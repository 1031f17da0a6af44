"""The `vqgan` tokenizer."""

from pathlib import Path
from typing import Any

import numpy as np

import ctsdk
from ctsdk_xray2ct import presets


class VqganTokenizer(ctsdk.Tokenizer, ctsdk.Trainable):
    """VQ-GANs for radiographs (2D) and CT (3D)."""

    name = "vqgan"
    presets = presets.VQGAN
    _network: Any = None

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        from ctsdk_xray2ct.models import load_vqgan

        self._device = ctsdk.training.pick_device(device)
        self._network = load_vqgan(model).to(self._device)

    def encode(self, batch: np.ndarray) -> np.ndarray:
        from ctsdk_xray2ct.density import to_density, to_view

        network = self._autoencoder(batch)
        if any(size == 0 or size % network.reduction for size in batch.shape[1:]):
            raise ctsdk.CtsdkError(
                f"vqgan cannot encode the size {batch.shape[1:]}. Pad it to multiples of {network.reduction}."
            )
        convert = to_view if batch.ndim == 3 else to_density
        return np.concatenate([network.encode(convert(one).to(self._device)).cpu().numpy() for one in batch])

    def decode(self, tokens: np.ndarray) -> np.ndarray:
        import torch

        from ctsdk_xray2ct.density import to_hu, to_radiograph

        network = self._autoencoder(tokens)
        codes = len(network.codebook.codes)
        if tokens.dtype.kind not in "iu" or tokens.min() < 0 or tokens.max() >= codes:
            raise ctsdk.CtsdkError(f"vqgan's tokens are integers from 0 to {codes - 1}. Give what `encode` returned.")
        convert = to_radiograph if tokens.ndim == 3 else to_hu
        grids = torch.tensor(tokens.astype(np.int64), device=self._device).split(1)
        return np.concatenate([convert(network.decode(grid)) for grid in grids])

    def training(self, request: ctsdk.TrainingRequest) -> ctsdk.TrainingJob:
        from ctsdk_xray2ct.training.vqgan import VqganJob

        return VqganJob(request)

    def _autoencoder(self, batch: np.ndarray) -> Any:
        if batch.ndim not in (3, 4) or not len(batch):
            raise ctsdk.CtsdkError(f"vqgan takes (n, row, col) or (n, z, y, x), not the shape {batch.shape}.")
        if self._network is None:
            self.load()
        return self._network.radiograph if batch.ndim == 3 else self._network.ct
