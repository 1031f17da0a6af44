"""The folder in which a training keeps its simulated parts."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import ctsdk
from ctsdk_ranking.scope import part_record, scanner_record

Order = tuple[Path, Callable[[], Mapping[str, np.ndarray]]]  # where arrays are kept, and how they are made


def stored_task(path: Path, request: ctsdk.TrainingRequest) -> tuple[ctsdk.Task, dict[str, Any]]:
    """The task of a part that the user gave, and what a model records of it."""
    settings = request.settings
    if path.suffix.lower() != ".zarr":
        raise ctsdk.CtsdkError(f"{path} is no stored part. Make one with `ctsdk import` or `ctsdk phantom`.")
    task = ctsdk.make_task(
        path, scanner=settings.scanner, candidates=settings.candidates, defect_size=settings.defect_size,
        device=simulating_device(request),
    )  # fmt: skip
    if not isinstance(task.subject, ctsdk.Part):
        raise ctsdk.CtsdkError(f"{path} is a scan, but a selector is trained on parts.")
    name = None if task.part.may_be_patient else path.name
    return task, {"name": name, **part_record(task), "scanner": scanner_record(task)}


def simulating_device(request: ctsdk.TrainingRequest) -> str | None:
    return "cpu" if request.device.type == "cpu" else None


def place(request: ctsdk.TrainingRequest, name: str, task: ctsdk.Task | None, *choices: Any) -> Path:
    """Named after all that it depends on, so that a changed part or scanner never meets a stale one."""
    digest = hashlib.sha256(json.dumps([request.seed, *choices]).encode())
    if task is not None:
        digest.update(json.dumps([part_record(task), task.rig.model_dump()]).encode() + task.poses.vectors.tobytes())
    folder = Path(request.settings.examples or f"{request.folder.resolve()}.examples")
    return folder / f"{name}-{digest.hexdigest()[:16]}.zarr"


def make_missing(orders: Iterable[Order], request: ctsdk.TrainingRequest) -> None:
    """Those of this process, here or on the cluster. It returns when all processes are done."""
    with ctsdk.mapped(_make, (order for order in orders if not order[0].exists()), request.scheduler) as made:
        for path, arrays in made:
            ctsdk.kept_example(path, arrays.copy)
    ctsdk.training.wait_for_all()


def _make(order: Order) -> tuple[Path, dict[str, np.ndarray]]:
    return order[0], dict(order[1]())
