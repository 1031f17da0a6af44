"""Training the network on scans that are simulated and solved anew for each step."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import ctsdk
from ctsdk_recon.restorer.estimates import Estimates, estimates
from ctsdk_recon.restorer.merging import in_tiles, merged
from ctsdk_recon.restorer.network import Restorer
from ctsdk_recon.restorer.scans import random_scan

CHECKED = 6  # scans for validation
CROP, CROPS = (24, 64, 64), 4  # the most voxels of one, and how many make an update

Case = tuple[Estimates, Tensor]  # and the truth


class RestorerJob(ctsdk.TrainingJob):
    model: Restorer

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        self._settings, self._device, self.model = request.settings, request.device, Restorer()
        for start in request.uses[:1]:
            ctsdk.training.describe(start, "mbir")
            ctsdk.training.load_weights(start, self.model)
        real = [_real(path) for path in request.inputs]
        self._draw = partial(_case, real=real)
        self.steps, self.description = self._settings.steps, {"volumes": [list(volume.shape) for volume in real]}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        rate, named = self._settings.learning_rate, list(self.model.named_parameters())
        small = {name for name, _ in named if name.endswith("gains") or name.startswith("overall")}
        gains, weights = ([p for name, p in named if (name in small) == kind] for kind in (True, False))
        return {"gains": torch.optim.Adam(gains, 2 * rate), "weights": ctsdk.training.Muon(weights, rate, 0.02)}

    def rate(self, step: int) -> float:
        return min(0.5 * (step + 1), 1 - step / self.steps)

    def step(self, step: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        """The loss is the squared error over the best estimate's, so that a decibel counts alike in all scans."""
        cases = [case for _, _, case in updater.drawn(self._settings.batch, self._draw, self._settings.workers)]
        stacks = [torch.stack([*found.volumes, truth]).to(self._device) / found.level for found, truth in cases]
        errors = [float((stack[:-1] - stack[-1]).square().mean((1, 2, 3)).min()) + 1e-5 for stack in stacks]
        before, after = 0.0, 0.0
        for _ in range(self._settings.updates):
            for index in rng.permutation(len(cases))[:CROPS]:
                crop = _crop(stacks[index], rng)
                restored = in_tiles(self.model, crop[:-1], crop.new_tensor(cases[index][0].facts))
                loss = (restored - crop[-1]).square().mean() / errors[index]
                updater.backward(loss / CROPS)
                before, after = (
                    before + float((crop[2] - crop[-1]).square().mean()) / errors[index],
                    after + loss.item(),
                )
            updater.apply()
        return {"loss": after / before}

    @cached_property
    def _checked(self) -> list[Case]:
        with torch.autocast("cpu", enabled=False):
            return [self._draw(np.random.default_rng([seed, CHECKED])) for seed in range(CHECKED)]

    def _rows(self) -> list[list[Tensor]]:
        """Of each validation scan: tv's volume, ours, and the truth."""
        rows = []
        for found, truth in self._checked:
            moved = Estimates(tuple(v.to(self._device) for v in found.volumes), found.level, found.facts, found.upright)
            rows.append([found.volumes[-1], merged(self.model, moved).cpu(), truth])
        return rows

    def validate(self) -> dict[str, float]:
        """`gain` is in dB over tv. There is no `loss`, so the latest weights are kept."""
        gains = [20 * np.log10(float(plain.dist(truth) / ours.dist(truth))) for plain, ours, truth in self._rows()]
        return {"gain": float(np.mean(gains)), "least_gain": float(min(gains))}

    def pictures(self) -> Mapping[str, Sequence[np.ndarray]]:
        slices = [[(v[len(v) // 2] / row[-1].max()).clamp(0, 1).numpy() for v in row] for row in self._rows()]
        return dict(zip(("tv", "mbir", "truth"), zip(*slices, strict=True), strict=True))


def _case(rng: np.random.Generator, real: Sequence[np.ndarray]) -> Case:
    scan, truth = random_scan(rng, real)
    operator = ctsdk.projector(ctsdk.Grid(truth.shape), scan.views, "cpu")
    with ctsdk.show_progress(False):
        iterations = int(rng.choice([23, 30, 45, 60], p=[0.35, 0.35, 0.24, 0.06]))
        return estimates(scan, operator, iterations), torch.from_numpy(truth)


def _crop(stack: Tensor, rng: np.random.Generator) -> Tensor:
    """Of two random boxes the one with more material, mirrored and turned at random."""
    corners = rng.integers(0, np.subtract(stack.shape[1:], CROP).clip(0) + 1, (2, 3))
    boxes = (stack[:, *map(slice, corner, corner + CROP, strict=True)] for corner in corners)
    crop = max(boxes, key=lambda box: float(box[-1].sum())).flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
    return crop.mT if rng.random() < 0.5 else crop


def _real(path: Path) -> np.ndarray:
    """With cubic voxels, 0 in air and about 1 in material."""
    volume = ctsdk.load(path)
    if not isinstance(volume, ctsdk.Volume):
        raise ctsdk.CtsdkError(f"mbir learns from volumes, and {path} is none.")
    voxel = min(volume.grid.voxel_size)
    grid = ctsdk.Grid(np.ceil(volume.grid.extent[::-1] / voxel).astype(int), voxel, volume.grid.center)
    values = (np.asarray(volume.data, np.float32) + (1000 if volume.in_hounsfield_units else 0)).clip(0)
    if not np.isfinite(values).all() or not values.any():
        raise ctsdk.CtsdkError(f"{path} holds nothing that attenuates, or values that are not finite.")
    values = ctsdk.Volume(values, volume.grid).resampled(grid).data
    return values * np.float32(values.sum(dtype=float) / np.square(values).sum(dtype=float))
