"""The commands that make, convert and describe files."""

from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()


def _for_scans(metavar: str | None, text: str, *names: str, panel: str = "Scans") -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def _for_circles(metavar: str, text: str) -> Any:
    return _for_scans(metavar, text, panel="Circular scans")


@app.command()
def phantom(
    name: Annotated[str, typer.Argument(help="heart-gear, round-heart-gear or dent-gear.")],
    variant: Annotated[int, typer.Option(help="0 to 5: the site of the pore.")] = 0,
    voxel_size: Annotated[float, typer.Option(metavar="MM", help="The side of a voxel.")] = 0.4,
    output: common.Output = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Make an aluminium gear with a pore of 1 mm radius."""
    output = output or ctsdk.default_output(name, "part")
    part = ctsdk.phantom(name, variant, voxel_size=voxel_size, output=output, force=force)
    common.show({"output": output, **part.summary()}, as_json)


@app.command("import")
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="A part: meshes (STL, OBJ, PLY, 3MF, STEP) or a volume. A scan: a folder, a TIFF or a .npy."
        ),
    ],
    geometry: Annotated[
        str | None, _for_scans("FILE|NAME", "circle, parallel, helix, or a file: views, matrices, a plan, a scanner's.")
    ] = None,
    flat: Annotated[str | None, _for_scans("FILE|LEVEL", "The beam without the part. Several are averaged.")] = None,
    dark: Annotated[str | None, _for_scans("FILE|LEVEL", "The detector without the beam.")] = None,
    dead: Annotated[Path | None, _for_scans("FILE", "A mask that is not 0 at dead pixels; others are found.")] = None,
    line_integrals: Annotated[bool, _for_scans(None, "The images are -log(transmission).", "--line-integrals")] = False,
    bin_: Annotated[int | None, _for_scans("N", "Average blocks of N x N pixels.", "--bin")] = None,
    pixel_size: Annotated[float | None, _for_scans("MM", "On the detector, for a circle, RTK or matrices.")] = None,
    source_to_isocenter: Annotated[float | None, _for_circles("MM", "From the source to the axis.")] = None,
    source_to_detector: Annotated[float | None, _for_circles("MM", "From the source to the detector.")] = None,
    angle_step: Annotated[float | None, _for_circles("DEGREES", "Above 0 if the part turns clockwise.")] = None,
    first_angle: Annotated[float | None, _for_circles("DEGREES", "Added to every angle.")] = None,
    angles: Annotated[Path | None, _for_circles("FILE", "An angle in degrees for each image.")] = None,
    feed: Annotated[float | None, _for_circles("MM", "For a helix: the source's rise in each turn.")] = None,
    center_of_rotation: Annotated[str | None, _for_circles("auto|COLUMN", "Where the axis lands, from 0.")] = None,
    detector_offset: Annotated[str | None, _for_scans("U,V", "In mm, towards the last column and row.")] = None,
    detector_roll: Annotated[float | None, _for_scans("DEGREES", "The detector's turn, clockwise.")] = None,
    rotate: Annotated[int | None, _for_scans("90|180|270", "Turn the images anticlockwise, in degrees.")] = None,
    flip: Annotated[str | None, _for_scans("h|v", "Then swap left and right, or top and bottom.")] = None,
    as_given: Annotated[bool, _for_scans(None, "Calibrate nothing: geometry, flux or rings.", "--as-given")] = False,
    scanner: common.Scanner = None,
    part_pose: common.PartPose = None,
    material: common.Material = None,
    metal: Annotated[str | None, typer.Option(help="In a CT in HU, what is above 2,500. Default: titanium.")] = None,
    units: common.Units = None,
    voxel_size: common.VoxelSize = None,
    roi: common.Roi = None,
    defect: common.Defect = None,
    options: common.Set = None,
    output: common.Output = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Turn CAD files or a CT into a part, or a scanner's images into a scan."""
    for_scans: dict[str, Any] = {
        "geometry": geometry, "flat": flat, "dark": dark, "dead": dead, "line_integrals": line_integrals, "bin": bin_,
        "pixel_size": pixel_size, "source_to_isocenter": source_to_isocenter, "source_to_detector": source_to_detector,
        "angle_step": angle_step, "first_angle": first_angle, "angles": angles, "scanner": scanner,
        "center_of_rotation": center_of_rotation, "part_pose": part_pose, "options": common.settings(options) or None,
        "feed": feed, "detector_offset": detector_offset, "detector_roll": detector_roll, "rotate": rotate,
        "flip": flip, "as_given": as_given,
    }  # fmt: skip
    for_parts: dict[str, Any] = {"units": units, "voxel_size": voxel_size, "defect": defect or None, "metal": metal}
    kind = ctsdk.import_kind(files, for_scans, for_parts)
    output = output or ctsdk.default_output(files[0], kind)
    run: Any = ctsdk.import_scan if kind == "scan" else ctsdk.import_part
    given = {key: value for key, value in (for_scans if kind == "scan" else for_parts).items() if value is not None}
    result = run(files, material=material, roi=roi, output=output, force=force, **given)
    common.show({"output": output, **result.summary()}, as_json)


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A part, plan, scan or volume.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Its extension picks the format.")],
    scanner: Annotated[str | None, typer.Option(metavar="FILE.toml", help="For a plan without its detector.")] = None,
    voxel_size: Annotated[float | None, typer.Option(metavar="MM", help="For a volume without one.")] = None,
    options: common.Set = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Convert plans (.csv, matrices .txt, RTK .xml, OpenCT .json) and volumes (.nii.gz, .tif, .dcm, .vgi, .npy).

    A volume also gives its surface (.stl, .ply) or three slices (.png).
    """
    ctsdk.export(source, output, scanner=scanner, voxel_size=voxel_size, options=common.settings(options), force=force)
    common.show({"output": output}, as_json)


@app.command()
def info(
    path: Annotated[Path, typer.Argument(help="A store, a file or a model.")], as_json: common.Json = False
) -> None:
    """Show what a file holds, and what made it."""
    common.show(ctsdk.info(path), as_json, ("indices",))
