"""Scoring selectors on parts."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.errors import CtsdkError, legible
from ctsdk.formats.tables import write_table
from ctsdk.interfaces.selector import Selector
from ctsdk.planning.misplacing import misplacement
from ctsdk.planning.task import Task
from ctsdk.progress import show_progress, track
from ctsdk.registry import Settings, check_settings, create_plugin
from ctsdk.storage.guard import claim, guarded
from ctsdk.storage.outputs import PathLike, is_path, staged
from ctsdk.workflows.evaluating import named_plugins
from ctsdk.workflows.parts import Materials, as_part, listed
from ctsdk.workflows.planning import DEFAULT_SELECTOR
from ctsdk.workflows.scoring import Scoring
from ctsdk.workflows.tasks import make_task

AXES = ("long", "middle", "short")
PLAIN = ("uniform", "circle")
MOST_SEEDS = 1000


@guarded()
def evaluate_selectors(
    parts: Sequence[PathLike | Part],
    plugins: Sequence[str | Selector] = (),
    *,
    k: int | Sequence[int] = 100,
    seeds: int = 3,
    misplace: bool = True,
    models: Sequence[PathLike] = (),
    material: Materials = None,
    units: str | None = None,
    voxel_size: float | None = None,
    output: PathLike | None = None,
    options: Settings = None,
    seed: int = 0,
    device: str | None = None,
    force: bool = False,
    **task_settings: Any,
) -> dict[str, Any]:
    """Score selectors beside `uniform` and the best of three circles, on scans that none of them saw.

    Each plans once for each part and `k`. Its views are then scanned with a pore, `seeds` draws of the noise, and
    with `misplace` the part 0.5 mm and 1 degree off. `task_settings` are those of `make_task`, such as `roi`.
    """
    if not 1 <= seeds <= MOST_SEEDS:
        raise CtsdkError(f"--seeds must be from 1 to {MOST_SEEDS}, not {seeds}.")
    claim(output, force, [".csv"])

    def load(name: str, model: PathLike | None) -> Selector:
        selector = create_plugin("selector", name, options)
        selector.load(Path(model) if model else None, device)
        return selector

    names = [name for name in plugins if isinstance(name, str) and name.lower() not in PLAIN]
    selectors = named_plugins(names or [DEFAULT_SELECTOR] * (not plugins and not models), models, load)
    selectors |= {plugin.name: plugin for plugin in plugins if isinstance(plugin, Selector)}
    rows: list[dict[str, Any]] = []
    for number, source in enumerate(parts, 1):
        part = as_part(source, material, units, voxel_size)
        task = make_task(part, device=device, options=options, **task_settings)
        check_settings(options, *selectors.values(), task.backend.plugin)
        for count in listed(k):
            task.check_count(count)
        named = is_path(source) and not part.may_be_patient
        case = {"part": number, "name": legible(Path(source).name) if named else f"part {number}"}  # type: ignore[arg-type]
        # The part's own pores, unless they lie outside the regions that were asked for.
        inside = [
            pore
            for pore in part.defects
            if any(np.linalg.norm(pore.center - region.center) < region.radius for region in task.targets)
        ]
        scoring = Scoring(task, inside or task.rehearsal(1).pores)
        for count in listed(k):
            error = misplacement(task.part, [seed, count, 2]) if misplace else np.eye(4)
            scores = _scores(task, scoring, selectors, count, range(seed, seed + seeds), error)
            rows += [case | {"k": count} | row for row in scores]
    if output:
        with staged(output, force) as draft:
            cells = ([float(f"{v:.5g}") if isinstance(v, float) else v for v in row.values()] for row in rows)
            write_table(draft, list(rows[0]), cells)
    return {"cases": len(parts) * len(listed(k)), "means": summarize(rows), "rows": rows}


def _scores(
    task: Task, scoring: Scoring, selectors: Mapping[str, Selector], k: int, seeds: range, error: np.ndarray
) -> Iterator[dict[str, Any]]:
    circles = {f"circle {axis}": create_plugin("selector", "circle", {"circle.axis": axis}) for axis in AXES}
    everyone, rows = {"uniform": create_plugin("selector", "uniform"), **circles, **selectors}, {}
    for name in track(list(everyone), f"Scoring {k} views"):
        with show_progress(False):
            started = time.perf_counter()
            # A task of its own, so that no selector's time is shortened by what another computed.
            selection = everyone[name].checked(replace(task), k, seeds[0])
            seconds = time.perf_counter() - started
            scores = scoring.scores(task.views(selection), seeds, error)
            rows[name] = [{"seed": seed, **row, "seconds": seconds} for seed, row in zip(seeds, scores, strict=True)]
    best = min(circles, key=lambda name: sum(row["rmse"] for row in rows[name]))
    for name in ("uniform", best, *selectors):
        yield from ({"method": "circle" if name == best else name, **row} for row in rows[name])


def summarize(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """By method: geometric means over the cases, and its RMSE against that of each case's better plain scan."""
    cases: dict[tuple[Any, ...], dict[str, list[Mapping[str, Any]]]] = {}
    for row in rows:
        cases.setdefault((row["part"], row["name"], row["k"]), {}).setdefault(row["method"], []).append(row)

    def means(method: str, key: str) -> np.ndarray:
        return np.array([np.mean([row[key] for row in case[method]]) for case in cases.values()])

    def geometric(values: np.ndarray) -> float:
        return float(np.exp(np.log(values.clip(1e-300)).mean()))

    plain = np.min([means(name, "rmse") for name in PLAIN], axis=0).clip(1e-300)
    return [
        {
            "method": method,
            "rmse": geometric(means(method, "rmse")),
            "to_plain": geometric(means(method, "rmse") / plain),
            "worst_to_plain": float((means(method, "rmse") / plain).max()),
            "rmse_to_part": geometric(means(method, "rmse_to_part")),
            "ssim": float(means(method, "ssim").mean()),
            "seconds": float(means(method, "seconds").mean()),
        }
        for method in next(iter(cases.values()))
    ]
