"""Training the U-Net."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import ctsdk
from ctsdk_xray2ct.density import to_hu, total
from ctsdk_xray2ct.networks.unet import Estimate, Unet
from ctsdk_xray2ct.settings import UnetSettings
from ctsdk_xray2ct.training import pictures
from ctsdk_xray2ct.training.chests import Example
from ctsdk_xray2ct.training.job import ChestJob

_MASS_WEIGHT = 4


def _error(estimate: Tensor, truth: Tensor) -> Tensor:
    return F.mse_loss(estimate, truth)


def _halved(volume: Tensor) -> Tensor:
    for axis in (2, 3, 4):
        volume = torch.add(*volume.unflatten(axis, (-1, 2)).unbind(axis + 1))
    return volume / 8


def _tissue_error(tissue: Tensor, truth: Tensor) -> Tensor:
    """The error within tissue alone. In the whole error, misplaced surfaces drown out the bones."""
    return ((tissue - truth).square() * (truth > 0.85)).mean()


def _mass_error(estimate: Tensor, truth: Tensor, example: Example, first: int = 0) -> Tensor:
    """The part of the error that lies around inserted masses, in a volume that starts at the cube's slice `first`.

    A mass is a thousandth of the cube. Without more weight, it would hardly be learnt.
    """
    step, total = ctsdk.chest.SIZE // truth.shape[-1], estimate.new_zeros(())
    for chest, box in example.masses:
        spans = zip(box, (first, 0, 0), strict=True)
        ends = ((max(span.start - at, 0) // step, max(span.stop - at, 0) // step) for span, at in spans)
        window = tuple(slice(*each) for each in ends)
        total = total + (estimate[chest, 0][window] - truth[chest, 0][window]).square().sum()
    return total / truth.numel()


def _side_losses(estimate: Estimate, example: Example, slab: slice, tissue_weight: float) -> Tensor:
    """Holds the coarse stages to the truth, and teaches the network to see through a real radiograph's faults."""
    half = _halved(example.volume)
    truths = {64: half, 32: _halved(half)}
    pairs = [(stage, truths[stage.shape[-1]]) for stage in estimate.stages]
    errors = [_error(*pair) + _MASS_WEIGHT * _mass_error(*pair, example) for pair in pairs]
    loss = errors[-1] + 0.15 * torch.stack(errors[:-1]).sum()
    loss = loss + _MASS_WEIGHT / 2 * _mass_error(estimate.volume, example.volume[:, :, slab], example, slab.start)
    within = _tissue_error(estimate.tissues[64], half) + _tissue_error(
        estimate.tissues[128], example.volume[:, :, slab]
    )
    loss = loss + tissue_weight * within
    for reading, sums in zip(estimate.readings, example.ray_sums, strict=False):
        label = torch.full_like(reading.linear, example.linear)
        loss = loss + 0.005 * F.binary_cross_entropy_with_logits(reading.linear, label)
        if not example.linear:
            loss = loss + 0.3 * _error(reading.corrected / total(reading.corrected), sums / total(sums))
    return loss


class UnetJob(ChestJob):
    model: Unet
    settings: UnetSettings

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        super().__init__(request, "unet")
        self.model = Unet(self.settings.size)
        self.start(self.model)

    def step(self, step: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        errors = []
        tissue_weight = self.settings.tissue * (step >= self.settings.tissue_from * self.steps)
        drawn = self.chests.drawn(updater, self.settings.batch, self.settings.single_view, self.settings.stack)
        for _, rng, example in drawn:
            pa, lateral = example.views
            start = 2 * int(rng.integers(65 - self.settings.slab // 2))
            if example.masses and rng.random() < 0.5:
                _, (levels, *_) = example.masses[0]
                level = rng.integers(levels.start, levels.stop)
                start = 2 * int(np.clip((level - self.settings.slab // 2) // 2, 0, 64 - self.settings.slab // 2))
            slab = slice(start, start + self.settings.slab)
            estimate = self.model(
                pa, None if example.single else lateral, mirrored=example.mirrored, linear=example.linear, slab=slab
            )
            error = _error(estimate.volume, example.volume[:, :, slab])
            # Harder cases have larger errors, and would otherwise drown the others' gradients.
            weight = 20 / self.settings.batch / (2.5 if example.single else 1) / (1 if example.linear else 1.5)
            updater.backward(weight * (error + _side_losses(estimate, example, slab, tissue_weight)))
            errors.append(error.item())
        updater.apply()
        return {"loss": float(np.mean(errors))}

    def check(self, example: Example) -> dict[str, float]:
        pa, lateral = example.views
        two, one = self.model(pa, lateral).volume, self.model(pa, None).volume
        truth = to_hu(example.volume)[0]
        scores = ctsdk.chest.score(to_hu(two)[0], truth)
        return {
            "loss": _error(two, example.volume).item(),
            "psnr": scores["psnr"],
            "psnr_one_view": ctsdk.chest.psnr(to_hu(one)[0], truth),
            "lung_dice": scores["lung_dice"],
        }

    def pictures(self) -> dict[str, list[np.ndarray]]:
        example = self.chests.shown()
        return {
            "CT": pictures.planes(example.volume),
            "two views": pictures.planes(self.model(*example.views).volume),
            "one view": pictures.planes(self.model(example.views[0], None).volume),
        }
