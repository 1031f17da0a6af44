"""The model, data and step of `ctsdk train selector`. One whole scan is a batch."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch

import ctsdk
from ctsdk_ranking.examples import Example, examples
from ctsdk_ranking.losses import label_loss, reconstruction_loss
from ctsdk_ranking.network import Scorer, backpropagate, score
from ctsdk_ranking.settings import RankingSettings
from ctsdk_ranking.soft_rank import best, chances, choose


class RankingJob(ctsdk.TrainingJob):
    model: Scorer

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        self._settings: RankingSettings = request.settings
        settings, self._seed, self._device = self._settings, request.seed, request.device
        if missing := [path for path in request.inputs if path.suffix.lower() != ".zarr"]:
            raise ctsdk.CtsdkError(f"{missing[0]} is no stored part. Make one with `ctsdk import` or `ctsdk phantom`.")
        if len(request.uses) > 1:
            raise ctsdk.CtsdkError("Give `uses` once: the ranking model to start from.")
        self.model = Scorer(settings.embedding, settings.pretrained and not request.uses)
        for start in request.uses:
            ctsdk.training.describe(start, "ranking")
            ctsdk.training.load_weights(start, self.model)
        self._examples, self._total = examples(request), settings.batch * request.processes
        self.steps = -(-settings.epochs * len(self._examples) // self._total) if settings.epochs else settings.steps
        parts = [one.record for one in self._examples]
        self.description = {"k": settings.k, "crop": settings.crop, "embedding": settings.embedding, "parts": parts}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        groups = [{"params": [*self.model.resnet.parameters(), *self.model.head.parameters()]}]
        embedding = self.model.embedding
        own = [{"params": list(embedding.parameters()), "lr": self._settings.embedding_rate}] if embedding else []
        return {"adam": torch.optim.Adam(groups + own, self._settings.learning_rate)}

    def rate(self, step: int) -> float:
        return 1 - step / self.steps if self._settings.decay else 1

    def step(self, step: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        rows, settings, count = [], self._settings, len(self._examples)

        def backward(loss: torch.Tensor) -> None:
            updater.backward(loss / settings.batch)

        for place, _ in updater.share(settings.batch):
            epoch, turn = divmod(step * self._total + place, count)
            one = self._examples[np.random.default_rng([self._seed, epoch]).permutation(count)[turn]]
            loss_of = partial(self._loss, one)
            scores, loss = backpropagate(
                self.model, one.pictures, one.positions, loss_of, backward, settings.chunk_pixels
            )
            rows.append({"loss": float(loss), **self._figures(one, scores)})
        updater.apply()
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def validate(self) -> dict[str, float]:
        """How the first part fares. It is no held-out one, so it gives no `loss` and the latest weights are kept."""
        one = self._examples[0]
        self._scores = score(self.model, one.pictures, one.positions, self._settings.chunk_pixels)
        return self._figures(one, self._scores)

    def pictures(self) -> Mapping[str, Sequence[np.ndarray]]:
        rows = {"highest": best(self._scores, 6), "lowest": best(-self._scores, 6)}
        images = {name: self._examples[0].pictures[views.cpu().numpy()][:, 0] for name, views in rows.items()}
        top = max(float(row.max()) for row in images.values()) or 1
        return {name: list((row.astype(np.float32) / top).clip(0, 1)) for name, row in images.items()}

    def _loss(self, one: Example, scores: torch.Tensor) -> torch.Tensor:
        settings, target = self._settings, torch.as_tensor(one.target[:], device=self._device)
        if settings.loss == "label":
            # Labels contradict each other, and the plain threshold settles that by tying all scores. Noise
            # makes it keep a margin, so that scores follow how often a view is labelled (Berthet et al. 2020).
            noise = -torch.empty(len(scores)).exponential_().clamp(min=1e-9).log().to(scores.device)
            return label_loss(choose(scores + settings.noise * noise, settings.k, settings.softness), target)
        # At a hard choice this loss pushes all alike views at once, and the choice swings from cluster to cluster.
        return reconstruction_loss(chances(scores, settings.k, settings.temperature), target)

    def _figures(self, one: Example, scores: torch.Tensor) -> dict[str, float]:
        """Of the hard choice: the share of it that is in the label, or its reconstruction error."""
        chosen, target = best(scores, self._settings.k).cpu().numpy(), one.target[:]
        if self._settings.loss == "label":
            return {"agreement": float(target[chosen].mean())}
        return {"error": float(target[np.ix_(chosen, chosen)].mean())}
