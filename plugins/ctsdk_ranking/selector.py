"""The plugin. It imports torch only when a model is loaded or trained."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

import ctsdk
from ctsdk_ranking.scope import differences, rater_differences
from ctsdk_ranking.settings import PRESETS, RankingSettings

BUNDLED = Path(__file__).parent / "weights"


class RankingOptions(ctsdk.Options):
    spacing: float | None = Field(None, ge=0, le=180, description="Least degrees between two views. Default: pulp's.")


class Ranking(ctsdk.Selector, ctsdk.Trainable):
    """The k views whose projections a network rates highest, kept apart. It needs no model of the part."""

    name = "ranking"
    presets = PRESETS
    options: RankingOptions

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        folder = BUNDLED if model is None else model
        self._trained = ctsdk.training.describe(folder, self.name)["model"]
        self._model: Any
        if is_rater(self._trained):
            from ctsdk_ranking.rater import Rater

            self._model = Rater()
        else:
            from ctsdk_ranking.resnet import Scorer

            self._model = Scorer(self._trained["embedding"])
        ctsdk.training.load_weights(folder, self._model)
        self._model.to(ctsdk.training.pick_device(device)).eval()

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        return (self._by_rater if is_rater(self._trained) else self._by_resnet)(task, k, seed)

    def _by_rater(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        from ctsdk_ranking.rater import rate
        from ctsdk_ranking.shadows import shadows
        from ctsdk_ranking.spacing import spaced

        seen = shadows(task, seed, "Scoring the views")
        outside = _noted(rater_differences(self._trained, seen))
        logs = rate(self._model, seen).mean(axis=0, dtype=float)
        scores = np.exp(logs - logs.max())
        chosen, spacing = spaced(task.directions, scores, k, self.options.spacing, seed)
        return ctsdk.Selection(chosen, scores, {"spacing": spacing} | outside)

    def _by_resnet(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        import torch

        from ctsdk_ranking.inputs import batches, pictures, positions
        from ctsdk_ranking.resnet import score
        from ctsdk_ranking.soft_rank import best

        if self.options.spacing is not None:
            raise ctsdk.CtsdkError(
                "This model is a ResNet, whose k highest scores are the plan. Leave out ranking.spacing."
            )
        outside = _noted(differences(self._trained, task, k))
        crop, places, pixels = self._trained["crop"], positions(task), RankingSettings().chunk_pixels
        scores = torch.cat(
            [
                score(self._model, pictures(task, views, projections, crop), places[views], pixels).cpu()
                for views, projections in batches(task, seed, "Scoring the views")
            ]
        )
        return ctsdk.Selection(np.sort(best(scores, k).numpy()), scores.numpy(), outside)

    def training(self, request: ctsdk.TrainingRequest) -> ctsdk.TrainingJob:
        settings = request.settings
        if len(request.uses) > 1:
            raise ctsdk.CtsdkError("Give `uses` once: the ranking model to start from.")
        if not request.inputs and not settings.random_parts:
            raise ctsdk.CtsdkError("Give the parts to train on, or `options={'ranking.random_parts': 100}`.")
        # What was asked for, by the network that it belongs to.
        rater = ["`loss`"] * (settings.loss == "detectability") + ["`random_parts`"] * bool(settings.random_parts)
        resnet = ["`loss`"] * (settings.loss in ("label", "reconstruction")) + [f"`{k}`" for k in settings.for_resnet()]
        for start in request.uses:
            (rater if is_rater(ctsdk.training.describe(start, self.name)["model"]) else resnet).append(str(start))
        if rater and resnet:
            raise ctsdk.CtsdkError(
                f"{rater[0]} is for the rater, which learns d², but {resnet[0]} is for the ResNet, which learns a set "
                "of views. Leave one of them out."
            )
        if resnet:
            from ctsdk_ranking.resnet_training import ResnetJob

            return ResnetJob(request)
        from ctsdk_ranking.rater_training import RaterJob

        return RaterJob(request, request.uses[0] if request.uses else BUNDLED if settings.pretrained else None)


def is_rater(trained: dict[str, Any]) -> bool:
    """A ResNet's description names no network."""
    return trained.get("network") == "rater"


def _noted(outside: list[str]) -> dict[str, Any]:
    if outside:
        ctsdk.warn(f"The model is used outside its training, and may choose badly: {'; '.join(outside)}.")
    return {"outside_training": outside}
