"""A causal transformer that can also run a few positions at a time."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Cache:
    """The keys and values of the positions so far, for every block."""

    def __init__(self, transformer: Transformer, batch: int, capacity: int) -> None:
        like = transformer.norm.weight
        shape = (len(transformer.blocks), 2, batch, transformer.heads, capacity, len(like) // transformer.heads)
        self.memory = like.new_empty(shape)
        self.length = 0

    def forget(self, start: int, count: int) -> None:
        """Drop `count` positions from `start` on, so that nothing later attends to them."""
        kept = self.memory[..., start + count : self.length, :].clone()
        self.length -= count
        self.memory[..., start : self.length, :] = kept


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp_in, self.mlp_out = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor, mask: Tensor | None, memory: Tensor | None) -> Tensor:
        n, length, _ = x.shape
        qkv = self.qkv(self.attention_norm(x)).view(n, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        if memory is None:
            memory = qkv[1:]  # (2, n, heads, length, head width)
        else:
            memory[..., -length:, :] = qkv[1:]
        seen = F.scaled_dot_product_attention(qkv[0], memory[0], memory[1], mask, is_causal=mask is None and length > 1)
        x = x + self.attention_out(seen.transpose(1, 2).flatten(2))
        return x + self.mlp_out(F.gelu(self.mlp_in(self.mlp_norm(x))))


class Transformer(nn.Module):
    def __init__(self, width: int, blocks: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.blocks = nn.ModuleList(_Block(width, heads) for _ in range(blocks))
        self.norm = nn.LayerNorm(width)
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Linear):
                # As in GPT-2, what adds to the residual stream starts smaller the more there is of it.
                nn.init.normal_(layer.weight, std=0.02 / (math.sqrt(2 * blocks) if name.endswith("_out") else 1))
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, mask: Tensor | None = None, cache: Cache | None = None) -> Tensor:
        """(n, length, width) -> the same. `mask` replaces the causal one.

        With a `cache`, `x` follows the positions in it.
        """
        memories: list[Tensor | None] = [None] * len(self.blocks)
        if cache is not None:
            if cache.length and x.shape[1] > 1:
                mask = x.new_ones(x.shape[1], cache.length + x.shape[1], dtype=torch.bool).tril(cache.length)
            cache.length += x.shape[1]
            memories = list(cache.memory[..., : cache.length, :].unbind())
        for block, memory in zip(self.blocks, memories, strict=True):
            x = block(x, mask, memory)
        return self.norm(x)


def windowed_mask(prefix: int, slices: int, per_slice: int, window: int, device: torch.device) -> Tensor:
    """Causal, and after the prefix a position sees only the prefix and the last `window` slices, its own included."""
    position = torch.arange(prefix + slices * per_slice, device=device)
    level = (position - prefix).div(per_slice, rounding_mode="floor")
    return (position[:, None] >= position) & ((position < prefix) | (level[:, None] - level < window))
