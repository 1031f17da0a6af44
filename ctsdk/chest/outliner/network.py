"""The start of a ResNet-18 (He et al. 2016), with a decoder for outlines and a head for the whole image."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctsdk.chest.outliner.window import KINDS, MAPS


class Logits(NamedTuple):
    kind: Tensor  # (n, each of `KINDS`)
    inverted: Tensor  # (n,): bone is dark
    mirrored: Tensor  # (n,): the heart lies on the image's left, or the lateral faces right
    maps: Tensor  # (n, each of `MAPS`, 64, 64)


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = _layer(inputs, outputs, 3, outputs // inputs), _layer(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else _layer(inputs, outputs, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class Outliner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = _layer(1, 64, 7, 2)
        # Written out, because importing a library of models takes longer than generating a chest.
        self.stages = nn.ModuleList(
            nn.Sequential(*(_Block(*sizes) for sizes in stage))
            for stage in ([(64, 64), (64, 64)], [(64, 128), (128, 128)], [(128, 256)])
        )
        self.whole = nn.Sequential(_layer(256, 128, 3, 2), nn.ReLU(), _Block(128, 128))
        self.summary = nn.Sequential(nn.Flatten(), nn.Linear(128 * 4 * 4, 128), nn.ReLU())
        self.head = nn.Linear(2 * 128, len(KINDS) + 2)
        self.skips = nn.ModuleList(nn.Conv2d(*sizes, 1) for sizes in ((256, 128), (128, 96), (64, 64)))
        self.merges = nn.ModuleList(_layer(*sizes) for sizes in ((128, 96), (96, 64), (64, 48)))
        self.maps = nn.Conv2d(48, 4 * len(MAPS), 3, padding=1)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Logits:
        """From (n, 1, 128, 128) `standardised` images."""
        x, skips = F.max_pool2d(F.relu(self.stem(images)), 3, 2, 1), []
        for stage in self.stages:
            skips.append(x := stage(x))  # 32², 16² and 8²
        x = self.whole(x)  # 4²
        summary = self.summary(x)
        answers = self.head(torch.cat([summary, x.mean((2, 3))], 1)).float()
        x = x + summary[..., None, None]
        for skip, merge in zip(self.skips, self.merges, strict=True):
            x = F.relu(merge(F.interpolate(x, scale_factor=2) + skip(skips.pop())))
        return Logits(answers[:, :-2], answers[:, -2], answers[:, -1], F.pixel_shuffle(self.maps(x), 2).float())
