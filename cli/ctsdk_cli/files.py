"""The commands that make, convert and describe files."""

from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import Defect, Force, Json, Material, Output, Roi, Units, VoxelSize, show

app = typer.Typer()


@app.command()
def phantom(
    name: Annotated[str, typer.Argument(help="heart-gear, round-heart-gear or dent-gear.")],
    variant: Annotated[int, typer.Option(help="0 to 5: the site of the pore.")] = 0,
    voxel_size: Annotated[float, typer.Option(metavar="MM", help="The side of a voxel.")] = 0.4,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make an aluminium gear with a pore of 1 mm radius."""
    output = output or ctsdk.default_output(name, "part")
    part = ctsdk.phantom(name, variant, voxel_size=voxel_size, output=output, force=force)
    show({"output": output, **part.summary()}, as_json)


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="Meshes (STL, OBJ, PLY, 3MF, STEP), or one volume.")],
    material: Material = None,
    units: Units = None,
    voxel_size: VoxelSize = None,
    roi: Roi = None,
    defect: Defect = None,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Turn CAD files into a part."""
    output = output or ctsdk.default_output(files[0], "part")
    part = ctsdk.import_part(
        files, material, units=units, voxel_size=voxel_size, roi=roi, defect=defect, output=output, force=force
    )
    show({"output": output, **part.summary()}, as_json)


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
