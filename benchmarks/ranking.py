"""The `ranking` selector: how well it chooses on unseen parts, and how long it takes.

python benchmarks/ranking.py FOLDER [tuning] [held-out] [train] [score] [paper] [--meshes FOLDER] [--model FOLDER]

FOLDER keeps the scans. `held-out` includes three CAD meshes if their folder is given.
"""

import argparse
import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ranking_cases import MESHES, PARTS, TUNING, VIEWS, case, regions

import ctsdk

GEARS, K = ("heart-gear", "round-heart-gear", "dent-gear"), 100


@contextmanager
def timed(name: str):
    wall, processor = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    seconds = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - processor:.1f} s of processor time"
    print(f"{name}: {seconds}, {peak:.1f} GB at most so far", flush=True)


def part(folder: Path, gear: str, variant: int) -> Path:
    path = folder / f"{gear}-{variant}.zarr"
    return path if path.exists() else ctsdk.save(ctsdk.phantom(gear, variant), path)


def untrained(folder: Path) -> Path:
    """The rater before any step, which only counts photons."""
    settings = {"random_parts": 1, "pretrained": False, "steps": 1, "learning_rate": 0}
    options = {f"ranking.{key}": value for key, value in settings.items()}
    return ctsdk.train("selector", [], folder / "untrained", options=options, force=True).model


def figures(task: ctsdk.Task, label: np.ndarray, plans: list[ctsdk.Plan]) -> list[float]:
    """The label's d² over `uniform`'s. Then of each plan: its scores' correlation with d², its share of the label's
    gain, and the share of its views that are within 10 degrees of a labelled one."""
    even = ctsdk.create_plugin("selector", "uniform").checked(task, len(label)).indices
    worth = task.detectability / task.detectability[even].mean()
    found = [worth[label].mean()]
    for plan in plans:
        angles = ctsdk.separation(task.directions[plan.indices], task.directions[label]).min(axis=1)
        gain = (worth[plan.indices].mean() - 1) / (worth[label].mean() - 1)
        found += [np.corrcoef(plan.scores, worth)[0, 1], gain, np.mean(angles <= 10)]
    return found


def header(first: str, *models: str) -> None:
    columns = [f"{model}: {figure}" for model in models for figure in ("correlation", "gain", "within 10°")]
    print("| " + " | ".join([first, "label over uniform", *columns]) + " |\n" + "|---" * (len(columns) + 2) + "|")


def row(name: str, values: list[float]) -> None:
    print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in values) + " |", flush=True)


def unseen(names: list[str], arguments: argparse.Namespace) -> None:
    """The networks see only the scan. d² and the label come from the model."""
    models, rows, k = (arguments.model, untrained(arguments.folder)), [], VIEWS // 10
    header("Part and region", "trained", "untrained")
    for name in names:
        scan, model, settings = case(name, arguments.meshes, arguments.folder)
        for kind, roi in regions(model).items():
            given = {"roi": roi, "defect_size": settings["defect_size"]}
            plans = [ctsdk.select(scan, k, selector="ranking", model=one, **given) for one in models]
            task = ctsdk.make_task(model, **settings | given)
            rows.append(figures(task, ctsdk.create_plugin("selector", "pulp").checked(task, k).indices, plans))
            row(f"{name}, {kind}", rows[-1])
    row("mean", np.mean(rows, axis=0))
    row("lowest", np.min(rows, axis=0))


def tuning(arguments: argparse.Namespace) -> None:
    unseen(list(TUNING), arguments)


def held_out(arguments: argparse.Namespace) -> None:
    unseen([name for name in PARTS if name not in TUNING] + list(MESHES if arguments.meshes else ()), arguments)


def label_of(folder: Path, gear: str) -> ctsdk.Plan:
    path = folder / f"{gear}.label.zarr"
    if not path.exists():
        ctsdk.select(part(folder, gear, 5), K, selector="pulp", scanner="paper", output=path)
    return ctsdk.load(path)


def scan_of(folder: Path, gear: str) -> Path:
    path = folder / f"{gear}.scan.zarr"
    if not path.exists():
        plan = label_of(folder, gear)
        everything = ctsdk.Plan(plan.candidates, np.arange(len(plan.candidates)), plan.scanner, plan.part_pose)
        ctsdk.simulate(part(folder, gear, 5), everything, seed=1, output=path)
    return path


def train(arguments: argparse.Namespace) -> None:
    """On five variants of a gear, from the bundled weights and from none. The test is a scan of the sixth."""
    folder, rows = arguments.folder, {}
    for gear in GEARS:
        parts, models = [part(folder, gear, variant) for variant in range(5)], []
        for pretrained in True, False:
            options = {"ranking.pretrained": pretrained, "ranking.examples": str(folder / "examples")}
            with timed(f"Training on five {gear}s, {pretrained=}"):
                result = ctsdk.train(
                    "selector", parts, folder / f"{gear}-{pretrained}", scanner="paper", options=options, force=True
                )
            models.append(result.model)
        scan = scan_of(folder, gear)
        plans = [ctsdk.select(scan, K, selector="ranking", model=one) for one in (*models, arguments.model)]
        task = ctsdk.make_task(part(folder, gear, 5), scanner="paper")
        rows[gear] = figures(task, label_of(folder, gear).indices, plans)
    header("Gear", "trained", "trained from nothing", "bundled")
    for gear, values in rows.items():
        row(gear, values)


def score(arguments: argparse.Namespace) -> None:
    scan = scan_of(arguments.folder, GEARS[0])
    for name in "Choosing from 1,000 stored projections", "Choosing again":
        with timed(name):
            ctsdk.select(scan, K, selector="ranking", model=arguments.model)


def paper(arguments: argparse.Namespace) -> None:
    folder, options = arguments.folder, {"ranking.steps": 1}
    with timed("The paper preset: simulating a gear, one step and one validation"):
        ctsdk.train("selector", part(folder, GEARS[0], 0), folder / "paper", preset="paper", options=options)


if __name__ == "__main__":
    stages = {stage.__name__.replace("_", "-"): stage for stage in (tuning, held_out, train, score, paper)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("stages", nargs="*", default=list(stages), help=", ".join(stages))
    parser.add_argument("--meshes", type=Path)
    parser.add_argument("--model", type=Path, help="in place of the bundled one")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.stages:
        stages[name](given)
