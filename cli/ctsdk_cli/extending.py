"""The commands for plugins."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import Force, Json, show, text

app = typer.Typer()


@app.command()
def plugins(as_json: Json = False) -> None:
    """List each plugin, its options, and why it is unavailable if it is."""
    found = ctsdk.plugins()
    if as_json:
        show({"plugins": [asdict(plugin) for plugin in found]}, as_json)
        return
    for plugin in found:
        state = plugin.summary if plugin.available else f"UNAVAILABLE. {plugin.reason}"
        typer.echo(f"{plugin.kind} {typer.style(plugin.name, bold=True)}: {state}")
        for key, option in plugin.options.items():
            default = "" if option["default"] is None else f"={text(option['default'])}"
            print(f"    {plugin.name + '.' + key + default:28} {option['help']}")


@app.command()
def new_plugin(
    kind: Annotated[
        str, typer.Argument(help="projector, reconstructor, selector, inspector, tokenizer, generator or format.")
    ],
    name: Annotated[str, typer.Argument(help="The plugin's name. Its package is ctsdk-NAME.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Its folder. Default: ctsdk-NAME.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the package ctsdk-NAME: a small working plugin with its tests, ready to install."""
    result = ctsdk.new_plugin(kind, name, output, force=force)
    show(result | {"install": shlex.join(["pip", "install", "-e", str(result["output"].absolute())])}, as_json)
