"""The commands for plugins."""

from dataclasses import asdict

import typer

import ctsdk
from ctsdk_cli.common import (
    Json,
    show,
    text,
)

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
