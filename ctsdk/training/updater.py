"""From losses to new weights: loss scaling, clipping, the schedule, and the optimisers' state."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctsdk._base.errors import CtsdkError
from ctsdk.training.ahead import Ahead, Draw, plainly
from ctsdk.training.processes import average_gradients, count, rank


def _step_generator(seed: int, step: int, stream: int) -> tuple[np.random.Generator, int]:
    rng = np.random.default_rng([seed, step, stream])
    return rng, int(rng.integers(2**63))


def seed_step(seed: int, step: int, stream: int = 0) -> np.random.Generator:
    """Seed torch and a new NumPy generator from a step's number, so that no random state needs saving.

    Stream 1 is for validation, 2 for the first weights, and the multiples of 3 for the examples of a step.
    """
    rng, for_torch = _step_generator(seed, step, stream)
    torch.manual_seed(for_torch)
    return rng


class Optimizers:
    """The `Updater` that a job's step is given."""

    def __init__(
        self,
        optimizers: Mapping[str, torch.optim.Optimizer],
        device: torch.device,
        half: torch.dtype | None,
        clip_norm: float,
    ) -> None:
        self._optimizers = optimizers
        self._device = device
        self._clip_norm = clip_norm
        self._peaks = [(group, group["lr"]) for each in optimizers.values() for group in each.param_groups]
        # Only float16 is narrow enough for gradients to underflow.
        self._scaler = torch.GradScaler(device.type, enabled=half == torch.float16)
        self._ahead: Ahead | None = None

    def begin(self, seed: int, step: int) -> np.random.Generator:
        """Start a step, and give the generator of this process's first example."""
        self._step = seed, step
        return next(self.share(1))[1]

    def share(self, batch: int) -> Iterator[tuple[int, np.random.Generator]]:
        for place in range(rank(), batch * count(), count()):
            yield place, seed_step(*self._step, stream=3 * place)

    def drawn(self, batch: int, draw: Draw, workers: int = 0) -> Iterator[tuple[int, np.random.Generator, Any]]:
        if not workers:
            yield from ((place, rng, plainly(draw, rng)) for place, rng in self.share(batch))
            return
        seed, step = self._step
        self._ahead = self._ahead or Ahead(draw, workers, lambda at, place: _step_generator(seed, at, 3 * place)[0])
        made = self._ahead.take(step, range(rank(), batch * count(), count()))
        for (place, _), (rng, example) in zip(self.share(batch), made, strict=True):
            yield place, rng, example

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()

    def set_rate(self, factor: float) -> None:
        for group, peak in self._peaks:
            group["lr"] = peak * factor

    def backward(self, loss: Tensor) -> None:
        with torch.autocast(self._device.type, enabled=False):
            self._scaler.scale(loss).backward()

    def apply(self, *optimizers: str) -> None:
        chosen = [self._optimizers[name] for name in optimizers or self._optimizers]
        weights = [weight for each in chosen for group in each.param_groups for weight in group["params"]]
        average_gradients(weights)
        for each in chosen:
            self._scaler.unscale_(each)
        norm = torch.nn.utils.clip_grad_norm_(weights, self._clip_norm)
        if not self._scaler.is_enabled() and not norm.isfinite():
            raise CtsdkError("The training diverged. Train again with a lower learning rate, or in float32.")
        for each in chosen:
            self._scaler.step(each)
        self._scaler.update()
        for each in self._optimizers.values():
            each.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """Everything that a resumed training needs, as tensors keyed OPTIMISER/WEIGHT/ITEM."""
        tensors = {
            f"{name}/{index}/{item}": torch.as_tensor(value)
            for name, each in self._optimizers.items()
            for index, items in each.state_dict()["state"].items()
            for item, value in items.items()
        }
        for item, value in self._scaler.state_dict().items():
            tensors[f"/scaler/{item}"] = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        saved: dict[str, dict[str, dict[str, Tensor]]] = {}
        for key, value in tensors.items():
            name, index, item = key.rsplit("/", 2)
            saved.setdefault(name, {}).setdefault(index, {})[item] = value
        for name, each in self._optimizers.items():
            weights = [weight for group in each.param_groups for weight in group["params"]]
            for index, items in saved.get(name, {}).items():
                weight = weights[int(index)]
                for item, value in items.items():
                    # Fused optimisers walk raw memory, so their state must be laid out like the weight.
                    like_weight = value.shape == weight.shape
                    each.state[weight][item] = (
                        torch.empty_like(weight).copy_(value) if like_weight else self._counter(each, value, weight)
                    )
        if "" in saved:
            self._scaler.load_state_dict({item: value.item() for item, value in saved[""]["scaler"].items()})

    @staticmethod
    def _counter(optimizer: torch.optim.Optimizer, value: Tensor, weight: Tensor) -> Tensor:
        """torch keeps step counts on the CPU, except for fused optimisers."""
        on_device = value.ndim > 0 or optimizer.defaults.get("fused")
        return value.to(weight.device if on_device else "cpu", copy=True)
