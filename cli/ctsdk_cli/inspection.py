"""The commands that scan a part and look for its defects."""

from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import (
    Defect,
    Device,
    Force,
    Json,
    Material,
    Object,
    Output,
    PartPose,
    Projector,
    Scanner,
    Seed,
    Set,
    Units,
    VoxelSize,
    settings,
    show,
)

app = typer.Typer()


@app.command()
def simulate(
    part: Object,
    plan: Annotated[Path, typer.Option(help="A .zarr plan, or a .csv one with --scanner.")],
    defect: Defect = None,
    scanner: Scanner = None,
    part_pose: PartPose = None,
    noise: Annotated[bool, typer.Option(help="Photon and electronic noise.")] = True,
    material: Material = None,
    units: Units = None,
    voxel_size: VoxelSize = None,
    projector: Projector = None,
    device: Device = None,
    options: Set = None,
    seed: Seed = 0,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Simulate the scan of a part, with its defects."""
    output = output or ctsdk.default_output(part[0], "scan")
    scan = ctsdk.simulate(
        part, plan, defect=defect, scanner=scanner, part_pose=part_pose, noise=noise, material=material, units=units,
        voxel_size=voxel_size, projector=projector, device=device, options=settings(options), seed=seed,
        output=output, force=force,
    )  # fmt: skip
    show({"output": output, **scan.summary()}, as_json, ("grid", "scanner"))


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for its files.")] = Path("ctsdk-demo"),
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run both jobs on bundled inputs, and write a report."""
    show(ctsdk.demo(output, seed=seed, force=force), as_json)
