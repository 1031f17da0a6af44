"""The chests that every model here trains and validates on."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

import ctsdk
from ctsdk_xray2ct.density import RAY_AXES, to_density
from ctsdk_xray2ct.settings import ChestSettings
from ctsdk_xray2ct.training import film
from ctsdk_xray2ct.training.warp import Patient, warp

_PATIENTS_IN_MEMORY = 64  # 8 MB each


@dataclass(frozen=True)
class Example:
    """A chest and its radiographs, in the units of `density`."""

    volume: Tensor
    views: list[Tensor]  # PA and lateral, as a generator gets them
    ray_sums: list[Tensor]  # the same without a real radiograph's faults
    mirrored: bool = False
    linear: bool = True
    single: bool = False  # whether to train as if there were no lateral


class Chests:
    """Prepared datasets, split into patients to train on and patients to validate on."""

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        self._settings: ChestSettings = request.settings
        self._device = request.device
        self.train: list[ctsdk.chest.Case] = []
        self.validation: list[ctsdk.chest.Case] = []
        for path in request.inputs:
            dataset = ctsdk.chest.Dataset(path)
            train, validation = dataset.split("train"), dataset.split("validation")
            if not validation and self._settings.holdout:
                patients = sorted({case.patient for case in train})
                count = min(self._settings.holdout, len(patients) // 2)
                held = {patients[(2 * i + 1) * len(patients) // (2 * count)] for i in range(count)}
                validation = [case for case in train if case.patient in held]
                train = [case for case in train if case.patient not in held]
            self.train += train
            self.validation += validation[: self._settings.most_validation_scans]
        if not self.train:
            raise ctsdk.CtsdkError("The dataset has no `train` patients; prepare it from more scans or another split.")
        self._patient = lru_cache(_PATIENTS_IN_MEMORY)(
            lambda index, sharpened: Patient.from_hu(self.train[index].read(ctsdk.chest.MARGIN), sharpened)
        )

    @property
    def ids(self) -> list[str]:
        return [case.id for case in self.train + self.validation]

    def steps(self, batch: int) -> int:
        """The length of the training, which the settings give in steps or in epochs."""
        epochs = self._settings.epochs
        return self._settings.steps if epochs is None else max(1, round(epochs * len(self.train) / batch))

    def draw(self, rng: np.random.Generator, single_view: float = 0) -> Example:
        """A random training example; a share `single_view` of them are to go without their lateral."""
        index = int(rng.integers(len(self.train)))
        linear, mirrored = rng.random() >= self._settings.real_looking, rng.random() < 0.5
        single = rng.random() < single_view * (1 if linear else 2)  # most real examinations have no lateral
        if not self._settings.augment:
            return replace(self.plain(self.train[index]), single=single)
        sharpened = self._settings.sharpened > 0 and rng.random() < self._settings.sharpened
        loose = not linear or rng.random() < 0.1
        density = warp(self._patient(index, sharpened), rng, loose=loose, single=single, mirrored=mirrored)
        volume = torch.from_numpy(density)[None, None]
        return replace(self._example(volume, None if linear else rng), mirrored=mirrored, single=single)

    def plain(self, case: ctsdk.chest.Case) -> Example:
        """A scan as it is, with the radiographs that an evaluation would give."""
        return self._example(to_density(case.read()), None)

    def shown(self) -> Example:
        """The example for sample pictures."""
        return self.plain((self.validation or self.train)[0])

    def _example(self, volume: Tensor, faults: np.random.Generator | None) -> Example:
        sums = [volume[0, 0].sum(axis).numpy() for axis in RAY_AXES]
        views = plain = [film.eight_bit(image) for image in sums]
        if faults is not None:
            bone = (volume[0, 0] - 1.1).relu_()
            pa_bone, lateral_bone = (bone.sum(axis).numpy() for axis in RAY_AXES)
            views = [
                film.real_looking(sums[0], pa_bone, faults, frontal=True),
                film.misalign(film.real_looking(sums[1], lateral_bone, faults, frontal=False), faults),
            ]
        tensors = [[torch.from_numpy(i)[None, None].to(self._device) for i in images] for images in (views, plain)]
        return Example(volume.to(self._device), tensors[0], tensors[1], linear=faults is None)
