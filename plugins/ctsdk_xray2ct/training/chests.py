"""The chests that every model here trains and validates on."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

import ctsdk
from ctsdk_xray2ct.density import RAY_AXES, to_density, to_view
from ctsdk_xray2ct.settings import ChestSettings

_PATIENTS_IN_MEMORY = 64  # 20 MB each


@dataclass(frozen=True)
class Example:
    """Chests that are shown in the same way, and their radiographs, in the units of `density`."""

    volume: Tensor
    views: list[Tensor]  # PA and lateral, as a generator gets them
    ray_sums: list[Tensor]  # the same without a real radiograph's faults
    mirrored: bool = False
    linear: bool = True
    single: bool = False  # whether to train as if there were no lateral
    masses: Sequence[tuple[int, tuple[slice, ...]]] = ()  # of each that was inserted: its chest, and its (z, y, x) box

    def to(self, device: torch.device) -> Example:
        views, ray_sums = ([image.to(device) for image in images] for images in (self.views, self.ray_sums))
        return replace(self, volume=self.volume.to(device).float(), views=views, ray_sums=ray_sums)


def _example(volumes: Sequence[Tensor], dtype: torch.dtype = torch.float32) -> Example:
    sums = [torch.cat([volume.sum(axis) for volume in volumes]) for axis in RAY_AXES]
    # Scaled to their own maximum and rounded to 8 bits, as `ctsdk.chest.radiograph` has them.
    views = [(image / image.amax((2, 3), keepdim=True).clamp(min=1e-6) * 255).round() / 255 for image in sums]
    return Example(torch.cat([volume.to(dtype) for volume in volumes]), views, views)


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
        self._patients: dict[int, ctsdk.chest.Patient] = {}
        if self._settings.workers and self._settings.augment:  # once, and not in each of them
            with ThreadPoolExecutor(self._settings.workers) as pool:
                list(pool.map(self._patient, range(min(len(self.train), _PATIENTS_IN_MEMORY))))
            self._patient(0).relative(np.random.default_rng(0)).films(np.random.default_rng(0))  # compiles

    def _patient(self, index: int) -> ctsdk.chest.Patient:
        patient = self._patients.get(index) or ctsdk.chest.Patient(self.train[index].read(ctsdk.chest.MARGIN))
        if len(self._patients) < _PATIENTS_IN_MEMORY:
            self._patients[index] = patient
        return patient

    @property
    def ids(self) -> list[str]:
        return [case.id for case in self.train + self.validation]

    def steps(self, batch: int) -> int:
        """The length of the training, which the settings give in steps or in epochs."""
        epochs = self._settings.epochs
        return self._settings.steps if epochs is None else max(1, round(epochs * len(self.train) / batch))

    def drawn(
        self, updater: ctsdk.Updater, batch: int, single_view: float = 0, stack: int = 1
    ) -> Iterator[tuple[int, np.random.Generator, Example]]:
        """A step's random examples, of `stack` chests each. A share `single_view` are to go without their lateral."""
        draw = partial(self._draw, single_view, stack)
        for place, rng, example in updater.drawn(batch, draw, self._settings.workers):
            yield place, rng, example.to(self._device)

    def _draw(self, single_view: float, stack: int, rng: np.random.Generator) -> Example:
        indices = rng.integers(len(self.train), size=stack).tolist()
        linear, mirrored = rng.random() >= self._settings.real_looking, rng.random() < 0.5
        single = rng.random() < single_view
        if not self._settings.augment:
            return replace(_example([to_density(self.train[index].read()) for index in indices]), single=single)
        relatives = [
            self._patient(index).relative(
                rng,
                standing=rng.random() < (0.1 if linear else 0.75),
                single=single,
                mirrored=mirrored,
                sharpened=rng.random() < self._settings.sharpened,
                diseased=self._settings.diseased,
            )
            for index in indices
        ]
        # 16 bits hold a density to about 1 HU, and halve what a worker must hand over.
        example = _example([torch.from_numpy(each.density)[None, None] for each in relatives], torch.float16)
        views = example.views if linear else [*map(to_view, np.stack([each.films(rng) for each in relatives], 1))]
        masses = [(number, box) for number, each in enumerate(relatives) for box in each.masses]
        return replace(example, views=views, mirrored=mirrored, linear=linear, single=single, masses=masses)

    def plain(self, case: ctsdk.chest.Case) -> Example:
        """A scan as it is, with the radiographs that an evaluation would give."""
        return _example([to_density(case.read())]).to(self._device)

    def shown(self) -> Example:
        """The example for sample pictures."""
        return self.plain((self.validation or self.train)[0])
