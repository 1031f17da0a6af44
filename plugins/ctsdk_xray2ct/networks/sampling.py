"""Choosing tokens from their logits."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ctsdk_xray2ct.networks.gpt import Codes
from ctsdk_xray2ct.settings import GptOptions

# A cold choice draws sharp surfaces, which only pays where two views say where they are.
_TWO_VIEW_TEMPERATURE = 0.25


class Sampler:
    """Draws tokens with a temperature, from the `top_k` likeliest.

    Where the codes are known, it does two more things. It favours rare codes: bone is spread over hundreds of
    them and plain tissue over a few, so a low temperature alone would erase the bones. And as a single draw is
    speckled, it takes the code nearest to a mean of several draws and the guide. It overwrites those logits.
    """

    def __init__(self, options: GptOptions, seed: int, guide_views: int = 0) -> None:
        self._options = options
        default = _TWO_VIEW_TEMPERATURE if guide_views == 2 else 1.0
        self._temperature = default if options.temperature is None else options.temperature
        self._random = torch.Generator().manual_seed(seed)

    def __call__(self, logits: Tensor, codes: Codes | None) -> Tensor:
        options = self._options
        if codes is None:
            return self._draw(logits.float().clone(), 1)[..., 0]
        mean = codes.vectors[self._draw(logits.sub_(codes.log_use, alpha=options.rarity), options.draws)].mean(-2)
        if codes.guide is not None:
            mean = mean.lerp(codes.guide, options.anchor)
        return F.linear(mean, -2 * codes.vectors, codes.vectors.square().sum(1)).min(-1).indices

    def _draw(self, logits: Tensor, count: int) -> Tensor:
        if self._temperature == 0:
            return logits.argmax(-1, keepdim=True)
        top_k, candidates = self._options.top_k, None
        if top_k is not None and top_k < logits.shape[-1]:
            logits, candidates = logits.topk(top_k, sorted=False)
        # The floor keeps denormal numbers, which are slow, out of the exponential.
        cumulative = logits.sub_(logits.amax(-1, True)).div_(self._temperature).clamp_(min=-60).exp_().cumsum_(-1)
        # Drawn on the CPU, so that a seed means the same on every device.
        chance = torch.rand((*logits.shape[:-1], count), generator=self._random).to(logits.device)
        tokens = torch.searchsorted(cumulative, (1 - chance) * cumulative[..., -1:])
        return tokens if candidates is None else candidates.gather(-1, tokens)
