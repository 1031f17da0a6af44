"""A part as an example for the rater: its regions' shadows in some views, and the d² of each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import ctsdk
from ctsdk_ranking.cache import Order, make_missing, place, simulating_device, stored_task
from ctsdk_ranking.random_parts import random_task
from ctsdk_ranking.shadows import Shadows, shadows

MOST_VIEWS = 256  # of a part; neighbouring views teach the same


class RatedPart(NamedTuple):
    seen: Shadows
    worth: np.ndarray  # (region, view): ln d²


def rated_parts(request: ctsdk.TrainingRequest, random: int) -> tuple[list[RatedPart], list[dict[str, Any]]]:
    """The inputs and then `random` random parts, and the records of the inputs."""
    make_missing((order for order, _ in _orders(request, random, request.process, request.processes)), request)
    found, records = [], []
    for order, record in _orders(request, random, 0, 1):
        arrays = {name: array[:] for name, array in ctsdk.kept_example(*order).items()}
        found.append(RatedPart(Shadows(*(arrays[name] for name in Shadows._fields)), arrays["worth"]))
        records += [record] if record else []
    return found, records


def _orders(
    request: ctsdk.TrainingRequest, random: int, first: int, step: int
) -> Iterator[tuple[Order, dict[str, Any] | None]]:
    for path in request.inputs[first::step]:
        task, record = stored_task(path, request)
        if len(task.candidates) < 2:
            raise ctsdk.CtsdkError("Give at least 2 `candidates`, or there is nothing to learn.")
        yield (place(request, "shadows", task, task.defect_size), partial(_rated, task, request.seed)), record
    for number in ctsdk.track(range(first, random, step), "Random parts") if random else ():
        make = partial(_rated_random, request.seed, number, simulating_device(request))
        yield (place(request, "random", None, number), make), None


def _rated_random(seed: int, number: int, device: str | None) -> dict[str, np.ndarray]:
    return _rated(random_task(seed, number, device), seed + number)


def _rated(task: ctsdk.Task, seed: int) -> dict[str, np.ndarray]:
    task = replace(task, offered=task.poses[task.poses.scattered(MOST_VIEWS)], movable=False)
    worth = np.log([replace(task, regions=(region,)).detectability for region in task.targets])
    return shadows(task, seed, "Simulating")._asdict() | {"worth": worth.astype(np.float32)}
