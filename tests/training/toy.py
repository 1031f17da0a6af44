"""A stranger's trainable plugin. Run as a script, it trains, and is killed at a step if one is given."""

import os
import signal
import sys

import numpy as np
import torch

import ctsdk
from ctsdk.interfaces.registry import registry


class Shape(ctsdk.Options):
    hidden: tuple[int, ...] = (16,)


class Settings(ctsdk.TrainingSettings):
    shape: Shape = Shape()
    learning_rate: float = 0.02
    spoil_from: int = 10**6  # from this step on the job learns the wrong thing


class Job(ctsdk.TrainingJob):
    die_at = None

    def __init__(self, request):
        self.settings, self.steps = request.settings, request.settings.steps
        self.description = {"slope": float(request.inputs[0].read_text())}
        width = self.settings.shape.hidden[0]
        self.model = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Dropout(0.1), torch.nn.Linear(width, 1))

    def optimizers(self):
        return {"all": torch.optim.AdamW(self.model.parameters(), self.settings.learning_rate)}

    def rate(self, step):
        return 1 - step / self.steps

    def error(self, x, sign=1):
        return (self.model(x) - sign * self.description["slope"] * x).square().mean()

    def step(self, step, rng, updater):
        if step == self.die_at:
            os.kill(os.getpid(), signal.SIGKILL)
        x = torch.tensor(rng.normal(size=(8, 1)), dtype=torch.float32)
        loss = self.error(x, -1 if step >= self.settings.spoil_from else 1)
        updater.backward(loss)
        updater.apply()
        return {"loss": loss.item(), "bits": torch.finfo(self.model(x).dtype).bits}

    def validate(self):
        return {"loss": self.error(torch.linspace(-1, 1, 9)[:, None]).item()}

    def pictures(self):
        return {"diagonal": [np.eye(4)]}


class Toy(ctsdk.Generator, ctsdk.Trainable):
    name = "toy"
    presets = {"small": Settings(steps=60, validate_every=30, checkpoint_every=10)}  # noqa: RUF012

    def generate(self, pa, lateral, samples=1, seed=0):
        raise NotImplementedError

    def training(self, request):
        return Job(request)


if __name__ == "__main__":
    Job.die_at = int(sys.argv[3]) if len(sys.argv) > 3 else None
    registry().classes("generator")["toy"] = Toy
    ctsdk.train("generator", sys.argv[1], sys.argv[2], plugin="toy")
