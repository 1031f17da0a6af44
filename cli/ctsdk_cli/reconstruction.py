"""The commands that make and score volumes."""

from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import (
    Device,
    Force,
    Json,
    Output,
    Projector,
    Roi,
    Scheduler,
    Set,
    Units,
    VoxelSize,
    settings,
    show,
)

app = typer.Typer()


@app.command()
def reconstruct(
    scan: Annotated[Path, typer.Argument(help="A .zarr scan.")],
    method: Annotated[str, typer.Option(metavar="NAME", help="art, sirt, cgls, fdk, tv, mbir or a plugin.")] = "art",
    prior: Annotated[
        list[Path] | None, typer.Option(help="A part, a mesh or a good part's volume: reconstruct the difference.")
    ] = None,
    plan: Annotated[Path | None, typer.Option(help="Use only the scan's views that this plan holds.")] = None,
    iterations: Annotated[
        int | None, typer.Option(help="Default: 3 for art, 50 for sirt, 30 for cgls, 15 for tv, 45 for mbir.")
    ] = None,
    voxel_size: VoxelSize = None,
    shape: Annotated[str | None, typer.Option(metavar="Z,Y,X", help="Voxels along each axis.")] = None,
    center: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="The grid's centre, in mm.")] = None,
    material: Annotated[
        list[str] | None, typer.Option(help="The part's, to correct beam hardening; with --prior, each mesh's.")
    ] = None,
    units: Units = None,
    scanner: Annotated[str | None, typer.Option(metavar="FILE.toml", help="The spectrum and dose of the scan.")] = None,
    correct: Annotated[bool, typer.Option(help="Correct beam hardening, if material and spectrum are known.")] = True,
    hardening: Annotated[
        str | None, typer.Option(metavar="auto", help="Find the correction of beam hardening from the scan alone.")
    ] = None,
    hu: Annotated[bool, typer.Option("--hu", help="Give Hounsfield units, corrected for water's hardening.")] = False,
    water: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS", help="With --hu, a region that is 0 HU; repeatable.")
    ] = None,
    projector: Projector = None,
    device: Device = None,
    options: Set = None,
    scheduler: Scheduler = None,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Reconstruct a scan, as attenuation in 1/mm or in HU."""
    output = output or ctsdk.default_output(scan, "volume")
    volume = ctsdk.reconstruct(
        scan, method, prior=prior or None, plan=plan, iterations=iterations, voxel_size=voxel_size, shape=shape,
        center=center, material=material, units=units, scanner=scanner, correct=correct, hardening=hardening,
        hu=hu, water=water, projector=projector, device=device, options=settings(options),
        scheduler=scheduler, output=output, force=force,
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
