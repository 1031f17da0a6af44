"""The commands that make and score volumes."""

from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import Device, Force, Json, Output, Projector, Roi, Set, VoxelSize, settings, show

app = typer.Typer()


@app.command()
def reconstruct(
    scan: Annotated[Path, typer.Argument(help="A .zarr scan.")],
    method: Annotated[str, typer.Option(metavar="NAME", help="See `ctsdk plugins`.")] = "art",
    plan: Annotated[Path | None, typer.Option(help="Use only the scan's views that this plan holds.")] = None,
    iterations: Annotated[int | None, typer.Option(help="Default: the method's; 3 for art.")] = None,
    voxel_size: VoxelSize = None,
    shape: Annotated[str | None, typer.Option(metavar="Z,Y,X", help="Voxels along each axis.")] = None,
    center: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="The grid's centre, in mm.")] = None,
    projector: Projector = None,
    device: Device = None,
    options: Set = None,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Reconstruct a scan, as attenuation in 1/mm."""
    output = output or ctsdk.default_output(scan, "volume")
    volume = ctsdk.reconstruct(
        scan, method, plan=plan, iterations=iterations, voxel_size=voxel_size, shape=shape, center=center,
        projector=projector, device=device, options=settings(options), output=output, force=force,
    )  # fmt: skip
    show({"output": output, **volume.summary()}, as_json)


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(help="A volume.")],
    b: Annotated[Path, typer.Argument(help="The reference: a volume or a part.")],
    roi: Roi = None,
    as_json: Json = False,
) -> None:
    """Measure RMSE, SSIM and PSNR against a reference."""
    show(ctsdk.compare(a, b, roi=roi).summary(), as_json)
