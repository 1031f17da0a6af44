"""The commands that serve both jobs."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import Force, Json, Roi, Seed, show, text

app = typer.Typer()


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for its files.")] = Path("ctsdk-demo"),
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run both jobs on bundled inputs, and write a report."""
    show(ctsdk.demo(output, seed=seed, force=force), as_json)


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(help="A volume.")],
    b: Annotated[Path, typer.Argument(help="The reference: a volume or a part.")],
    roi: Roi = None,
    as_json: Json = False,
) -> None:
    """Measure RMSE, SSIM and PSNR against a reference."""
    show(ctsdk.compare(a, b, roi=roi).summary(), as_json)


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A part, plan, scan or volume.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Its extension picks the format.")],
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Convert between formats: .csv plans; .npy, .tif and .nii.gz volumes."""
    show({"output": ctsdk.export(source, output, force=force)}, as_json)


@app.command()
def info(path: Annotated[Path, typer.Argument(help="A store, a file or a model.")], as_json: Json = False) -> None:
    """Show what a file holds, and what made it."""
    show(ctsdk.info(path), as_json, ("indices",))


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
