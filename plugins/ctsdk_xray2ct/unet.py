"""The `unet` generator."""

from pathlib import Path
from typing import Any

import numpy as np

import ctsdk
from ctsdk_xray2ct import presets
from ctsdk_xray2ct.settings import UnetOptions


class UnetGenerator(ctsdk.Generator, ctsdk.Trainable):
    """A direct regression: fast, smooth where it is unsure, and the same for every seed."""

    name = "unet"
    options: UnetOptions
    presets = presets.UNET
    _network: Any = None

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        from ctsdk_xray2ct.models import load_unet

        self._device = ctsdk.training.pick_device(device)
        network, self.trained_on = load_unet(model)
        self._network = network.to(self._device)

    def generate(self, pa: np.ndarray, lateral: np.ndarray | None, samples: int = 1, seed: int = 0) -> np.ndarray:
        import torch

        from ctsdk_xray2ct.density import to_hu, to_views
        from ctsdk_xray2ct.fit import fit

        if self._network is None:
            self.load()
        views = to_views(pa, lateral, self._device)
        with torch.inference_mode():
            linear = self._network.is_linear(views)
            with ctsdk.training.fast_precision(self._device):
                volume = self._network.estimate(views, linear)
            if self.options.fit:
                volume = fit(volume, views, linear)
            return to_hu(volume).repeat(samples, 0)

    def training(self, request: ctsdk.TrainingRequest) -> ctsdk.TrainingJob:
        from ctsdk_xray2ct.training.unet import UnetJob

        return UnetJob(request)
