"""A part as a training example: simulated and labelled once, then kept in Zarr."""

import hashlib
import json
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


@dataclass(frozen=True)
class Example:
    """The arrays stay on disk. `target` is the label, or the Gram matrix of the reconstruction loss."""

    pictures: Any
    positions: np.ndarray
    target: Any
    record: dict[str, Any]


def example(path: Path, settings: RankingSettings, folder: Path, seed: int) -> Example:
    task = ctsdk.make_task(
        path, scanner=settings.scanner, candidates=settings.candidates, defect_size=settings.defect_size
    )
    if not isinstance(task.subject, ctsdk.Part):
        raise ctsdk.CtsdkError(f"{path} is a scan, but a selector is trained on parts.")
    if settings.k >= len(task.candidates):
        raise ctsdk.CtsdkError(f"-k must be below the {len(task.candidates)} candidates, or there is nothing to learn.")
    record = {**part_record(task), "scanner": scanner_record(task)}

    def kept(name: str, make: Any, *choices: Any) -> Any:
        """Named after all that it depends on, so that a changed part or scanner never meets a stale one."""
        rig = task.scanner and task.scanner.model_dump()
        digest = hashlib.sha256(json.dumps([record, rig, seed, *choices]).encode() + task.poses.vectors.tobytes())
        return ctsdk.kept_example(folder / f"{name}-{digest.hexdigest()[:16]}.zarr", lambda: {name: make()})[name]

    if settings.loss == "label":
        target = kept("label", partial(_label, task, settings, seed), settings.labels, settings.k, task.defect_size)
    else:
        target = kept("gram", partial(_gram, task, seed), task.defect_size)
    images = kept("pictures", partial(_pictures, task, settings.crop, seed), settings.crop)
    return Example(images, positions(task), target, {"name": path.name, **record})


def _label(task: "ctsdk.Task", settings: RankingSettings, seed: int) -> np.ndarray:
    selector = ctsdk.create_plugin("selector", settings.labels)
    selector.load()
    return np.isin(np.arange(len(task.candidates)), selector.checked(task, settings.k, seed).indices).astype(np.float32)


def _gram(task: "ctsdk.Task", seed: int) -> np.ndarray:
    ctsdk.require_memory(12 * len(task.candidates) ** 2, "The reconstruction loss", "Use fewer --candidates.")
    return error_gram(np.concatenate([back_projections(task, *batch) for batch in batches(task, seed, "Filtering")]))


def _pictures(task: "ctsdk.Task", crop: int | None, seed: int) -> np.ndarray:
    rows, cols = task.candidates.detector_shape
    size = 4 * len(task.candidates) * (crop**2 * len(task.targets) if crop else rows * cols)
    ctsdk.require_memory(size, "A part's projections", "Use fewer --candidates, or --set ranking.crop=32.")
    return np.concatenate([pictures(task, *batch, crop).half().numpy() for batch in batches(task, seed, "Simulating")])
