"""Training the outliner, on simulated films alone.

python -m ctsdk.chest.outliner.training DATASET OUTPUT [--steps N] [--start MODEL] [--workers N]

It starts from ImageNet weights and learns the `train` patients. With `--start`, it carries that model on with the
`validation` patients added. Run again, it goes on from its last checkpoint.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctsdk.chest.dataset import Dataset
from ctsdk.chest.outliner.examples import Examples
from ctsdk.chest.outliner.network import Outliner
from ctsdk.chest.outliner.window import KINDS
from ctsdk.interfaces.trainable import TrainingJob, TrainingRequest, TrainingSettings, Updater
from ctsdk.io.ownership import CHECKPOINT
from ctsdk.io.provenance import provenance
from ctsdk.training.folder import fingerprint, load_weights
from ctsdk.training.loop import Loop
from ctsdk.training.processes import pick_device
from ctsdk.training.updater import seed_step

PRETRAINED = "resnet18.a1_in1k"
BATCH = 32
LEARNING_RATE = 2e-3
MOST_CHESTS = 1500  # 0.7 MB each


def _copy_pretrained(network: Outliner) -> None:
    import timm

    resnet = timm.create_model(PRETRAINED, pretrained=True, in_chans=1)
    ours = [*network.stem.state_dict().values(), *network.stages.state_dict().values()]
    for mine, theirs in zip(ours, resnet.state_dict().values(), strict=False):  # the layers come in the same order
        mine.copy_(theirs)


class OutlinerJob(TrainingJob):
    model: Outliner

    def __init__(self, request: TrainingRequest, workers: int) -> None:
        dataset, self._device, self.steps = Dataset(request.inputs[0]), request.device, request.settings.steps
        cases = dataset.split("train") + dataset.split("validation") * bool(request.uses)
        examples = Examples(cases, min(self.steps, MOST_CHESTS), request.seed, workers)
        self._draw, self._workers = partial(examples.batch, BATCH), workers
        self.model = Outliner()
        if request.uses:
            load_weights(request.uses[0], self.model)
        else:
            _copy_pretrained(self.model)
        self.model.stem.requires_grad_(False)
        builds_on = fingerprint(request.uses[0]) if request.uses else PRETRAINED
        self.description = {"builds_on": builds_on, "trained_on": [case.id for case in cases]}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        return {"model": torch.optim.AdamW(weights, LEARNING_RATE, (0.9, 0.98), weight_decay=0.02, fused=True)}

    def rate(self, step: int) -> float:
        return min(1, (step + 1) / 30) * (1 - step / self.steps)

    def _losses(self, batch: list[Tensor]) -> dict[str, Tensor]:
        images, kind, inverted, mirrored, maps = (part.to(self._device) for part in batch)
        logits, chest = self.model(images[:, None]), kind != KINDS.index("other")
        flags = torch.stack([inverted, mirrored]).float().clamp(0.01, 0.99)
        hanging = F.binary_cross_entropy_with_logits(torch.stack(logits[1:3]), flags, reduction="none")
        errors = F.binary_cross_entropy_with_logits(logits.maps, maps, reduction="none").mean((2, 3))
        # Outlines are only ever drawn with bone bright, and the heart's only on a frontal view.
        drawn, frontal = chest & ~inverted, (kind == KINDS.index("pa")) & ~inverted
        weights = torch.stack([drawn, drawn, 4 * frontal, 4 * drawn, 8 * drawn], 1)
        return {
            "kind": F.cross_entropy(logits.kind, kind, label_smoothing=0.02) / 2,
            "hanging": (hanging * chest).mean() / 2,
            "maps": 3 * (errors * weights).sum(1).mean(),
        }

    def step(self, step: int, rng: np.random.Generator, updater: Updater) -> dict[str, float]:
        ((_, _, batch),) = updater.drawn(1, self._draw, self._workers)
        losses = self._losses(batch)
        losses["loss"] = torch.stack(list(losses.values())).sum()
        updater.backward(losses["loss"])
        updater.apply()
        return {name: loss.item() for name, loss in losses.items()}

    def validate(self) -> dict[str, float]:
        return {}


def train_outliner(dataset: Path, output: Path, steps: int, start: Path | None = None, workers: int = 0) -> None:
    seed = int(start is not None)  # so that the second training meets other chests
    settings = TrainingSettings(steps=steps, validate_every=1000, checkpoint_every=500)
    request = TrainingRequest([dataset], settings, [start] if start else [], pick_device(None), seed, output)
    seed_step(seed, 0, stream=2)
    output.mkdir(parents=True, exist_ok=True)
    header = {"plugin": "outliner", "made_by": provenance("train", seed)}
    loop = Loop(OutlinerJob(request, workers), request, output, header)
    if (output / CHECKPOINT).exists():
        loop.resume()
    loop.run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--start", type=Path)
    parser.add_argument("--workers", type=int, default=0)
    train_outliner(**vars(parser.parse_args()))
