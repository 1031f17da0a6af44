"""How tokens enter the transformer, and how its output becomes their logits.

A position holds one token or several: tokens are (..., group) and logits (..., group, codes).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctsdk_xray2ct.networks.layers import zeroed

HIDDEN = 64  # width of the small network that all tokens of a position share
_TRAITS = 15  # learnt numbers per code, beside its vector


class Table(nn.Module):
    """The paper's way: a learnt row for each token. It must learn from the data which tokens look alike."""

    offsets: Tensor

    def __init__(self, codes: int, group: int, width: int) -> None:
        super().__init__()
        self.rows = nn.Embedding(group * codes, width)
        nn.init.normal_(self.rows.weight, std=0.02)
        self.head = zeroed(nn.Linear(width, group * codes))
        self.register_buffer("offsets", torch.arange(group) * codes, persistent=False)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.rows(tokens + self.offsets).sum(-2)

    def logits(self, state: Tensor) -> Tensor:
        return self.head(state).unflatten(-1, (len(self.offsets), -1))


class Vectors(nn.Module):
    """Logits from the codes' own vectors, so that what is learnt about one code holds for its neighbours.

    The network names a point in the codebook's space, as a step away from the guide's, and how sure it is along
    each axis. Learnt traits of the codes let it depart from that bell shape.
    """

    def __init__(self, codes: int, code_width: int, group: int, width: int) -> None:
        super().__init__()
        self.sizes = (code_width, code_width, _TRAITS)
        self.share = nn.Linear(width, group * HIDDEN)
        self.head = nn.Sequential(
            nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU(), zeroed(nn.Linear(HIDDEN, sum(self.sizes)))
        )
        self.traits = nn.Parameter(torch.randn(codes, _TRAITS) / 40)
        self.bias = nn.Parameter(torch.zeros(codes, 1))

    def table(self, vectors: Tensor) -> Tensor:
        """What `logits` needs to know of every code."""
        # The factor lets the traits learn as fast as a layer's output does.
        return torch.cat([vectors, vectors.square(), 10 * self.traits, self.bias], 1)

    def logits(self, state: Tensor, guide: Tensor, table: Tensor) -> Tensor:
        """`guide` is (..., group, code width + HIDDEN): each token's guide, and features of its surroundings."""
        guide, around = guide.split([self.sizes[0], HIDDEN], -1)
        hidden = self.share(state).unflatten(-1, (-1, HIDDEN)) + around
        step, sureness, traits = self.head(hidden).float().split(self.sizes, -1)
        precision = (5 * (sureness / 5).tanh()).exp()
        # -precision (code - point)², without the term that is the same for all codes
        query = torch.cat([2 * precision * (guide + step / 4), -precision, F.pad(traits, (0, 1), value=1.0)], -1)
        with torch.autocast(state.device.type, enabled=False):
            return F.linear(query, table)
