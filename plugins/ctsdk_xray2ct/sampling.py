"""Choosing tokens from their logits."""

import torch
from torch import Tensor


class Sampler:
    """Draws tokens with a temperature, from the `top_k` likeliest.

    With `draws` above 1 it draws that many and takes the code nearest to their mean. A single draw is as far
    from the truth as two truths are from each other; the mean of many is closer, but smoother.
    """

    def __init__(self, temperature: float, top_k: int | None, draws: int, seed: int) -> None:
        self._temperature, self._top_k, self._draws = temperature, top_k, draws
        self._random = torch.Generator().manual_seed(seed)

    def __call__(self, logits: Tensor, vectors: Tensor | None) -> Tensor:
        if self._temperature == 0:
            return logits.argmax(-1)
        logits, candidates = logits.float(), None
        if self._top_k is not None and self._top_k < logits.shape[-1]:
            logits, candidates = logits.topk(self._top_k, sorted=False)
        # The floor keeps denormal numbers, which are slow, out of the exponential.
        cumulative = ((logits - logits.amax(-1, True)) / self._temperature).clamp_(min=-60).exp_().cumsum_(-1)
        draws = 1 if vectors is None else self._draws
        # Drawn on the CPU, so that a seed means the same on every device.
        chance = torch.rand((*logits.shape[:-1], draws), generator=self._random).to(logits.device)
        tokens = torch.searchsorted(cumulative, (1 - chance) * cumulative[..., -1:])
        tokens = tokens if candidates is None else candidates.gather(-1, tokens)
        if vectors is None or draws == 1:
            return tokens[..., 0]
        return (vectors.square().sum(1) - 2 * vectors[tokens].mean(-2) @ vectors.T).min(-1).indices
