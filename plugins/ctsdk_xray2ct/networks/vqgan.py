"""The VQ-GAN's autoencoder and discriminator (Esser et al. 2021), for images and volumes alike."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctsdk_xray2ct.networks.layers import Up, channels_last, conv, residuals
from ctsdk_xray2ct.settings import AutoencoderSize, TokenizerSize

_DISTANCES_AT_ONCE = 2**20
# Codes learn this much faster than other weights. At the same pace the encoder runs away from them.
_CODE_PACE = 16
_USE_MEMORY = 0.96  # per step
_DEAD = 0.02  # of an even share


class Quantized(NamedTuple):
    vectors: Tensor  # the codes, with the gradient passed straight through
    tokens: Tensor
    codebook_loss: Tensor
    commitment_loss: Tensor


class Codebook(nn.Module):
    """Replaces each latent vector by the nearest of a set of learnt codes."""

    use: Tensor

    def __init__(self, codes: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(codes, width) / _CODE_PACE)
        self.register_buffer("use", torch.zeros(codes))  # each code's recent use, 1 being an even share

    @property
    def codes(self) -> Tensor:
        return self.weight * _CODE_PACE

    @torch.no_grad()
    def nearest(self, vectors: Tensor) -> Tensor:
        """(..., width) -> tokens (...)."""
        with torch.autocast(vectors.device.type, enabled=False):  # 16 bits cannot tell close codes apart
            codes = self.codes
            lengths = codes.square().sum(1)
            chunks = vectors.float().flatten(0, -2).split(_DISTANCES_AT_ONCE // len(codes))
            tokens = [torch.addmm(lengths, chunk, codes.T, alpha=-2).min(1).indices for chunk in chunks]
        return torch.cat(tokens).view(vectors.shape[:-1])

    def forward(self, latents: Tensor) -> Quantized:
        tokens = self.nearest(latents)
        codes = F.embedding(tokens, self.codes)
        straight_through = latents + (codes - latents).detach()
        return Quantized(
            straight_through, tokens, F.mse_loss(codes, latents.detach()), F.mse_loss(latents, codes.detach())
        )

    def count(self, tokens: Tensor) -> Tensor:
        return tokens.flatten().bincount(minlength=len(self.codes))

    def record(self, counts: Tensor) -> None:
        """Note how often a step has used each code."""
        self.use.lerp_(counts * (len(self.codes) / int(counts.sum())), 1 - _USE_MEMORY)

    @torch.no_grad()
    def revive(self, vectors: Tensor) -> None:
        """An unused code gets no gradient, so move it to a vector that the others serve badly."""
        dead = (self.use < _DEAD).nonzero()[:, 0]
        if len(dead):
            vectors = vectors[torch.randint(len(vectors), (max(512, len(dead)),), device=vectors.device)]
            errors = (vectors - self.codes[self.nearest(vectors)]).square().sum(1)
            self.weight[dead] = vectors[torch.multinomial(errors + 1e-9, len(dead))] / _CODE_PACE
            self.use[dead] = 0.3


class Autoencoder(nn.Module):
    """Images or volumes (n, 1, *size) <-> latent vectors (n, *grid, width) <-> tokens (n, *grid)."""

    def __init__(self, dims: int, size: AutoencoderSize) -> None:
        super().__init__()
        self.reduction = size.reduction
        wide = size.encoder
        encoder = [conv(dims, 1, wide[0], size.stem + 2, size.stem), residuals(dims, wide[0], size.encoder_blocks[0])]
        for (a, b), blocks in zip(pairwise(wide), size.encoder_blocks[1:], strict=True):
            encoder += [conv(dims, a, b, 2, 2), residuals(dims, b, blocks)]
        self.encoder = nn.Sequential(*encoder, conv(dims, wide[-1], size.code_width, 1))
        self.codebook = Codebook(size.codes, size.code_width)

        wide, counts = size.decoder[::-1], size.decoder_blocks[::-1]
        decoder: list[nn.Module] = [conv(dims, size.code_width, wide[0]), residuals(dims, wide[0], counts[0])]
        for (a, b), blocks in zip(pairwise(wide), counts[1:], strict=True):
            decoder += [Up(dims, a, b), residuals(dims, b, blocks)]
        self.decoder = nn.Sequential(*decoder, Up(dims, wide[-1], 1, 3) if size.stem == 2 else conv(dims, wide[-1], 1))
        channels_last(self)

    def latents(self, x: Tensor) -> Tensor:
        return self.encoder(4 * x - 2).movedim(1, -1).float()

    def encode(self, x: Tensor) -> Tensor:
        return self.codebook.nearest(self.latents(x))

    def decode(self, tokens: Tensor) -> Tensor:
        return self._draw(F.embedding(tokens, self.codebook.codes))

    def rebuild(self, latents: Tensor) -> tuple[Tensor, Quantized]:
        """Quantize and decode, with gradients."""
        quantized = self.codebook(latents)
        return self._draw(quantized.vectors), quantized

    def _draw(self, vectors: Tensor) -> Tensor:
        return self.decoder(vectors.movedim(-1, 1)).float() / 2 + 0.5


class Vqgan(nn.Module):
    """One autoencoder for both views' radiographs, and one for CT."""

    def __init__(self, size: TokenizerSize) -> None:
        super().__init__()
        self.radiograph = Autoencoder(2, size.radiograph)
        self.ct = Autoencoder(3, size.ct)


class PatchDiscriminator(nn.Sequential):
    """Scores how real each patch of about 26 pixels or voxels looks."""

    def __init__(self, dims: int, width: int) -> None:
        super().__init__(
            conv(dims, 1, width, 4, 2),
            nn.LeakyReLU(0.2),
            conv(dims, width, 2 * width, 4, 2),
            nn.LeakyReLU(0.2),
            conv(dims, 2 * width, 4 * width),
            nn.LeakyReLU(0.2),
            conv(dims, 4 * width, 1),
        )
        channels_last(self)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(4 * x - 2).float()
