"""The flags that describe a task, for each command that takes one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from ctsdk_cli import common


def _flags(
    goal: Annotated[
        str | None,
        typer.Option(metavar="inspect|image", help="The smallest pore (select's default), or a plain image."),
    ] = None,
    path: Annotated[
        str | None, typer.Option(metavar="free|orbit", help="Any poses (default), or one smooth turn, as of a C-arm.")
    ] = None,
    roi: common.Roi = None,
    scanner: common.Scanner = None,
    candidates: common.Candidates = None,
    defect_size: common.DefectSize = 2.0,
    part_pose: common.PartPose = None,
    elevation: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="Of the source, in degrees.")] = None,
    azimuth: Annotated[str | None, typer.Option(metavar="FROM,TO", help="Of the source, in degrees.")] = None,
    blocked: Annotated[
        list[str] | None,
        typer.Option(metavar="AZIMUTH,ELEVATION,ANGLE", help="A cone to keep out of, in degrees; repeatable."),
    ] = None,
    clearance: Annotated[
        float | None, typer.Option(metavar="MM", help="From the part to the source and the detector.")
    ] = None,
    fixture: common.Fixture = None,
    fixture_material: common.FixtureMaterial = None,
    material: common.Material = None,
    units: common.Units = None,
    voxel_size: common.VoxelSize = None,
    projector: common.Projector = None,
    device: common.Device = None,
    options: common.Set = None,
) -> None:
    """Only its signature is used."""


def with_task_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put those flags in place of the command's parameter `task`, which gets them as `ctsdk.TaskSettings`."""
    flags, own = inspect.signature(_flags).parameters, inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        task = {name: given.pop(name) for name in flags}
        command(**given, task=task | {"options": common.settings(task["options"])})

    parameters = [each for one in own for each in (flags.values() if one.name == "task" else [one])]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
