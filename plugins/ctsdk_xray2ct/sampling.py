"""Choosing tokens from their logits."""

import torch
from torch import Tensor

from ctsdk_xray2ct.networks.gpt import Codes
from ctsdk_xray2ct.settings import GptOptions


class Sampler:
    """Draws tokens with a temperature, from the `top_k` likeliest.

    Where the codes are known, it does two more things. It favours rare codes: bone is spread over hundreds of
    them and plain tissue over a few, so a low temperature alone would erase the bones. And it takes the code
    nearest to the mean of several draws, as a single one is speckled.
    """

    def __init__(self, options: GptOptions, seed: int) -> None:
        self._options = options
        self._random = torch.Generator().manual_seed(seed)

    def __call__(self, logits: Tensor, codes: Codes | None) -> Tensor:
        options, candidates = self._options, None
        logits = logits.float() if codes is None else logits.sub(codes.log_use, alpha=options.rarity)
        if options.temperature == 0:
            return logits.argmax(-1)
        if options.top_k is not None and options.top_k < logits.shape[-1]:
            logits, candidates = logits.topk(options.top_k, sorted=False)
        # The floor keeps denormal numbers, which are slow, out of the exponential.
        cumulative = (logits - logits.amax(-1, True)).div_(options.temperature).clamp_(min=-60).exp_().cumsum_(-1)
        draws = 1 if codes is None else options.draws
        # Drawn on the CPU, so that a seed means the same on every device.
        chance = torch.rand((*logits.shape[:-1], draws), generator=self._random).to(logits.device)
        tokens = torch.searchsorted(cumulative, (1 - chance) * cumulative[..., -1:])
        tokens = tokens if candidates is None else candidates.gather(-1, tokens)
        if codes is None or draws == 1:
            return tokens[..., 0]
        return (codes.vectors.square().sum(1) - 2 * codes.vectors[tokens].mean(-2) @ codes.vectors.T).min(-1).indices
