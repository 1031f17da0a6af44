"""The GPT: a start token, the PA's tokens, the lateral's, and then the CT's, from the feet up.

With every option off this is the model of Khader et al. (2023). The options let it learn from few patients.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctsdk_xray2ct.networks.layers import Residual, channels_last
from ctsdk_xray2ct.networks.transformer import Cache, Transformer, windowed_mask
from ctsdk_xray2ct.networks.vocabulary import HIDDEN, Table, Vectors
from ctsdk_xray2ct.settings import GptSize, TokenizerSize


class Codes(NamedTuple):
    """What a guided model knows of the CT's codebook, and of the positions in hand."""

    vectors: Tensor  # (codes, code width)
    log_use: Tensor  # (codes,)
    guide: Tensor | None  # (n, positions, group, code width)


Choose = Callable[[Tensor, Codes | None], Tensor]
"""From logits (..., group, codes) to tokens (..., group)."""


class Guide(NamedTuple):
    """An estimate made along the radiographs' rays, as the CT tokenizer's latent vectors."""

    latents: Tensor  # (n, z, y, x, code width)
    views: int  # how many radiographs it was made from


class Gpt(nn.Module):
    vectors: Tensor
    log_use: Tensor
    centre: Tensor
    spread: Tensor
    before: Tensor

    def __init__(self, size: GptSize, tokenizer: TokenizerSize) -> None:
        super().__init__()
        self.size, width, ct = size, size.width, tokenizer.ct
        self.edge = 128 // ct.reduction // size.block  # CT positions along an axis
        self.per_view = (128 // tokenizer.radiograph.reduction) ** 2
        self.prefix, group = 2 * self.per_view, size.block**3
        self.start = nn.Parameter(torch.randn(width) / 50)
        self.positions = nn.Parameter(torch.randn(self.prefix, width) / 50)
        # A position is the sum of learnt rows, one per axis, so that neighbours start out related.
        self.axes = nn.Parameter(torch.randn(3, self.edge, width) / 50)
        self.radiograph = Table(tokenizer.radiograph.codes, 1, width)
        self.transformer = Transformer(width, size.blocks, size.heads)
        if not size.guided:
            self.ct = Table(ct.codes, group, width)
            return
        self.head = Vectors(ct.codes, ct.code_width, group, width)
        self.register_buffer("vectors", torch.zeros(ct.codes, ct.code_width))
        self.register_buffer("log_use", torch.zeros(ct.codes))
        self.register_buffer("centre", torch.zeros(ct.code_width))
        self.register_buffer("spread", torch.ones(ct.code_width))
        self.around = nn.Sequential(nn.Conv3d(ct.code_width, HIDDEN, 3, padding=(0, 1, 1)), Residual(3, HIDDEN))
        channels_last(self.around)
        self.guide_in = nn.Sequential(nn.GELU(), nn.Linear(group * HIDDEN, width))
        self.views_in = nn.Parameter(torch.randn(3, width) / 50)
        self.neighbours_in = nn.Linear(3 * group * ct.code_width, width)
        # The position before each along z, y and x. At a face it is one past the last, which holds zeros.
        index = F.pad(torch.arange(self.edge**3).view([self.edge] * 3), (1, 0) * 3, value=self.edge**3)
        before = torch.stack([index[:-1, 1:, 1:], index[1:, :-1, 1:], index[1:, 1:, :-1]], -1)
        self.register_buffer("before", before.view(-1, 3), persistent=False)

    @torch.no_grad()
    def learn_codebook(self, codes: Tensor, use: Tensor) -> None:
        """Take the CT tokenizer's codes, centred and scaled, and how often each is used."""
        self.head.bias.copy_(self.log_use.copy_(use.log())[:, None])
        self.centre.copy_(codes.mean(0))
        self.spread.fill_(codes.var(0).mean().sqrt())
        self.vectors.copy_((codes - self.centre) / self.spread)

    def grouped(self, grid: Tensor) -> Tensor:
        """(n, z, y, x, ...) -> (n, positions, group, ...): each block of the grid becomes one position."""
        e, b = self.edge, self.size.block
        cells = grid.reshape(len(grid), -1, b, e, b, e, b, grid.shape[4:].numel()).permute(0, 1, 3, 5, 2, 4, 6, 7)
        return cells.reshape(len(grid), -1, b**3, *grid.shape[4:])

    def _grid(self, tokens: Tensor) -> Tensor:
        e, b = self.edge, self.size.block
        return tokens.view(-1, e, e, e, b, b, b).permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, *[e * b] * 3)

    def _radiograph_inputs(self, tokens: Tensor) -> Tensor:
        """The start token and `tokens` (n, length), each at the position whose token it predicts."""
        x = torch.cat([self.start.expand(len(tokens), 1, -1), self.radiograph.embed(tokens[..., None])], 1)
        return x + F.pad(self.positions, (0, 0, 0, 1))[: x.shape[1]]

    def _given(self, guide: Guide | None, slices: range) -> tuple[Tensor, Tensor]:
        """What is known of the positions in `slices` before any is drawn: their inputs, and their tokens' guides."""
        z, y, x = self.axes
        given, block = (z[slices, None, None] + y[:, None] + x).flatten(0, 2)[None], self.size.block
        if not self.size.guided:
            return given, given[..., :0]
        latents = F.pad(self._scaled(guide), (0, 0, 0, 0, 0, 0, 1, 1))[
            :, slices.start * block : slices.stop * block + 2
        ]
        around = self.grouped(self.around(latents.movedim(-1, 1)).movedim(1, -1))
        given = given + self.views_in[guide.views if guide else 0] + self.guide_in(around.flatten(2))
        return given, torch.cat([self.grouped(latents[:, 1:-1]), around.float()], -1)

    def _scaled(self, guide: Guide | None) -> Tensor:
        if guide is None:
            return self.centre.new_zeros(1, *[self.edge * self.size.block] * 3, len(self.centre))
        return (guide.latents - self.centre) / self.spread

    def forward(
        self, radiographs: Tensor, ct: Tensor, guide: Guide | None = None, slices: range | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits of every token, given those before it.

        `radiographs` is (n, prefix) and `ct` a token grid. Returns (n, prefix, codes) and
        (n, positions, group, codes), the second only for `slices` of positions if these are given.
        """
        slices, per_slice = slices or range(self.edge), self.edge**2
        span = slice(slices.start * per_slice, slices.stop * per_slice)
        given, guides = self._given(guide, slices)
        tokens = self.grouped(ct)
        if self.size.guided:
            surprises = F.pad((self.vectors[tokens] - self.grouped(self._scaled(guide))).flatten(2), (0, 0, 0, 1))
            earlier = self.neighbours_in(surprises[:, self.before[span]].flatten(2))
        else:
            earlier = F.pad(self.ct.embed(tokens[:, :-1]), (0, 0, 1, 0))[:, span]
        head, body = self._radiograph_inputs(radiographs), given + earlier
        # The last radiograph token shares its position with the first CT input, as in any GPT.
        x = torch.cat([head[:, :-1], body[:, :1] + head[:, -1:], body[:, 1:]], 1)
        window = self.size.window
        mask = windowed_mask(self.prefix, len(slices), per_slice, window, x.device) if window else None
        first, rest = self.transformer(x, mask).split([self.prefix, body.shape[1]], 1)
        logits = self.radiograph.logits(first)[:, :, 0]
        if self.size.guided:
            return logits, self.head.logits(rest, guides, self.head.table(self.vectors))
        return logits, self.ct.logits(rest)

    @torch.no_grad()
    def sample(
        self, known: Tensor, guide: Guide | None, choose: Choose, feedback: float = 1.0, together: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Continue the radiographs' tokens `known`: the lateral's if they are missing, and then the CT's.

        A guided model reads earlier tokens as steps away from the guide, and `feedback` scales those steps.
        It can draw up to a slice of positions `together`: these take each other to be what the guide says.
        """
        n, per_slice, window = len(known), self.edge**2, self.size.window or self.edge
        cache = Cache(self.transformer, n, self.prefix + min(window, self.edge) * per_slice)
        x = self._radiograph_inputs(known)
        while known.shape[1] < self.prefix:
            state = self.transformer(x, cache=cache)[:, -1]
            known = torch.cat([known, choose(self.radiograph.logits(state), None)], 1)
            x = self._radiograph_inputs(known)[:, -1:]
        if x.shape[1] > 1:
            self.transformer(x[:, :-1], cache=cache)

        given, guides = self._given(guide, range(self.edge))
        tokens = known.new_empty(n, self.edge**3, self.size.block**3)
        if self.size.guided:
            table, latents = self.head.table(self.vectors), guides[..., :-HIDDEN]
            surprises = given.new_zeros(n, self.edge**3 + 1, tokens.shape[2] * len(self.centre))
        together = math.gcd(together, per_slice) if guide else 1
        for first in range(0, self.edge**3, together):
            if first % per_slice == 0 and first >= window * per_slice:
                cache.forget(self.prefix, per_slice)
            at = slice(first, first + together)
            now = given[:, at] + F.pad(x[:, -1:], (0, 0, 0, together - 1)) if first == 0 else given[:, at]
            if self.size.guided:
                now = now + self.neighbours_in(surprises[:, self.before[at]].flatten(2))
            elif first:
                now = now + self.ct.embed(tokens[:, first - 1 : first])
            state = self.transformer(now, cache=cache)
            if self.size.guided:
                codes = Codes(self.vectors, self.log_use, latents[:, at] if guide else None)
                tokens[:, at] = chosen = choose(self.head.logits(state, guides[:, at], table), codes)
                surprises[:, at] = feedback * (self.vectors[chosen] - latents[:, at]).flatten(2)
            else:
                tokens[:, at] = choose(self.ct.logits(state), None)
        return known, self._grid(tokens)
