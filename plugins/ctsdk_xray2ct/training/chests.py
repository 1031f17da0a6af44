"""The chests that every model here trains and validates on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

import ctsdk
from ctsdk_xray2ct.density import RAY_AXES, to_density, to_view
from ctsdk_xray2ct.settings import ChestSettings

_PATIENTS_IN_MEMORY = 64  # 20 MB each


@dataclass(frozen=True)
class Example:
    """A chest and its radiographs, in the units of `density`."""

    volume: Tensor
    views: list[Tensor]  # PA and lateral, as a generator gets them
    ray_sums: list[Tensor]  # the same without a real radiograph's faults
    mirrored: bool = False
    linear: bool = True
    single: bool = False  # whether to train as if there were no lateral
    masses: Sequence[tuple[slice, ...]] = ()  # the (z, y, x) box around each one that was inserted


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
            if self._settings.train_on_validation:
                train, validation = train + validation, []
            elif not validation and self._settings.holdout:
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
            lambda index: ctsdk.chest.Patient(self.train[index].read(ctsdk.chest.MARGIN))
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
        single = rng.random() < single_view
        if not self._settings.augment:
            return replace(self.plain(self.train[index]), single=single)
        relative = self._patient(index).relative(
            rng,
            standing=rng.random() < (0.1 if linear else 0.75),
            single=single,
            mirrored=mirrored,
            sharpened=rng.random() < self._settings.sharpened,
            diseased=self._settings.diseased,
        )
        example = self._example(torch.from_numpy(relative.density)[None, None])
        views = example.views if linear else [to_view(film).to(self._device) for film in relative.films(rng)]
        return replace(example, views=views, mirrored=mirrored, linear=linear, single=single, masses=relative.masses)

    def plain(self, case: ctsdk.chest.Case) -> Example:
        """A scan as it is, with the radiographs that an evaluation would give."""
        return self._example(to_density(case.read()))

    def shown(self) -> Example:
        """The example for sample pictures."""
        return self.plain((self.validation or self.train)[0])

    def _example(self, volume: Tensor) -> Example:
        sums = [volume.sum(axis) for axis in RAY_AXES]
        # Scaled to their own maximum and rounded to 8 bits, as `ctsdk.chest.radiograph` has them.
        views = [((image / image.max().clamp(min=1e-6) * 255).round() / 255).to(self._device) for image in sums]
        return Example(volume.to(self._device), views, views)
