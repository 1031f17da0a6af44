"""The training loop."""

import json
import math
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from ctsdk._base.errors import CtsdkError
from ctsdk._base.progress import track
from ctsdk.interfaces.trainable import TrainingJob, TrainingRequest
from ctsdk.io.ownership import CHECKPOINT
from ctsdk.training import plots, processes
from ctsdk.training.folder import read_tensors, write_model, write_tensors
from ctsdk.training.precision import half_precision
from ctsdk.training.updater import Optimizers, seed_step

# A resumed training may change these; anything else would make it another training.
_FREE_SETTINGS = ("checkpoint_every", "precision", "workers")


class Loop:
    """Trains a job into a model folder. `header` says what is trained, and opens the model's description."""

    def __init__(self, job: TrainingJob, request: TrainingRequest, folder: Path, header: dict[str, Any]) -> None:
        self._job, self._folder, self._seed, self._settings = job, folder, request.seed, request.settings
        self._header = {**header, "settings": self._settings.model_dump(mode="json"), "model": job.description}
        if processes.count() > 1:  # this multiplies the batch
            self._header["settings"]["processes"] = processes.count()
        self._modules = torch.nn.ModuleDict({"model": job.model, "helpers": job.helpers or torch.nn.Module()})
        self._modules.to(request.device)
        half = half_precision(request.device, self._settings.precision)
        # The cache would keep 16-bit copies of weights that a step has since changed.
        self._precision = torch.autocast(request.device.type, half, enabled=half is not None, cache_enabled=False)
        self._optimizers = Optimizers(job.optimizers(), request.device, half, self._settings.clip_norm)
        self._writes = processes.rank() == 0
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}

    def resume(self) -> None:
        tensors, saved = read_tensors(self._folder / CHECKPOINT)
        # A setting that is newer than the checkpoint had its default.
        now, fields = self._identity(), type(self._settings).model_fields
        before = {key: field.default for key, field in fields.items() if key in now} | saved["identity"]
        if changed := sorted(key for key in now.keys() | before if now.get(key) != before.get(key)):
            raise CtsdkError(
                f"{self._folder} was started with another value of {', '.join(changed)}. "
                "Repeat the first command with `resume=True`, or train into a new folder."
            )
        self._modules.load_state_dict(_under(tensors, "modules/"))
        self._optimizers.restore(_under(tensors, "optimizers/"))
        self.history, self.best = saved["history"], saved["best"]

    def run(self) -> None:
        # Every step has the same shapes, so it pays to let cuDNN time its algorithms.
        with closing(self._optimizers), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self._run_steps()

    def _run_steps(self) -> None:
        job = self._job
        last = self.history[-1] if self.history else {"step": 0, "cpu_seconds": 0.0}
        started = time.process_time()
        figures: dict[str, list[float]] = defaultdict(list)
        for step in track(range(int(last["step"]), job.steps), "Training"):
            self._modules.train()
            self._optimizers.set_rate(job.rate(step))
            rng = self._optimizers.begin(self._seed, step)
            with self._precision:
                for name, value in job.step(step, rng, self._optimizers).items():
                    figures[name].append(value)
            processes.follow_first(job.changed_by_hand())
            done = step + 1
            validating = done % self._settings.validate_every == 0 or done == job.steps
            if validating or done % self._settings.checkpoint_every == 0:
                spent = last["cpu_seconds"] + (time.process_time() - started) * processes.count()
                row = {"step": done, "cpu_seconds": spent}
                self.history.append(row | processes.means(figures))
                figures.clear()
                if validating:
                    self._validate(done)
                if self._writes:
                    self._save_checkpoint()

    def _validate(self, step: int) -> None:
        self._modules.eval()
        seed_step(self._seed, 0, stream=1)  # the same draws every time, so that validations compare
        with torch.no_grad(), self._precision:
            figures = self._job.validate()
            pictures = self._job.pictures() if self._writes else {}
        self.history[-1] |= {plots.VALIDATION + name: value for name, value in figures.items()}
        best_loss = self.best.get("validation", {}).get("loss", math.inf)
        if not self.best or "loss" not in figures or figures["loss"] <= best_loss or math.isnan(best_loss):
            self.best = {"step": step, "validation": figures}
        if not self._writes:
            return
        if self.best["step"] == step:
            minutes = round(self.history[-1]["cpu_seconds"] / 60, 1)
            write_model(self._folder, self._job.model, {**self.best, "cpu_minutes": minutes, **self._header})
        plots.write_curves(self._folder, self.history)
        if pictures:
            plots.write_pictures(self._folder, pictures)

    def _save_checkpoint(self) -> None:
        tensors = {f"modules/{key}": value for key, value in self._modules.state_dict().items()}
        tensors |= {f"optimizers/{key}": value for key, value in self._optimizers.state().items()}
        saved = {"identity": self._identity(), "history": self.history, "best": self.best}
        plots.write_history(self._folder, self.history)
        write_tensors(self._folder / CHECKPOINT, tensors, saved)

    def _identity(self) -> dict[str, Any]:
        settings = {key: value for key, value in self._header["settings"].items() if key not in _FREE_SETTINGS}
        identity = {"plugin": self._header["plugin"], "seed": self._seed, "input": self._job.description}
        return json.loads(json.dumps(identity | settings))


def _under(tensors: dict[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
