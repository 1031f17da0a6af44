"""Flags and printing that the commands share."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Its extension picks the format.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Seed = Annotated[int, typer.Option(min=0, help="The same inputs and seed give the same result.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps. Default: the fastest that works.")]
Report = Annotated[Path | None, typer.Option(help="Also write a self-contained HTML page.")]
Roi = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS", help="A region, in mm; repeatable.")]
Scanner = Annotated[str | None, typer.Option(metavar="paper|FILE.toml", help="Distances, detector, tube and dose.")]
Candidates = Annotated[str | None, typer.Option(metavar="N|poses.csv", help="The views to choose from. Default: 1000.")]
Object = Annotated[list[Path], typer.Option("--object", help="A part, a volume, or a mesh; repeat for an assembly.")]
Material = Annotated[
    list[str] | None, typer.Option(help="A name (Al, steel, PEEK) or FORMULA:DENSITY; once, or once for each mesh.")
]
Units = Annotated[str | None, typer.Option(metavar="mm|cm|m|in", help="The unit of a mesh that declares none.")]
VoxelSize = Annotated[float | None, typer.Option(metavar="MM", help="The side of a voxel.")]
Defect = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z,RADIUS", help="A pore, in mm; repeatable.")]
PartPose = Annotated[Path | None, typer.Option(help="A 4 x 4 matrix from CAD to rig coordinates.")]
Projector = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the fastest that works.")]
DefectSize = Annotated[float, typer.Option(metavar="MM", help="The diameter of the pore to show.")]
Fixture = Annotated[Path | None, typer.Option(help="A part or mesh that holds the part, in the rig's frame.")]
FixtureMaterial = Annotated[str | None, typer.Option(help="The material of a fixture's mesh.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the work.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="PLUGIN.KEY=VALUE", help="An option for a plugin; repeatable.")
]


def settings(pairs: list[str] | None) -> dict[str, str]:
    """`--set` flags as the `options` of the SDK's functions."""
    options = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"'{pair}' is not PLUGIN.KEY=VALUE.", param_hint="--set")
        options[key.strip()] = value.strip()
    return options


def show(result: Mapping[str, Any], as_json: bool, hide: tuple[str, ...] = ()) -> None:
    """Print a command's result. `hide` names keys that are too long for a terminal."""
    # A Path folds s3:// to s3:/.
    result = {key: ctsdk.address(value) if isinstance(value, Path) else value for key, value in result.items()}
    if as_json:
        # The round trip turns infinities, which JSON lacks, into null.
        print(json.dumps(json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)))
        return
    shown = {key.replace("_", " "): value for key, value in result.items() if key not in hide}
    width = max(map(len, shown))
    for key, value in shown.items():
        if value not in (None, "", [], {}):
            print(f"{key:{width}}  {text(value)}")


def text(value: Any, nested: bool = False) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, Mapping):
        inner = ", ".join(f"{key} {text(item, True)}" for key, item in value.items() if item not in (None, [], {}))
    elif isinstance(value, list | tuple):
        inner = ", ".join(text(item, True) for item in value)
    else:
        return str(value)
    return f"({inner})" if nested else inner
