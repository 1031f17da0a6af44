"""A training's history as a table and as curves, and its sample pictures."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ctsdk.io.outputs import staged

VALIDATION = "validation_"


def write_history(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    columns = list(dict.fromkeys(key for row in history for key in row))
    with staged(folder / "history.csv", force=True) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({key: f"{value:.7g}" for key, value in row.items()} for row in history)


def write_curves(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    keys = (key.removeprefix(VALIDATION) for row in history for key in row)
    names = [name for name in dict.fromkeys(keys) if name not in ("step", "cpu_seconds")]
    rows = -(-len(names) // 3)
    figure = Figure(figsize=(12, 3 * rows), layout="constrained")
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, 3, index + 1, title=name.replace("_", " "), xlabel="step")
        for key, label, style in ((name, "training", "C0-"), (VALIDATION + name, "validation", "C1o-")):
            if points := [(row["step"], row[key]) for row in history if key in row]:
                axes.plot(*zip(*points, strict=True), style, label=label)
        axes.legend()
    with staged(folder / "curves.png", force=True) as draft:
        figure.savefig(draft, dpi=80)


def write_pictures(folder: Path, rows: Mapping[str, Sequence[np.ndarray]]) -> None:
    columns = max(map(len, rows.values()))
    figure = Figure(figsize=(3 * columns, 3 * len(rows)), layout="constrained")
    for row, (name, images) in enumerate(rows.items()):
        for column, image in enumerate(images):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1, xticks=[], yticks=[])
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
            axes.set_ylabel("" if column else name)
    with staged(folder / "samples.png", force=True) as draft:
        figure.savefig(draft, dpi=90)
