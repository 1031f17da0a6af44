"""What both networks' trainings share: epochs over parts, and a falling learning rate."""

from abc import abstractmethod

import numpy as np

import ctsdk
from ctsdk_ranking.settings import RankingSettings


class PartsJob(ctsdk.TrainingJob):
    def __init__(self, request: ctsdk.TrainingRequest, parts: int) -> None:
        self.settings: RankingSettings = request.settings
        self.device, self._seed, self._count = request.device, request.seed, parts
        self._total, epochs = self.settings.batch * request.processes, self.settings.epochs
        self.steps = -(-epochs * parts // self._total) if epochs else self.settings.steps

    @abstractmethod
    def learn(self, part: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        """Add one part's share of the batch's gradient, and give its figures."""

    def rate(self, step: int) -> float:
        return 1 - step / self.steps if self.settings.decay else 1

    def step(self, step: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        rows = []
        for place, random in updater.share(self.settings.batch):
            epoch, turn = divmod(step * self._total + place, self._count)
            part = np.random.default_rng([self._seed, epoch]).permutation(self._count)[turn]
            rows.append(self.learn(int(part), random, updater))
        updater.apply()
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
