"""A part as an example for the ResNet: all its candidates' pictures, and its label."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ctsdk
from ctsdk_ranking.cache import Order, make_missing, place, stored_task
from ctsdk_ranking.inputs import batches, pictures, positions
from ctsdk_ranking.losses import back_projections, error_gram
from ctsdk_ranking.settings import RankingSettings


@dataclass(frozen=True)
class Example:
    """The arrays stay on disk. `target` is the label, or the Gram matrix of the reconstruction loss."""

    pictures: Any
    positions: np.ndarray
    target: Any
    record: dict[str, Any]


def examples(request: ctsdk.TrainingRequest) -> list[Example]:
    """One for each input. What is missing is made first: by the cluster, or by each process for its share of them."""
    share = request.inputs[request.process :: request.processes]
    make_missing((order for path in share for order in _recipe(path, request)[2]), request)
    found = []
    for path in request.inputs:
        task, record, orders = _recipe(path, request)
        target, images = (ctsdk.kept_example(*order) for order in orders)
        found.append(Example(images["pictures"], positions(task), target["target"], record))
    return found


def _recipe(path: Path, request: ctsdk.TrainingRequest) -> tuple[ctsdk.Task, dict[str, Any], list[Order]]:
    """A part's task and record, and the orders for its target and its pictures."""
    settings, seed, (task, record) = request.settings, request.seed, stored_task(path, request)
    if settings.k >= len(task.candidates):
        raise ctsdk.CtsdkError(
            f"`k` must be below the {len(task.candidates)} candidates, or there is nothing to learn."
        )
    target: Order
    if settings.loss == "reconstruction":
        target = place(request, "gram", task, task.defect_size), partial(_gram, task, seed)
    else:
        kept = place(request, "label", task, settings.labels, settings.k, task.defect_size)
        target = kept, partial(_label, task, settings, seed)
    images = place(request, "pictures", task, settings.crop), partial(_pictures, task, settings.crop, seed)
    return task, record, [target, images]


def _label(task: ctsdk.Task, settings: RankingSettings, seed: int) -> dict[str, np.ndarray]:
    selector = ctsdk.create_plugin("selector", settings.labels)
    selector.load()
    chosen = selector.checked(task, settings.k, seed).indices
    return {"target": np.isin(np.arange(len(task.candidates)), chosen).astype(np.float32)}


def _gram(task: ctsdk.Task, seed: int) -> dict[str, np.ndarray]:
    ctsdk.require_memory(12 * len(task.candidates) ** 2, "The reconstruction loss", "Use fewer `candidates`.")
    images = [back_projections(task, *batch) for batch in batches(task, seed, "Filtering")]
    return {"target": error_gram(np.concatenate(images))}


def _pictures(task: ctsdk.Task, crop: int | None, seed: int) -> dict[str, np.ndarray]:
    rows, cols = task.candidates.detector_shape
    size = 4 * len(task.candidates) * (crop**2 * len(task.targets) if crop else rows * cols)
    ctsdk.require_memory(size, "A part's projections", "Use fewer `candidates`, or `options={'ranking.crop': 32}`.")
    images = [pictures(task, *batch, crop).half().numpy() for batch in batches(task, seed, "Simulating")]
    return {"pictures": np.concatenate(images)}
