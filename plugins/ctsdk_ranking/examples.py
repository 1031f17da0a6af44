"""A part as a training example: simulated and labelled once, then kept in Zarr."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ctsdk
from ctsdk_ranking.inputs import batches, pictures, positions
from ctsdk_ranking.losses import back_projections, error_gram
from ctsdk_ranking.scope import part_record, scanner_record
from ctsdk_ranking.settings import RankingSettings

Order = tuple[Path, Callable[[], np.ndarray]]  # where an array is kept, and how it is made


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
    orders = ((place, make) for path in share for place, make in _recipe(path, request)[2] if not place.exists())
    with ctsdk.mapped(_make, orders, request.scheduler) as made:
        for place, array in made:
            _kept(place, array.view)
    ctsdk.training.wait_for_all()
    found = []
    for path in request.inputs:
        task, record, arrays = _recipe(path, request)
        target, images = (_kept(place, make) for place, make in arrays)
        found.append(
            Example(
                images, positions(task), target, {"name": None if task.part.may_be_patient else path.name, **record}
            )
        )
    return found


def _make(order: Order) -> tuple[Path, np.ndarray]:
    return order[0], order[1]()


def _kept(place: Path, make: Callable[[], np.ndarray]) -> Any:
    name = place.name.partition("-")[0]
    return ctsdk.kept_example(place, lambda: {name: make()})[name]


def _recipe(path: Path, request: ctsdk.TrainingRequest) -> tuple["ctsdk.Task", dict[str, Any], list[Order]]:
    """A part's task and record, and the orders for its target and its pictures."""
    settings, seed = request.settings, request.seed
    task = ctsdk.make_task(
        path, scanner=settings.scanner, candidates=settings.candidates, defect_size=settings.defect_size,
        device="cpu" if request.device.type == "cpu" else None,
    )  # fmt: skip
    if not isinstance(task.subject, ctsdk.Part):
        raise ctsdk.CtsdkError(f"{path} is a scan, but a selector is trained on parts.")
    if settings.k >= len(task.candidates):
        raise ctsdk.CtsdkError(
            f"`k` must be below the {len(task.candidates)} candidates, or there is nothing to learn."
        )
    record = {**part_record(task), "scanner": scanner_record(task)}
    folder = Path(settings.examples or f"{request.folder.resolve()}.examples")

    def place(name: str, *choices: Any) -> Path:
        """Named after all that it depends on, so that a changed part or scanner never meets a stale one."""
        rig = task.scanner and task.scanner.model_dump()
        digest = hashlib.sha256(json.dumps([record, rig, seed, *choices]).encode() + task.poses.vectors.tobytes())
        return folder / f"{name}-{digest.hexdigest()[:16]}.zarr"

    if settings.loss == "label":
        target = place("label", settings.labels, settings.k, task.defect_size), partial(_label, task, settings, seed)
    else:
        target = place("gram", task.defect_size), partial(_gram, task, seed)
    return task, record, [target, (place("pictures", settings.crop), partial(_pictures, task, settings.crop, seed))]


def _label(task: "ctsdk.Task", settings: RankingSettings, seed: int) -> np.ndarray:
    selector = ctsdk.create_plugin("selector", settings.labels)
    selector.load()
    return np.isin(np.arange(len(task.candidates)), selector.checked(task, settings.k, seed).indices).astype(np.float32)


def _gram(task: "ctsdk.Task", seed: int) -> np.ndarray:
    ctsdk.require_memory(12 * len(task.candidates) ** 2, "The reconstruction loss", "Use fewer `candidates`.")
    return error_gram(np.concatenate([back_projections(task, *batch) for batch in batches(task, seed, "Filtering")]))


def _pictures(task: "ctsdk.Task", crop: int | None, seed: int) -> np.ndarray:
    rows, cols = task.candidates.detector_shape
    size = 4 * len(task.candidates) * (crop**2 * len(task.targets) if crop else rows * cols)
    ctsdk.require_memory(size, "A part's projections", "Use fewer `candidates`, or `options={'ranking.crop': 32}`.")
    return np.concatenate([pictures(task, *batch, crop).half().numpy() for batch in batches(task, seed, "Simulating")])
