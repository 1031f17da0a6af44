"""The commands that choose views."""

import time
from pathlib import Path
from typing import Annotated

import typer

import ctsdk
from ctsdk_cli.common import (
    Candidates,
    DefectSize,
    Device,
    Fixture,
    FixtureMaterial,
    Force,
    Json,
    Material,
    Object,
    Output,
    PartPose,
    Projector,
    Report,
    Roi,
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
def select(
    part: Object,
    k: Annotated[int, typer.Option("-k", help="How many views to choose.")],
    roi: Roi = None,
    selector: Annotated[str | None, typer.Option(metavar="NAME", help="Default: that of --model, else auto.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model from `ctsdk train selector`.")] = None,
    scanner: Scanner = None,
    candidates: Candidates = None,
    defect_size: DefectSize = 2.0,
    part_pose: PartPose = None,
    elevation: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="Of the source, in degrees.")] = None,
    azimuth: Annotated[str | None, typer.Option(metavar="FROM,TO", help="Of the source, in degrees.")] = None,
    blocked: Annotated[
        list[str] | None,
        typer.Option(metavar="AZIMUTH,ELEVATION,ANGLE", help="A cone to keep out of, in degrees; repeatable."),
    ] = None,
    clearance: Annotated[
        float | None, typer.Option(metavar="MM", help="From the part to the source and the detector.")
    ] = None,
    fixture: Fixture = None,
    fixture_material: FixtureMaterial = None,
    predict: Annotated[bool, typer.Option(help="Predict the error, beside that of the plain scans.")] = True,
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
        force=force, elevation=elevation, azimuth=azimuth, blocked=blocked, clearance=clearance, fixture=fixture,
        fixture_material=fixture_material, predict=predict,
    )  # fmt: skip
    seconds = round(time.perf_counter() - started, 2)
    show({"output": output, "report": report, **plan.summary(), "seconds": seconds}, as_json, ("indices", "scanner"))
