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
    k: Annotated[str, typer.Option("-k", metavar="N|auto", help="How many views, or the fewest for --defect-size.")],
    task: dict[str, Any],
    selector: Annotated[str | None, typer.Option(metavar="NAME", help="Default: that of --model, else auto.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model from `ctsdk train selector`.")] = None,
    predict: Annotated[bool | None, typer.Option(help="Predict the image's error. Default: with --goal image.")] = None,
    seed: common.Seed = 0,
    output: common.Output = None,
    report: common.Report = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Choose the few views that best show a defect in a known part.

    For `ranking` and `uniform`, --object may also be a scan of all candidates.
    """
    count: Any = k.strip().lower()
    if count != "auto":
        try:
            count = int(count)
        except ValueError:
            raise typer.BadParameter(f"'{k}' is neither a whole number nor auto.", param_hint="-k") from None
    started, output = time.perf_counter(), output or ctsdk.default_output(part[0], "plan")
    plan = ctsdk.select(
        part, count, selector=selector, model=model, predict=predict, seed=seed, output=output, report=report,
        force=force, **task,
    )  # fmt: skip
    result = {"output": output, "report": report, **plan.summary(), "seconds": round(time.perf_counter() - started, 2)}
    common.show(result, as_json, ("indices", "table_angles", "scanner"))
