"""Teaching the rater each view's d²: the default of `ctsdk train selector`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

import ctsdk
from ctsdk_ranking.rated_parts import rated_parts
from ctsdk_ranking.rater import Rater, inputs, rate
from ctsdk_ranking.schedule import PartsJob
from ctsdk_ranking.scope import attenuation_range
from ctsdk_ranking.shadows import DISC

SHADOWS = 128  # of a part, in a step
LEARNING_RATE = 3e-4


def worth_loss(scores: torch.Tensor, worth: torch.Tensor) -> torch.Tensor:
    """√(KL(p ‖ q) / KL(p ‖ even)), where p and q are the views' true and predicted shares of a region's d².

    Both arguments are (region, view) logarithms. The best views count most, as they do in a choice. The ratio lets a
    plastic part, whose views differ by a few percent, teach as much as one of steel.
    """
    true, predicted = worth.log_softmax(dim=1), scores.log_softmax(dim=1)
    missed, at_stake = ((true.exp() * (true - other)).sum(dim=1) for other in (predicted, -np.log(worth.shape[1])))
    return ((missed.clamp(min=0) + 1e-6) / (at_stake + 1e-4)).sqrt().mean()


class RaterJob(PartsJob):
    model: Rater

    def __init__(self, request: ctsdk.TrainingRequest, start: Path | None) -> None:
        settings, self.model = request.settings, Rater()
        known = []
        if start:
            known = ctsdk.training.describe(start, "ranking")["model"]["attenuation"]
            ctsdk.training.load_weights(start, self.model)
        extra = settings.random_parts // 10
        parts, records = rated_parts(request, settings.random_parts + extra)
        self._parts = parts[: len(parts) - extra]
        self._checked = parts[len(self._parts) :] or self._parts
        self._inputs = [inputs(part.seen) for part in self._parts]
        super().__init__(request, len(self._parts))
        known = known + [value for part in self._parts for value in attenuation_range(part.seen)]
        self.description = {"network": "rater", "attenuation": [min(known), max(known)], "parts": records}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        rate = LEARNING_RATE if self.settings.learning_rate is None else self.settings.learning_rate
        return {"adam": torch.optim.Adam(self.model.parameters(), rate)}

    def learn(self, part: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        worth = self._parts[part].worth
        regions, count = worth.shape
        views = rng.permutation(count)[: max(16, SHADOWS // regions)]
        scores = self.model(self._inputs[part].at((count * np.arange(regions)[:, None] + views).ravel(), self.device))
        loss = worth_loss(scores.view(regions, -1), torch.tensor(worth[:, views], device=self.device))
        updater.backward(loss / self.settings.batch)
        return {"loss": loss.item()}

    def validate(self) -> dict[str, float]:
        """On further random parts, or else on the training's. It gives no `loss`, so the latest weights are kept."""
        correlations = [
            np.corrcoef(np.exp(scores - scores.max()), np.exp(worth - worth.max()))[0, 1]
            for part in self._checked
            for scores, worth in zip(rate(self.model, part.seen), part.worth, strict=True)
        ]
        return {"correlation": float(np.mean(correlations)), "lowest_tenth": float(np.quantile(correlations, 0.1))}

    def pictures(self) -> Mapping[str, Sequence[np.ndarray]]:
        seen = self._checked[0].seen
        order, images = np.argsort(-rate(self.model, seen)[0]), np.zeros((seen.cells.shape[1], *DISC.shape), np.float32)
        images[:, DISC] = (seen.cells[0] / (seen.cells[0].max() or 1)).clip(0, 1)
        return {"highest": list(images[order[:6]]), "lowest": list(images[order[-6:]])}
