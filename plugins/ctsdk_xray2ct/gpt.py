"""The `gpt` generator."""

from pathlib import Path
from typing import Any

import numpy as np

import ctsdk
from ctsdk_xray2ct import presets
from ctsdk_xray2ct.settings import GptOptions

_SAMPLES_AT_ONCE = 4


class GptGenerator(ctsdk.Generator, ctsdk.Trainable):
    """A GPT that translates the radiographs' tokens into those of a CT."""

    name = "gpt"
    options: GptOptions
    presets = presets.GPT
    _network: Any = None

    @property
    def stochastic(self) -> bool:  # type: ignore[override]
        return self.options.temperature != 0 and self.options.top_k != 1

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        from ctsdk_xray2ct.models import load_translator

        self._device = ctsdk.training.pick_device(device)
        network, self.trained_on = load_translator(model)
        if self.options.guided and network.unet is None:
            raise ctsdk.CtsdkError("gpt.guided: this model was trained without a guide. Leave the option out.")
        self._network = network.to(self._device)

    def generate(self, pa: np.ndarray, lateral: np.ndarray | None, samples: int = 1, seed: int = 0) -> np.ndarray:
        import torch

        from ctsdk_xray2ct.density import to_hu, to_views
        from ctsdk_xray2ct.fit import fit

        if self._network is None:
            self.load()
        network, options, views = self._network, self.options, to_views(pa, lateral, self._device)
        fitting = network.unet is not None if options.fit is None else options.fit
        volumes = np.empty((samples, *[ctsdk.chest.SIZE] * 3), np.float32)
        with torch.inference_mode():
            linear = network.unet is None or network.unet.is_linear(views)
            guide = None if options.guided is False else network.guide(views, linear)
            for first in ctsdk.track(range(0, samples, _SAMPLES_AT_ONCE), "Generating"):
                own_seed = int(np.random.SeedSequence([seed, first]).generate_state(1)[0])
                grids = network.tokens(views, guide, options, own_seed, min(_SAMPLES_AT_ONCE, samples - first))
                for index, grid in enumerate(grids, first):
                    with ctsdk.training.fast_precision(self._device):
                        volume = network.vqgan.ct.decode(grid[None])
                    volumes[index] = to_hu(fit(volume, views, linear) if fitting else volume)[0]
        return volumes

    def training(self, request: ctsdk.TrainingRequest) -> ctsdk.TrainingJob:
        from ctsdk_xray2ct.training.gpt import GptJob

        return GptJob(request)
