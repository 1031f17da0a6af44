"""A ResNet-18 that gives each projection one score."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import nn

import ctsdk

BACKBONE = "resnet18.a1_in1k"
WAVES, WIDTH = 256, 256
WAVE_NUMBER = 25  # per radian: fine enough to tell neighbours apart among a thousand views


class Scorer(nn.Module):
    def __init__(self, embedding: bool, pretrained: bool = False) -> None:
        import timm

        super().__init__()
        try:
            self.resnet = timm.create_model(BACKBONE, pretrained=pretrained, in_chans=1, num_classes=0)
        except (OSError, RuntimeError) as error:
            raise ctsdk.CtsdkError(
                f"The ImageNet weights {BACKBONE} could not be fetched from huggingface.co. Connect once, "
                "or train without them: `options={'ranking.pretrained': False}`."
            ) from error
        self.head = nn.Linear(512, 1)
        self.embedding = Embedding() if embedding else None
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> Self:
        """BatchNorm keeps its statistics, or a view's score would depend on the others in its chunk."""
        return super().train(False)

    def forward(self, pictures: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        features = self.resnet(pictures.flatten(0, 1)[:, None].float() / 2 - 1)  # line integrals run to about 5
        # 16 bits would tie many of a thousand scores.
        with torch.autocast(pictures.device.type, enabled=False):
            scores = self.head(features.float().unflatten(0, pictures.shape[:2]).mean(dim=1))
            return (scores if self.embedding is None else scores + self.embedding(positions))[:, 0]


class Embedding(nn.Module):
    """A score from where the view and the region are, through random Fourier features (Tancik et al. 2020)."""

    waves: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        # Rounded to what a model folder stores, since a phase is sensitive to the last bits.
        waves = torch.randn(7, WAVES) * torch.tensor([WAVE_NUMBER] * 3 + [0.25] * 4)[:, None]
        self.register_buffer("waves", waves.half().float())
        self.layers = nn.Sequential(nn.Linear(2 * WAVES, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1))
        nn.init.zeros_(self.layers[2].weight)  # type: ignore[arg-type]

    def forward(self, positions: torch.Tensor) -> torch.Tensor:
        phases = positions @ self.waves
        return self.layers(torch.cat([phases.sin(), phases.cos()], dim=1))


def _chunks(model: Scorer, pictures: Any, positions: Any, pixels: int) -> Iterator[tuple[slice, torch.Tensor]]:
    step, device = max(1, pixels // torch.Size(pictures.shape[1:]).numel()), model.head.weight.device
    for start in range(0, pictures.shape[0], step):
        views = slice(start, start + step)
        yield views, model(*(torch.as_tensor(data[views], device=device) for data in (pictures, positions)))


@torch.no_grad()
def score(model: Scorer, pictures: Any, positions: Any, pixels: int) -> torch.Tensor:
    return torch.cat([scores for _, scores in _chunks(model, pictures, positions, pixels)])


def backpropagate(
    model: Scorer,
    pictures: Any,
    positions: Any,
    loss_of: Callable[[torch.Tensor], torch.Tensor],
    backward: Callable[[torch.Tensor], Any],
    pixels: int,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The scores and their loss, whose exact gradient reaches the weights with only `pixels` of input in memory.

    The loss ties all views together, so it is first differentiated with respect to the scores alone.
    Then each chunk is scored again, this time for its gradient.
    """
    whole = torch.Size(pictures.shape).numel() <= pixels
    scores = (
        next(_chunks(model, pictures, positions, pixels))[1] if whole else score(model, pictures, positions, pixels)
    )
    leaf = scores.detach().requires_grad_()
    with torch.autocast(leaf.device.type, enabled=False):
        loss = loss_of(leaf)
    (slopes,) = torch.autograd.grad(loss, leaf)
    for views, chunk in [(slice(None), scores)] if whole else _chunks(model, pictures, positions, pixels):
        backward((chunk * slopes[views]).sum())
    return leaf.detach(), loss.detach()
