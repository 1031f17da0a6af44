"""What the three trainings share."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ctsdk
from ctsdk_xray2ct.training import optimizers
from ctsdk_xray2ct.training.chests import Chests, Example


class ChestJob(ctsdk.TrainingJob):
    """A training on prepared chests, of the plugin `name`, which can build on models of the plugins `parts`."""

    def __init__(self, request: ctsdk.TrainingRequest, name: str, parts: tuple[str, ...] = ()) -> None:
        self.settings = request.settings
        self._name = name
        self.used: dict[str, Path] = {}
        seen: list[str] = []
        for folder in request.uses:
            described = ctsdk.training.describe(folder)
            if described["plugin"] not in (name, *parts) or described["plugin"] in self.used:
                raise ctsdk.CtsdkError(
                    f"`uses={folder}`: {name} has no use for this {described['plugin']} model. "
                    f"It takes at most one each of: {', '.join((name, *parts))}."
                )
            self.used[described["plugin"]] = folder
            seen += described["model"]["trained_on"]
        self.chests = Chests(request)
        self.steps = self.chests.steps(self.settings.chests_in_step * request.processes)
        self.description: dict[str, Any] = {
            "size": self.settings.size.model_dump(mode="json"),
            "scans": {"train": len(self.chests.train), "validation": len(self.chests.validation)},
            "builds_on": {plugin: ctsdk.training.fingerprint(folder) for plugin, folder in self.used.items()},
            "trained_on": list(dict.fromkeys(self.chests.ids + seen)),
        }

    def start(self, module: torch.nn.Module, prefix: str = "") -> None:
        """Start from an earlier model of the same plugin, if the user gave one."""
        if self._name in self.used:
            ctsdk.training.load_weights(self.used[self._name], module, prefix)

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return optimizers.optimizers(self.model, self.settings, "model")

    def rate(self, step: int) -> float:
        return optimizers.rate(self.settings, step, self.steps)

    @abstractmethod
    def check(self, example: Example) -> dict[str, float]:
        """The validation figures of one scan."""

    def validate(self) -> dict[str, float]:
        rows = [self.check(self.chests.plain(case)) for case in self.chests.validation]
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]} if rows else {}
