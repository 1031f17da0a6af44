"""What a plugin of any kind supplies so that `ctsdk.train` can train it."""

from __future__ import annotations  # so that inspect.signature does not need the types imported

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from pydantic import Field

from ctsdk.interfaces.plugin import Options

if TYPE_CHECKING:
    import numpy as np
    import torch


class TrainingSettings(Options):
    """The settings of every training. A plugin subclasses this with its own.

    >>> class Settings(ctsdk.TrainingSettings):
    ...     learning_rate: float = 1e-3
    >>> Settings(steps=200).steps
    200
    """

    steps: int = Field(default=1000, ge=1, description="Training steps")
    validate_every: int = Field(default=500, ge=1, description="Steps between validations")
    checkpoint_every: int = Field(
        default=100, ge=1, description="Steps between the checkpoints that `resume=True` starts from"
    )
    precision: Literal["auto", "mixed", "float32"] = Field(
        default="auto", description="auto uses 16-bit arithmetic where the processor has instructions for it"
    )
    clip_norm: float = Field(default=1.0, gt=0, description="Largest norm of a gradient")


@dataclass(frozen=True)
class TrainingRequest:
    """What the user asked to train, as `Trainable.training` gets it.

    Attributes:
        inputs: The datasets or parts to train on.
        settings: One of the plugin's presets, with the user's changes.
        uses: Folders of trained models to build on.
        device: Where to put the model.
        seed: The seed of all random draws.
        folder: Where the model goes. The core replaces what is there.
        process: Which this is, of the processes that torchrun started.
        processes: How many there are.
        scheduler: A Dask scheduler's address, for `ctsdk.mapped`.

    >>> from pathlib import Path
    >>> settings, device = ctsdk.TrainingSettings(steps=5), ctsdk.training.pick_device("cpu")
    >>> ctsdk.TrainingRequest([Path("chests.zarr")], settings, [], device, 0, Path("model")).settings.steps
    5
    """

    inputs: Sequence[Path]
    settings: Any  # one of the plugin's presets, with the user's changes
    uses: Sequence[Path]  # folders of trained models to build on
    device: torch.device
    seed: int
    folder: Path  # where the model goes; the core replaces what is there
    process: int = 0  # which this is, of the `processes` that torchrun started
    processes: int = 1
    scheduler: str | None = None  # a Dask scheduler's address, for `ctsdk.mapped`


class Updater(Protocol):
    """Turns losses into changes of the weights, whatever the precision and the number of processes.

    `TrainingJob.step` gets one. A step that accumulates the gradients of 4 examples:

    >>> def step(self, step, rng, updater):
    ...     for place, random in updater.share(4):
    ...         loss = self.loss(self.example(random))
    ...         updater.backward(loss / 4)
    ...     updater.apply()
    ...     return {"loss": loss.item()}
    """

    def share(self, batch: int) -> Iterator[tuple[int, np.random.Generator]]:
        """This process's `batch` examples: each one's place in the batch of all processes, and its generator.

        That and torch's own generator are seeded from the step and the place, so the weights do not depend on how
        many processes share a total batch.
        """

    def drawn(
        self, batch: int, draw: Callable[[np.random.Generator], Any], workers: int = 0
    ) -> Iterator[tuple[int, np.random.Generator, Any]]:
        """As `share`, with the example that `draw` makes from each generator.

        So many `workers` make the examples in processes of their own, ahead of the steps, which changes no result.
        `draw` must then be picklable, be the same in every step, and keep its tensors on the CPU.
        """

    def backward(self, loss: torch.Tensor) -> None:
        """Add a loss's gradient to those since the last `apply`."""

    def apply(self, *optimizers: str) -> None:
        """Step the named optimisers (all without names), then forget every gradient."""


class TrainingJob(ABC):
    """One training's model, data and step. The loop, and everything that it saves, belong to the core.

    >>> import torch
    >>> class Shrink(ctsdk.TrainingJob):
    ...     model, steps, description = torch.nn.Linear(1, 1), 3, {}
    ...     def optimizers(self):
    ...         return {"all": torch.optim.SGD(self.model.parameters(), lr=0.1)}
    ...     def step(self, step, rng, updater):
    ...         updater.backward(loss := self.model.weight.square().sum())
    ...         updater.apply()
    ...         return {"loss": loss.item()}
    ...     def validate(self):
    ...         return {"loss": self.model.weight.square().item()}
    >>> class Mine(ctsdk.Selector, ctsdk.Trainable):
    ...     name, presets = "mine", {"small": ctsdk.TrainingSettings()}
    ...     def training(self, request):
    ...         return Shrink()
    ...     def select(self, task, k, seed):
    ...         return ctsdk.Selection(np.arange(k))
    >>> ctsdk.train("selector", [], "model", plugin=Mine(), device="cpu").steps
    3
    """

    model: torch.nn.Module
    """What the model folder keeps."""

    helpers: torch.nn.Module | None = None
    """What is trained alongside and only kept in checkpoints, such as a discriminator."""

    steps: int
    description: dict[str, Any]
    """JSON from which the plugin rebuilds `model`. It must hold no paths, and change when the data change."""

    @abstractmethod
    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """The optimisers by name, at their highest learning rates. Their state must consist of tensors."""

    def rate(self, step: int) -> float:
        """The factor on every learning rate at a step."""
        return 1.0

    @abstractmethod
    def step(self, step: int, rng: np.random.Generator, updater: Updater) -> dict[str, float]:
        """Train one step and return the figures to plot, `loss` among them.

        `rng` and torch's own generator are seeded from the step's number. Draw from nothing else and keep no
        state outside the modules, and a resumed training equals an unbroken one.
        """

    def changed_by_hand(self) -> Iterable[torch.Tensor]:
        """What a step changes other than by its optimisers. Several processes all take the first one's values."""
        return self.model.buffers()

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Figures on held-out data. The weights with the lowest `loss` are kept; without one, the latest."""

    def pictures(self) -> Mapping[str, Sequence[np.ndarray]]:
        """Named rows of grey images in [0, 1] that show how the model does, asked for after each validation."""
        return {}


class Trainable(ABC):
    """Mixed into a plugin's class, so that `ctsdk.train` can train it. `TrainingJob` has a whole example.

    >>> ranking = ctsdk.create_plugin("selector", "ranking")
    >>> isinstance(ranking, ctsdk.Trainable), len(ranking.presets) > 0
    (True, True)
    """

    presets: ClassVar[Mapping[str, TrainingSettings]]
    """Settings by name; the first is the default."""

    @abstractmethod
    def training(self, request: TrainingRequest) -> TrainingJob:
        """Open the data and build an untrained model."""
