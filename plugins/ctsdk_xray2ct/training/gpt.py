"""Training the GPT, with its tokenizer and its guide frozen."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import ctsdk
from ctsdk_xray2ct.density import DENSEST
from ctsdk_xray2ct.models import build_translator
from ctsdk_xray2ct.networks.gpt import Guide
from ctsdk_xray2ct.networks.translator import Translator
from ctsdk_xray2ct.settings import GptOptions, GptSettings
from ctsdk_xray2ct.training import pictures
from ctsdk_xray2ct.training.chests import Example
from ctsdk_xray2ct.training.job import ChestJob

_NEEDED = {
    "vqgan": "a tokenizer. Train one with `ctsdk train tokenizer DATASET -o DIR`",
    "unet": "a unet as its guide. Train one with `ctsdk train generator DATASET --plugin unet -o DIR`",
}


class _Lesson(NamedTuple):
    """One example as tokens. Outside `slices` the grids hold zeros."""

    radiographs: Tensor
    truth: Tensor
    context: Tensor  # what the GPT is shown of the earlier tokens
    guide: Guide | None
    slices: range


class GptJob(ChestJob):
    model: Translator
    settings: GptSettings

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        size = request.settings.size
        parts = ("vqgan", "unet") if size.guided else ("vqgan",)
        super().__init__(request, "gpt", parts)
        self.description["guide"] = None
        for part, key in zip(parts, ("tokenizer", "guide"), strict=False):
            if part not in self.used:
                raise ctsdk.CtsdkError(f"gpt needs {_NEEDED[part]}, and add `uses` DIR here.")
            self.description[key] = ctsdk.training.describe(self.used[part])["model"]["size"]
        self.model = build_translator(self.description)
        for part in parts:
            ctsdk.training.load_weights(self.used[part], self.model.get_submodule(part))
        if size.guided:
            codebook = self.model.vqgan.ct.codebook
            self.model.gpt.learn_codebook(codebook.codes, codebook.use + 0.1)
        self.start(self.model.gpt, "gpt.")

    def step(self, step: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        rows = []
        for _, rng, example in self.chests.drawn(updater, self.settings.batch, self.settings.single_view):
            losses = self._losses(self._random_lesson(example, rng))
            updater.backward(losses["loss"] / self.settings.batch)
            rows.append({key: loss.item() for key, loss in losses.items()})
        updater.apply()
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def _random_lesson(self, example: Example, rng: np.random.Generator) -> _Lesson:
        settings, edge = self.settings, self.model.gpt.edge
        count = min(settings.slices or edge, edge)
        first = int(np.clip(rng.integers(-1, edge - count + 2), 0, edge - count))
        views = 0 if rng.random() < settings.unguided else 1 if example.single else 2
        lesson = self._lesson(example, range(first, first + count), views)
        if lesson.guide is None:
            return lesson
        # When it generates, the GPT reads its own tokens, which know no more than the guide does. Shown only
        # true ones here, it would trust them too much and drift away from the radiographs.
        block, depth = (
            self.model.gpt.size.block,
            slice(first * settings.size.block, (first + count) * settings.size.block),
        )
        guessed = lesson.truth.clone()
        guessed[:, depth] = self.model.vqgan.ct.codebook.nearest(lesson.guide.latents[:, depth])
        hidden = torch.rand([1, 1] + [edge] * 3, device=guessed.device) < rng.uniform(0, 2 * settings.hidden_context)
        hidden = F.interpolate(hidden.float(), scale_factor=block)[:, 0] > 0
        return lesson._replace(context=torch.where(hidden, guessed, lesson.truth))

    @torch.no_grad()
    def _lesson(self, example: Example, slices: range, views: int) -> _Lesson:
        """Tokenize `slices` of an example, with a guide made from so many `views`."""
        model, block = self.model, self.model.gpt.size.block
        reduction, depth = model.vqgan.ct.reduction, model.gpt.edge * block
        # One more layer of tokens on either side spares the slices the effects of the slab's faces.
        low, high = max(slices.start * block - 1, 0), min(slices.stop * block + 1, depth)
        slab = slice(low * reduction, high * reduction)
        truth = F.pad(model.vqgan.ct.encode(example.volume[:, :, slab]), (0, 0, 0, 0, low, depth - high))
        guide = None
        if model.unet is not None and views:
            pa, lateral = example.views
            estimate = model.unet(
                pa, lateral if views == 2 else None, mirrored=example.mirrored, linear=example.linear, slab=slab
            )
            latents = model.vqgan.ct.latents(estimate.volume.clamp(0, DENSEST))
            guide = Guide(F.pad(latents, (0, 0, 0, 0, 0, 0, low, depth - high)), views)
        return _Lesson(model.prompt(example.views), truth, truth, guide, slices)

    def _losses(self, lesson: _Lesson) -> dict[str, Tensor]:
        """Cross-entropies in nats a token."""
        gpt, slices = self.model.gpt, lesson.slices
        radiograph_logits, ct_logits = gpt(lesson.radiographs, lesson.context, lesson.guide, slices)
        targets = gpt.grouped(lesson.truth)[:, slices.start * gpt.edge**2 : slices.stop * gpt.edge**2]
        radiographs = F.cross_entropy(radiograph_logits.flatten(0, 1).float(), lesson.radiographs.flatten())
        ct = F.cross_entropy(ct_logits.flatten(0, 2).float(), targets.flatten())
        return {
            "loss": ct.lerp(radiographs, gpt.prefix / (gpt.prefix + targets.numel())),
            "ct": ct,
            "radiographs": radiographs,
        }

    def check(self, example: Example) -> dict[str, float]:
        losses = self._losses(self._lesson(example, range(self.model.gpt.edge), 2))
        return {key: loss.item() for key, loss in losses.items()}

    def pictures(self) -> dict[str, list[np.ndarray]]:
        example = self.chests.shown()
        guide = self.model.guide(example.views, linear=True)
        # One position at a time, converting every weight to 16 bits would cost more than it saves.
        with torch.autocast(example.volume.device.type, enabled=False):
            tokens = self.model.tokens(example.views, guide, GptOptions(), seed=0)
        return {
            "CT": pictures.planes(example.volume),
            "generated from two views": pictures.planes(self.model.vqgan.ct.decode(tokens)),
        }
