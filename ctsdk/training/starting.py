"""Training any trainable plugin."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ctsdk._base.errors import CtsdkError, explain, suggest
from ctsdk._base.paths import PathLike
from ctsdk.interfaces.plugin import Plugin
from ctsdk.interfaces.registry import Settings, check_settings, create_plugin, registry
from ctsdk.interfaces.trainable import Trainable, TrainingRequest, TrainingSettings
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import staged
from ctsdk.io.ownership import CHECKPOINT, MODEL_DESCRIPTION, TRAINING_STARTED
from ctsdk.io.provenance import provenance

DEFAULT_PLUGINS = {"tokenizer": "vqgan", "generator": "gpt", "selector": "ranking", "reconstructor": "mbir"}


@dataclass(frozen=True)
class TrainingResult:
    model: Path
    plugin: str
    preset: str
    steps: int
    best_step: int  # whose weights the folder holds
    validation: dict[str, float]  # at that step
    history: list[dict[str, float]]
    process: int = 0  # which of torchrun's processes this is


@guarded()
def train(
    kind: str,
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    plugin: str | Plugin | None = None,
    preset: str | None = None,
    uses: Sequence[PathLike] = (),
    k: int | None = None,
    scanner: PathLike | None = None,
    candidates: int | PathLike | None = None,
    options: Settings = None,
    resume: bool = False,
    force: bool = False,
    seed: int = 0,
    device: str | None = None,
    scheduler: str | None = None,
) -> TrainingResult:
    """Train a plugin. `TrainingJob` shows how to make one trainable.

    Args:
        kind: "tokenizer", "generator", "selector" or "reconstructor".
        inputs: Prepared datasets; for a selector, parts; for a reconstructor, volumes.
        output: The model's folder.
        plugin: A trainable plugin's name, or the object. Default: "vqgan", "gpt", "ranking" or "mbir", by kind.
        preset: Which of the plugin's settings to start from. Default: its first.
        uses: Folders of trained models to build on.
        k: Short for a selector's setting of that name: the number of views.
        scanner: Short for a selector's setting of that name: a scanner's TOML file.
        candidates: Short for a selector's setting of that name: a number of directions, or a table of poses.
        options: Changes to the preset's settings, keyed "PLUGIN.KEY".
        resume: Go on from the last checkpoint of an interrupted training, to the same weights.
        force: Whether to replace an output that exists.
        seed: The seed of all random draws.
        device: "cpu", "cuda" or "mps". Default: the fastest that works.
        scheduler: The address of a Dask scheduler, whose workers then simulate and label a selector's parts.

    Returns:
        The `model` folder, the `best_step` whose weights it holds, the `validation` figures there, and the `history`.

    >>> result = ctsdk.train("generator", "chests.zarr", "model", plugin="unet")  # doctest: +SKIP
    >>> chest = ctsdk.generate(*ctsdk.chest.example_radiographs(), model=result.model)  # doctest: +SKIP
    """
    trainable = _trainable(kind, plugin)
    if scheduler is not None and kind != "selector":
        raise CtsdkError(f"`scheduler` labels a selector's parts. To train a {kind} on several machines, use torchrun.")
    preset = preset or next(iter(trainable.presets))
    named = {"k": k, "scanner": scanner, "candidates": candidates}
    short = {f"{trainable.name}.{key}": str(value) for key, value in named.items() if value is not None}
    settings = _settings(trainable, preset, {**(options or {}), **short})
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    folder = Path(output)
    resuming = _check_folder(folder, resume, force)

    import torch

    from ctsdk.training import processes
    from ctsdk.training.loop import Loop
    from ctsdk.training.updater import seed_step

    header = {"kind": kind, "plugin": trainable.name, "made_by": provenance("train", seed, preset=preset)}
    with processes.joined(device) as own, torch.random.fork_rng():
        rank, count = processes.rank(), processes.count()
        request = TrainingRequest(paths, settings, [Path(p) for p in uses], own, seed, folder, rank, count, scheduler)
        seed_step(seed, 0, stream=2)
        job = trainable.training(request)
        loop = Loop(job, request, folder, header)
        if resuming:
            loop.resume()
        elif rank == 0:
            # Only now is an older model replaced: the inputs have been opened and found good.
            with staged(folder, force=True) as draft:
                draft.mkdir()
                (draft / TRAINING_STARTED).write_text(settings.model_dump_json(indent=1) + "\n")
        loop.run()
    best = loop.best
    return TrainingResult(
        folder, trainable.name, preset, job.steps, best["step"], best["validation"], loop.history, rank
    )


def _trainable(kind: str, name: str | Plugin | None) -> Any:
    if name is None and kind not in DEFAULT_PLUGINS:
        raise CtsdkError(f"Train a {', '.join(DEFAULT_PLUGINS)}, or name a trainable {kind} with `plugin`.")
    found = create_plugin(kind, name or DEFAULT_PLUGINS[kind])
    if not isinstance(found, Trainable):
        others = [other for other, cls in registry().classes(kind).items() if issubclass(cls, Trainable)]
        raise CtsdkError(f"The {kind} {found.name} has nothing to train. Trainable: {', '.join(others) or 'none'}.")
    return found


def _settings(plugin: Any, preset: str, options: Settings) -> TrainingSettings:
    if preset not in plugin.presets:
        known = ", ".join(plugin.presets)
        raise CtsdkError(f"{plugin.name} has no preset '{preset}'.{suggest(preset, plugin.presets)} It has: {known}.")
    check_settings(options, plugin)
    base = plugin.presets[preset]
    values = base.model_dump()
    for key, value in (options or {}).items():
        *groups, last = key.split(".")[1:]
        place: Any = values
        for group in groups:
            if not isinstance(place := place.get(group), dict):
                raise CtsdkError(f"`options` {key}: {plugin.name} has no group of settings '{group}'.")
        with suppress(TypeError, ValueError):  # lists and null come from a command line as JSON
            value = json.loads(value)
        place[last] = value
        if key == f"{plugin.name}.steps" and "epochs" in values:
            values["epochs"] = None  # or the preset's length in epochs would overrule the user
    try:
        return type(base)(**values)
    except ValidationError as error:
        known = ", ".join(type(base).model_fields)
        raise CtsdkError(f"{plugin.name}.{explain(error)}. The training settings of {plugin.name}: {known}.") from None


def _check_folder(folder: Path, resume: bool, force: bool) -> bool:
    """Refuse an output that would lose something. Returns whether there is a checkpoint to go on from."""
    checkpoint, model = (folder / CHECKPOINT).exists(), (folder / MODEL_DESCRIPTION).exists()
    if resume and checkpoint:
        return True
    if checkpoint and not force:
        raise CtsdkError(
            f"{folder} holds a training. Add `resume=True` to go on with it, or `force=True` to start again."
        )
    ours = (folder / TRAINING_STARTED).exists()
    # A training that was killed before its first checkpoint has nothing to lose.
    empty = folder.is_dir() and not any(folder.iterdir())
    claim(folder, force or empty or (resume and ours and not model))
    return False
