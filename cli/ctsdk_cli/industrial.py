"""The commands of industrial CT."""

import time
from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import Candidates, Device, Force, Json, Output, Report, Roi, Scanner, Seed, Set, settings, show

app = typer.Typer()

Object = Annotated[list[Path], typer.Option("--object", help="A part, a volume, or a mesh; repeat for an assembly.")]
Material = Annotated[
    list[str] | None, typer.Option(help="A name (Al, steel, PEEK) or FORMULA:DENSITY; once, or once for each mesh.")
]
Units = Annotated[str | None, typer.Option(metavar="mm|cm|m|in", help="The unit of a mesh that declares none.")]
VoxelSize = Annotated[float | None, typer.Option(metavar="MM", help="The side of a voxel.")]
Defect = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS", help="A pore, in mm; repeatable.")]
PartPose = Annotated[Path | None, typer.Option(help="A 4 x 4 matrix from CAD to rig coordinates.")]
Projector = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the fastest that works.")]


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
def select(
    part: Object,
    k: Annotated[int, typer.Option("-k", help="How many views to choose.")],
    roi: Roi = None,
    selector: Annotated[str | None, typer.Option(metavar="NAME", help="Default: that of --model, else pulp.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model from `ctsdk train selector`.")] = None,
    scanner: Scanner = None,
    candidates: Candidates = None,
    defect_size: Annotated[float, typer.Option(metavar="MM", help="The diameter of the pore to show.")] = 2.0,
    part_pose: PartPose = None,
    material: Material = None,
    units: Units = None,
    voxel_size: VoxelSize = None,
    projector: Projector = None,
    device: Device = None,
    options: Set = None,
    seed: Seed = 0,
    output: Output = None,
    report: Report = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Choose the few views that best show a defect in a known part.

    For `ranking` and `uniform`, --object may also be a scan of all candidates.
    """
    started, output = time.perf_counter(), output or ctsdk.default_output(part[0], "plan")
    plan = ctsdk.select(
        part, k, roi=roi, selector=selector, model=model, scanner=scanner, candidates=candidates,
        defect_size=defect_size, part_pose=part_pose, material=material, units=units, voxel_size=voxel_size,
        projector=projector, device=device, options=settings(options), seed=seed, output=output, report=report,
        force=force,
    )  # fmt: skip
    seconds = round(time.perf_counter() - started, 2)
    show({"output": output, "report": report, **plan.summary(), "seconds": seconds}, as_json, ("indices", "scanner"))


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
