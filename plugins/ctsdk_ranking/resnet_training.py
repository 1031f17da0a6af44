"""Teaching the paper's ResNet a set of views. One whole scan is a batch."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch

import ctsdk
from ctsdk_ranking.examples import Example, examples
from ctsdk_ranking.losses import label_loss, reconstruction_loss
from ctsdk_ranking.resnet import Scorer, backpropagate, score
from ctsdk_ranking.schedule import PartsJob
from ctsdk_ranking.soft_rank import best, chances, choose

LEARNING_RATE = 3e-5  # the paper's


class ResnetJob(PartsJob):
    model: Scorer

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        settings = request.settings
        self.model = Scorer(settings.embedding, settings.pretrained and not request.uses)
        for start in request.uses:
            ctsdk.training.load_weights(start, self.model)
        self._examples = examples(request)
        super().__init__(request, len(self._examples))
        parts = [one.record for one in self._examples]
        self.description = {"k": settings.k, "crop": settings.crop, "embedding": settings.embedding, "parts": parts}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        groups = [{"params": [*self.model.resnet.parameters(), *self.model.head.parameters()]}]
        embedding, rate = self.model.embedding, self.settings.learning_rate
        own = [{"params": list(embedding.parameters()), "lr": self.settings.embedding_rate}] if embedding else []
        return {"adam": torch.optim.Adam(groups + own, LEARNING_RATE if rate is None else rate)}

    def learn(self, part: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        def backward(loss: torch.Tensor) -> None:
            updater.backward(loss / self.settings.batch)

        one, pixels = self._examples[part], self.settings.chunk_pixels
        scores, loss = backpropagate(
            self.model, one.pictures, one.positions, partial(self._loss, one), backward, pixels
        )
        return {"loss": float(loss), **self._figures(one, scores)}

    def validate(self) -> dict[str, float]:
        """How the first part fares. It is no held-out one, so it gives no `loss` and the latest weights are kept."""
        one = self._examples[0]
        self._scores = score(self.model, one.pictures, one.positions, self.settings.chunk_pixels)
        return self._figures(one, self._scores)

    def pictures(self) -> Mapping[str, Sequence[np.ndarray]]:
        rows = {"highest": best(self._scores, 6), "lowest": best(-self._scores, 6)}
        images = {name: self._examples[0].pictures[views.cpu().numpy()][:, 0] for name, views in rows.items()}
        top = max(float(row.max()) for row in images.values()) or 1
        return {name: list((row.astype(np.float32) / top).clip(0, 1)) for name, row in images.items()}

    def _loss(self, one: Example, scores: torch.Tensor) -> torch.Tensor:
        settings, target = self.settings, torch.as_tensor(one.target[:], device=self.device)
        if settings.loss != "reconstruction":
            # Labels contradict each other, and the plain threshold settles that by tying all scores. Noise
            # makes it keep a margin, so that scores follow how often a view is labelled (Berthet et al. 2020).
            noise = -torch.empty(len(scores)).exponential_().clamp(min=1e-9).log().to(scores.device)
            return label_loss(choose(scores + settings.noise * noise, settings.k, settings.softness), target)
        # At a hard choice this loss pushes all alike views at once, and the choice swings from cluster to cluster.
        return reconstruction_loss(chances(scores, settings.k, settings.temperature), target)

    def _figures(self, one: Example, scores: torch.Tensor) -> dict[str, float]:
        """Of the hard choice: the share of it that is in the label, or its reconstruction error."""
        chosen, target = best(scores, self.settings.k).cpu().numpy(), one.target[:]
        if self.settings.loss != "reconstruction":
            return {"agreement": float(target[chosen].mean())}
        return {"error": float(target[np.ix_(chosen, chosen)].mean())}
