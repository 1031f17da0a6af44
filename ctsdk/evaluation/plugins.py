"""The plugins and trained models that are scored side by side, and the table of their scores."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

from ctsdk._base.paths import PathLike
from ctsdk._base.tables import write_table
from ctsdk.interfaces.plugin import Plugin
from ctsdk.interfaces.registry import Settings
from ctsdk.io.outputs import staged
from ctsdk.training.folder import describe, loaded_plugin


def named_plugins(
    kind: str, plugins: Sequence[str | Plugin], models: Sequence[PathLike], options: Settings, device: str | None
) -> dict[str, Any]:
    """Each model, and each plugin for which no model is given, by the name of its rows."""
    trained = [describe(model)["plugin"] for model in models]
    plain = dict.fromkeys(each.lower() if isinstance(each, str) else each for each in plugins)
    objects = {each.name: each for each in plain if isinstance(each, Plugin)}  # these need not be installed
    pairs: list[tuple[Any, Any]] = [(each, None) for each in plain if getattr(each, "name", each) not in trained]
    pairs += [(copy(objects.get(name, name)), model) for name, model in zip(trained, models, strict=True)]
    loaded = [loaded_plugin(kind, *pair, options, device) for pair in pairs]
    names = [plugin.name for plugin in loaded]
    numbered = (f"{name}, model {names[: place + 1].count(name)}" for place, name in enumerate(names))
    return {(long if names.count(p.name) > 1 else p.name): p for p, long in zip(loaded, numbered, strict=True)}


def write_rows(output: PathLike | None, rows: Sequence[dict[str, Any]], force: bool) -> None:
    if output:
        with staged(output, force) as draft:
            write_scores(rows, draft)


def write_scores(rows: Sequence[dict[str, Any]], path: Path) -> None:
    cells = ([float(f"{v:.6g}") if isinstance(v, float) else v for v in row.values()] for row in rows)
    write_table(path, list(rows[0]), cells)
