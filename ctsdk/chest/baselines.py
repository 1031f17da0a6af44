"""What a generator must beat: answers that need no learning."""

from collections.abc import Sequence

import numpy as np

from ctsdk._base.progress import track
from ctsdk.chest.constants import AIR, HU_RANGE
from ctsdk.chest.dataset import Case
from ctsdk.chest.projection import VIEWS, radiograph, ray_sums

FIT_ROUNDS = 10


def fitted(hu: np.ndarray, radiographs: Sequence[np.ndarray]) -> np.ndarray:
    """Back project each ray's misfit until the volume's radiographs are the given PA and lateral.

    Their intensity is unknown, so the volume keeps its total mass.
    """
    mass = (hu - AIR).sum()
    for _ in range(FIT_ROUNDS):
        for view, axis, image in zip(VIEWS, (1, 2), radiographs, strict=False):
            misfit = image * (mass / image.sum()) - ray_sums(hu, view)
            hu = (hu + np.expand_dims(misfit[::-1], axis) / hu.shape[axis]).clip(*HU_RANGE)
    return hu


class Baselines:
    """Made from training cases, which are read one at a time."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases, self._total, self._radiographs = cases, np.zeros(()), []
        for case in track(cases, "Averaging the training patients"):
            hu = case.read()
            self._total = self._total + hu.astype(float)
            self._radiographs.append(np.array([radiograph(hu, view) for view in VIEWS]))

    def volumes(self, radiographs: Sequence[np.ndarray], without: Sequence[Case]) -> dict[str, np.ndarray]:
        """Each baseline's answer, from all cases but `without`, which are the scored patient's own."""
        own = {id(case) for case in without}
        others = [index for index, case in enumerate(self._cases) if id(case) not in own]
        if not others:
            return {}
        total = self._total - sum(case.read().astype(float) for case in self._cases if id(case) in own)
        mean = (total / len(others)).astype(np.float32)
        views = len(radiographs)
        nearest = min(others, key=lambda index: np.square(self._radiographs[index][:views] - radiographs).sum())
        return {
            "nearest patient": self._cases[nearest].read(),
            "mean patient": mean,
            "mean, fitted": fitted(mean, radiographs),
        }
