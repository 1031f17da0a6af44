"""Scoring selectors on parts."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, is_path, legible
from ctsdk._base.progress import show_progress, track
from ctsdk.data.part import Part
from ctsdk.evaluation.plugins import named_plugins, write_rows
from ctsdk.evaluation.scoring import Scoring
from ctsdk.interfaces.registry import check_settings, create_plugin
from ctsdk.io.guard import claim, guarded
from ctsdk.parts.making import as_part
from ctsdk.planning.misplacing import misplacement
from ctsdk.planning.plain import PLAIN, plain_scans
from ctsdk.planning.selecting import DEFAULT_SELECTOR
from ctsdk.planning.selector import Selector
from ctsdk.planning.settings import TaskSettings, make_task
from ctsdk.planning.task import Task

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
    output: PathLike | None = None,
    seed: int = 0,
    force: bool = False,
    **settings: Unpack[TaskSettings],
) -> dict[str, Any]:
    """Score selectors beside `uniform` and the best circle, on scans that none of them saw.

    Each plans once for each part and `k`. Its views are then scanned with a pore `seeds` times, each with its own
    noise, and with `misplace` the part 0.5 mm and 1 degree off in its own way. `settings` are the `TaskSettings`, such
    as `roi`. The scores are those of an image, so the `goal` is "image" unless it is given.
    """
    if not 1 <= seeds <= MOST_SEEDS:
        raise CtsdkError(f"`seeds` must be from 1 to {MOST_SEEDS}, not {seeds}.")
    claim(output, force, [".csv"])
    options, settings["goal"] = settings.get("options"), settings.get("goal") or "image"
    making = {key: settings.pop(key, None) for key in ("material", "units", "voxel_size")}  # type: ignore[misc]
    others = [each for each in plugins if not isinstance(each, str) or each.lower() not in PLAIN]
    others = others if plugins or models else [DEFAULT_SELECTOR]
    given = named_plugins("selector", others, models, options, settings.get("device"))
    selectors = {f"{name}, as given" if name in PLAIN else name: each for name, each in given.items()}
    rows: list[dict[str, Any]] = []
    for number, source in enumerate(parts, 1):
        part = as_part(source, **making)
        task = make_task(part, **settings)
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
            drawn = range(seed, seed + seeds)
            errors = {each: misplacement(task.part, [each, count, 2]) if misplace else np.eye(4) for each in drawn}
            scores = _scores(task, scoring, selectors, count, errors)
            rows += [case | {"k": count} | row for row in scores]
    write_rows(output, rows, force)
    return {"cases": len(parts) * len(listed(k)), "means": summarize(rows), "rows": rows}


def _scores(
    task: Task, scoring: Scoring, selectors: Mapping[str, Selector], k: int, errors: Mapping[int, np.ndarray]
) -> Iterator[dict[str, Any]]:
    """`errors` are the misplacements, by seed."""
    circle, seeds = create_plugin("selector", "circle"), list(errors)
    circles = {name: circle.variant(name.split()[1]) for name in plain_scans(task, k) if name != "uniform"}
    everyone, rows = {"uniform": create_plugin("selector", "uniform"), **circles, **selectors}, {}
    for name in track(list(everyone), f"Scoring {k} views"):
        with show_progress(False):
            started = time.perf_counter()
            # A task of its own, so that no selector's time is shortened by what another computed.
            selection = everyone[name].checked(replace(task), k, seeds[0])
            seconds = time.perf_counter() - started
            views = task.views(selection)
            rows[name] = [{"seed": s, **scoring.score(views, s, errors[s]), "seconds": seconds} for s in seeds]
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
