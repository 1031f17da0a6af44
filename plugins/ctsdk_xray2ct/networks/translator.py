"""Everything that the `gpt` generator consists of: radiographs -> tokens -> volume."""

import torch
from torch import Tensor, nn

import ctsdk
from ctsdk_xray2ct.density import DENSEST
from ctsdk_xray2ct.networks.gpt import Gpt, Guide
from ctsdk_xray2ct.networks.sampling import Sampler
from ctsdk_xray2ct.networks.unet import Unet
from ctsdk_xray2ct.networks.vqgan import Vqgan
from ctsdk_xray2ct.settings import GptOptions, GptSize, TokenizerSize, UnetSize

_WIDEST_FOR_ONE_THREAD = 256


class Translator(nn.Module):
    """The GPT with its own copies of the tokenizer and the guide, so that a model folder stands alone."""

    def __init__(self, size: GptSize, tokenizer: TokenizerSize, guide: UnetSize | None) -> None:
        super().__init__()
        self.gpt = Gpt(size, tokenizer)
        self.vqgan = Vqgan(tokenizer).requires_grad_(False)
        self.unet = Unet(guide).requires_grad_(False) if guide else None

    def prompt(self, views: list[Tensor]) -> Tensor:
        """The radiographs' tokens, (n, length)."""
        return torch.cat([self.vqgan.radiograph.encode(view).flatten(1) for view in views], 1)

    def guide(self, views: list[Tensor], linear: bool) -> Guide | None:
        if self.unet is None:
            return None
        with ctsdk.training.fast_precision(views[0].device):
            estimate = self.unet.estimate(views, linear)
        return Guide(self.vqgan.ct.latents(estimate.clamp(0, DENSEST)), len(views))

    @torch.no_grad()
    def tokens(
        self, views: list[Tensor], guide: Guide | None, options: GptOptions, seed: int, samples: int = 1
    ) -> Tensor:
        """Token grids of the CT."""
        prompt = self.prompt(views).expand(samples, -1)
        sampler = Sampler(options, seed, guide.views if guide else 0)
        # Without a guide to return to, earlier tokens are all that holds the volume together.
        feedback, together = (options.feedback, options.together) if guide else (1.0, 1)
        # A small model's single steps are shorter than waking another thread takes.
        alone = together == 1 and self.gpt.size.width <= _WIDEST_FOR_ONE_THREAD
        with ctsdk.torch_threads(1 if alone else torch.get_num_threads()):
            return self.gpt.sample(prompt, guide, sampler, feedback, together)[1]
