"""`ctsdk train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()


@app.command()
def train(
    kind: Annotated[str, typer.Argument(help="tokenizer, generator, selector or reconstructor.")],
    inputs: Annotated[
        list[Path],
        typer.Argument(help="What to learn from: prepared datasets; parts for a selector; volumes for mbir."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")],
    plugin: Annotated[str | None, typer.Option(help="Default: vqgan, gpt, ranking or mbir.")] = None,
    preset: Annotated[str | None, typer.Option(help="Sizes and schedule, such as laptop, paper or tiny.")] = None,
    use: Annotated[
        list[Path] | None,
        typer.Option(metavar="MODEL_DIR", help="A trained model to build on or to start from; repeatable."),
    ] = None,
    k: Annotated[int | None, typer.Option("-k", help="For a selector: how many views it chooses.")] = None,
    scanner: common.Scanner = None,
    candidates: common.Candidates = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")] = False,
    set_: common.Set = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    scheduler: common.Scheduler = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Train a plugin. The model folder gets the best weights, loss curves and sample pictures."""
    result = ctsdk.train(
        kind, inputs, output, plugin=plugin, preset=preset, uses=use or (), k=k, scanner=scanner, candidates=candidates,
        options=common.settings(set_), resume=resume, force=force, seed=seed, device=device, scheduler=scheduler,
    )  # fmt: skip
    if result.process == 0:
        common.show(asdict(result), as_json, hide=("history", "process"))
