"""The command that makes a page to look at a file."""

from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()


@app.command()
def view(
    source: Annotated[Path, typer.Argument(help="A volume, scan, plan or part.")],
    part: Annotated[list[Path] | None, typer.Option("--object", help="A plan's part, or its meshes.")] = None,
    units: common.Units = None,
    options: common.Set = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: NAME.view.html.")] = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Write one HTML page to scroll through a volume or a scan, or to see a plan in 3D."""
    output = output or Path(source.resolve().name.removesuffix(".gz")).with_suffix(".view.html")
    ctsdk.view(source, output, object=part, units=units, options=common.settings(options), force=force)
    common.show({"output": output}, as_json)
