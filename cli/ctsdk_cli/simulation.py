"""The command that scans a part without a scanner."""

from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()

Crack = Annotated[
    list[str] | None,
    typer.Option(metavar="X,Y,Z,NX,NY,NZ,WIDTH,OPENING", help="A round gap across the normal N, in mm; repeatable."),
]
Cluster = Annotated[
    list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS,PERCENT", help="A ball of small pores, in mm; repeatable.")
]
Missing = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS|MESH", help="Take this away; repeatable.")]
Extra = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS|MESH", help="Add this; repeatable.")]


@app.command()
def simulate(
    part: common.Object,
    plan: Annotated[Path, typer.Option(help="A .zarr plan, or a .csv one with --scanner.")],
    defect: common.Defect = None,
    crack: Crack = None,
    cluster: Cluster = None,
    missing: Missing = None,
    extra: Extra = None,
    scanner: common.Scanner = None,
    part_pose: common.PartPose = None,
    noise: Annotated[bool, typer.Option(help="Photon and electronic noise.")] = True,
    shift: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Misplace the part, in mm.")] = None,
    turn: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="And turn it, in degrees about its centre.")] = None,
    scale: Annotated[float, typer.Option(help="Its size over the model's, such as 1.002.")] = 1.0,
    wall: Annotated[float, typer.Option(metavar="MM", help="Move every surface outwards, or inwards if below 0.")] = 0,
    waviness: Annotated[float, typer.Option(metavar="MM", help="Move surfaces in and out by up to this.")] = 0,
    jitter: Annotated[float, typer.Option(metavar="MM", help="The scatter of each source and detector.")] = 0,
    fixture: common.Fixture = None,
    fixture_material: common.FixtureMaterial = None,
    material: common.Material = None,
    units: common.Units = None,
    voxel_size: common.VoxelSize = None,
    projector: common.Projector = None,
    device: common.Device = None,
    options: common.Set = None,
    scheduler: common.Scheduler = None,
    seed: common.Seed = 0,
    output: common.Output = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Simulate the scan of a part, with its defects."""
    output = output or ctsdk.default_output(part[0], "scan")
    scan = ctsdk.simulate(
        part, plan, defect=defect, crack=crack, cluster=cluster, missing=missing, extra=extra,
        scanner=scanner, part_pose=part_pose, noise=noise, shift=shift, turn=turn,
        scale=scale, wall=wall, waviness=waviness, jitter=jitter, fixture=fixture, fixture_material=fixture_material,
        material=material, units=units, voxel_size=voxel_size, projector=projector, device=device,
        options=common.settings(options), scheduler=scheduler, seed=seed, output=output, force=force,
    )  # fmt: skip
    common.show({"output": output, **scan.summary()}, as_json, ("grid", "scanner"))
