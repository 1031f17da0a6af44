"""The command that chooses views."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common
from ctsdk_cli.tasks import with_task_flags

app = typer.Typer()


@app.command()
@with_task_flags
def select(
    part: common.Object,
    k: Annotated[int, typer.Option("-k", help="How many views to choose.")],
    task: dict[str, Any],
    selector: Annotated[str | None, typer.Option(metavar="NAME", help="Default: that of --model, else auto.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model from `ctsdk train selector`.")] = None,
    predict: Annotated[bool, typer.Option(help="Predict the error, beside that of the plain scans.")] = True,
    seed: common.Seed = 0,
    output: common.Output = None,
    report: common.Report = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Choose the few views that best show a defect in a known part.

    For `ranking` and `uniform`, --object may also be a scan of all candidates.
    """
    started, output = time.perf_counter(), output or ctsdk.default_output(part[0], "plan")
    plan = ctsdk.select(
        part, k, selector=selector, model=model, predict=predict, seed=seed, output=output, report=report, force=force,
        **task,
    )  # fmt: skip
    result = {"output": output, "report": report, **plan.summary(), "seconds": round(time.perf_counter() - started, 2)}
    common.show(result, as_json, ("indices", "scanner"))
