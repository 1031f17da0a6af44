"""The commands that look for a part's defects."""

from numbers import Real
from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()

EXIT_CODES = {"pass": 0, "fail": 3, "inconclusive": 4}  # 1 and 2 mean bad input
FINDING_COLUMNS = (
    "kind",
    "x",
    "y",
    "z",
    "length",
    "diameter",
    "volume",
    "depth",
    "sphericity",
    "score",
    "deviation",
    "rule",
)
MOST_PRINTED = 500


@app.command()
def inspect(
    scans: Annotated[list[Path], typer.Argument(help="Scans or volumes of the same kind of part.")],
    part: Annotated[
        list[Path] | None, typer.Option("--object", help="A part, meshes, or a good part's volume.")
    ] = None,
    criteria: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Acceptance rules for pores.")] = None,
    roi: common.Roi = None,
    whole: Annotated[bool, typer.Option("--whole", help="Inspect all of a part that has stored regions.")] = False,
    defect_size: Annotated[float, typer.Option(metavar="DIAMETER", help="To pass, such a pore must be visible.")] = 2.0,
    false_alarm: Annotated[float, typer.Option(metavar="CHANCE", help="That a sound part fails.")] = 0.01,
    tolerance: Annotated[float | None, typer.Option(metavar="MM", help="Fail a surface that is off by more.")] = None,
    fixture: Annotated[Path | None, typer.Option(help="A part or mesh, in the rig's frame, that is no defect.")] = None,
    inspector: Annotated[str | None, typer.Option(metavar="NAME", help="Default: difference.")] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Reconstructs a scan that has no model.")] = None,
    iso_value: Annotated[
        float | None, typer.Option(metavar="GREY", help="Between a volume's air and material.")
    ] = None,
    part_name: Annotated[str | None, typer.Option(metavar="TEXT", help="For the report.")] = None,
    serial: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="The serial number; one for each.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 on fail, and with 4 on inconclusive.")] = False,
    material: common.Material = None,
    units: common.Units = None,
    voxel_size: common.VoxelSize = None,
    projector: common.Projector = None,
    device: common.Device = None,
    options: common.Set = None,
    seed: Annotated[int, typer.Option(hidden=True)] = 0,  # every command takes it; nothing here is random
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write a .csv, .json or .ply.")] = None,
    report: common.Report = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Find pores, cracks and other defects in scans or volumes, with a model or without, and give a verdict."""
    result = ctsdk.inspect(
        scans if len(scans) > 1 else scans[0], part, roi=roi, whole=whole, defect_size=defect_size,
        fixture=fixture, inspector=inspector, criteria=criteria, method=method, iso_value=iso_value,
        part_name=part_name, serial=serial,
        false_alarm=false_alarm, tolerance=tolerance, material=material, units=units, voxel_size=voxel_size,
        projector=projector, device=device, options=common.settings(options), output=output, report=report, force=force,
    )  # fmt: skip
    if as_json:
        common.show(result.summary(), True)
    elif isinstance(result, ctsdk.Inspections):
        rows = [vars(each) | {"file": ctsdk.address(file)} for each, file in zip(result, scans, strict=True)]
        numbered = ("file",) * any(row["file"] != row["scan"] for row in rows)
        _print_table(rows, ("scan", *numbered, "serial", "verdict", "smallest_visible", "porosity"))
        print("", *(f"{each.scan}: {each.reason}" for each in result), sep="\n")
    else:
        keys = ("verdict", "reason", "smallest_visible", "porosity", "pore_score", "threshold", "false_alarm")
        sizes = {key: result.measurements.get(key) for key in ("sides", "wall_thickness", "deviation")}
        common.show({key: getattr(result, key) for key in keys} | sizes, False)
    if not as_json and (findings := [row for row in result.rows() if row["kind"]]):
        print()
        _print_table(findings[:MOST_PRINTED], ("scan",) * (len(scans) > 1) + FINDING_COLUMNS)
        if len(findings) > MOST_PRINTED:
            print(f"and {len(findings) - MOST_PRINTED} more; -o FILE.csv lists them all.")
    raise typer.Exit(EXIT_CODES[result.verdict] if check else 0)


def _print_table(rows: list[dict[str, Any]], names: tuple[str, ...]) -> None:
    """Without the columns that are empty."""
    columns = []
    for name in (name for name in names if any(row[name] is not None for row in rows)):
        cells = [f"{row[name]:.2f}" if isinstance(row[name], Real) else row[name] or "" for row in rows]
        side = ">" if any(isinstance(row[name], Real) for row in rows) else "<"
        width = max(map(len, [name, *cells]))
        columns.append([f"{cell:{side}{width}}" for cell in (name.replace("_", " "), *cells)])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for its files.")] = Path("ctsdk-demo"),
    seed: common.Seed = 0,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Run both jobs on bundled inputs, and write a report."""
    common.show(ctsdk.demo(output, seed=seed, force=force), as_json)
