"""The plugin. It imports torch only when a model is loaded or trained."""

from pathlib import Path

import numpy as np

import ctsdk
from ctsdk_ranking.scope import differences
from ctsdk_ranking.settings import PRESETS, RankingSettings


class Ranking(ctsdk.Selector, ctsdk.Trainable):
    """The k views whose projections a trained ResNet-18 scores highest."""

    name = "ranking"
    presets = PRESETS

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        if model is None:
            raise ctsdk.CtsdkError(
                "The selector ranking needs `model`, trained on parts of the same kind: "
                "ctsdk train selector PART.zarr... -k 100 -o MODEL"
            )
        self._trained = ctsdk.training.describe(model, self.name)["model"]
        from ctsdk_ranking.network import Scorer

        self._model = Scorer(self._trained["embedding"])
        ctsdk.training.load_weights(model, self._model)
        self._model.to(ctsdk.training.pick_device(device)).eval()

    def select(self, task: "ctsdk.Task", k: int, seed: int) -> ctsdk.Selection:
        import torch

        from ctsdk_ranking.inputs import batches, pictures, positions
        from ctsdk_ranking.network import score
        from ctsdk_ranking.soft_rank import best

        if outside := differences(self._trained, task, k):
            ctsdk.warn(f"The model is used outside its training, and may choose badly: {'; '.join(outside)}.")
        crop, places, pixels = self._trained["crop"], positions(task), RankingSettings().chunk_pixels
        scores = torch.cat(
            [
                score(self._model, pictures(task, views, projections, crop), places[views], pixels).cpu()
                for views, projections in batches(task, seed, "Scoring the views")
            ]
        )
        return ctsdk.Selection(np.sort(best(scores, k).numpy()), scores.numpy(), {"outside_training": outside})

    def training(self, request: ctsdk.TrainingRequest) -> ctsdk.TrainingJob:
        from ctsdk_ranking.training import RankingJob

        return RankingJob(request)
