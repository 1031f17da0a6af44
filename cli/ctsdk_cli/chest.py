"""The commands for chest CT."""

from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()

PANEL = "Chest CT from radiographs"
POLARITIES = "bone-bright|bone-dark"


def _stated(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Found from the images unless stated")


@app.command(rich_help_panel=PANEL)
def prepare(
    folder: Annotated[Path, typer.Argument(help="Holds DICOM series or NIfTI files, and perhaps a patients.csv.")],
    output: common.Output = None,
    seed: common.Seed = 0,
    scheduler: common.Scheduler = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Turn a folder of chest CTs into a dataset without identifiers. Run it again to go on after a stop."""
    result = ctsdk.prepare(folder, output, seed=seed, scheduler=scheduler, force=force)
    for entry in result["skipped"]:
        ctsdk.warn(f"Skipped: {entry['reason']}")
    common.show(result if as_json else {**result, "skipped": len(result["skipped"])}, as_json, hide=("sources",))


@app.command(rich_help_panel=PANEL)
def drr(
    ct: Annotated[Path, typer.Argument(help="A volume in HU, or the folder of a DICOM series.")],
    pa: Annotated[Path | None, typer.Option(help="The PA to write: PNG, TIFF or JPEG.")] = None,
    lateral: Annotated[Path | None, typer.Option(help="The lateral to write.")] = None,
    pixel_size: Annotated[float, typer.Option(metavar="MM", help="From 0.1 to 10.")] = 2.5,
    transmission: Annotated[
        bool, typer.Option("--transmission", help="Write the transmitted intensity, bone dark, in 16 bits.")
    ] = False,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Simulate the radiographs of a chest CT. By default both are written to the current folder."""
    if pa is None and lateral is None:
        pa, lateral = (ctsdk.default_output(ct, view).with_suffix(".png") for view in ("pa", "lateral"))
    ctsdk.drr(ct, pa, lateral, pixel_size=pixel_size, transmission=transmission, force=force)
    common.show({"pa": pa, "lateral": lateral, "pixel_size": pixel_size}, as_json)


@app.command(rich_help_panel=PANEL)
def generate(
    pa: Annotated[Path | None, typer.Option(help="The frontal radiograph: PNG, JPEG, TIFF or DICOM.")] = None,
    lateral: Annotated[Path | None, typer.Option(help="The lateral radiograph.")] = None,
    cases: Annotated[
        Path | None,
        typer.Option(help="In place of --pa, a table with the columns pa, lateral, pixel_size and case."),
    ] = None,
    pixel_size: Annotated[
        float | None, typer.Option(metavar="MM", help="Of the PA, at the patient. Needed for absolute sizes.")
    ] = None,
    lateral_pixel_size: Annotated[float | None, _stated("MM", "The lateral's. Default: matched to the PA.")] = None,
    polarity: Annotated[str | None, _stated(POLARITIES, "How the images show bone.")] = None,
    lateral_polarity: Annotated[str | None, _stated(POLARITIES, "The lateral's, if it differs.")] = None,
    patient_left: Annotated[str | None, _stated("left|right", "Where in the PA the patient's left lies.")] = None,
    lateral_faces: Annotated[str | None, _stated("left|right", "Where in the lateral the breastbone lies.")] = None,
    ap_ratio: Annotated[bool, typer.Option("--ap-ratio", help="Give an AP view a cardiothoracic ratio too.")] = False,
    generator: Annotated[str | None, typer.Option(help="Default: gpt, or the one that --model is for.")] = None,
    model: Annotated[Path | None, typer.Option(help="A folder from `train`. Default: the bundled weights.")] = None,
    samples: Annotated[int, typer.Option(help="Above 1, adds each voxel's expected error.")] = 1,
    output: common.Output = None,
    report: common.Report = None,
    set_: common.Set = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Generate a synthetic chest CT from one or two radiographs, and measure it. Not for diagnosis."""
    shared: dict[str, Any] = {"pixel_size": pixel_size, "generator": generator, "model": model, "samples": samples}
    shared |= {"options": common.settings(set_), "seed": seed, "device": device, "force": force}
    shared |= {"polarity": polarity, "lateral_polarity": lateral_polarity, "lateral_pixel_size": lateral_pixel_size}
    shared |= {"patient_left": patient_left, "lateral_faces": lateral_faces, "ap_ratio": ap_ratio}
    if cases is not None:
        if pa or lateral or report:
            raise typer.BadParameter("It cannot go with --pa, --lateral or --report.", param_hint="--cases")
        table = ctsdk.generate_cases(cases, output, **shared)
        common.show(table, as_json, hide=("rows",))
        raise typer.Exit(1 if table["failed"] else 0)
    if pa is None:
        raise typer.BadParameter("Give a frontal radiograph, or a table with --cases.", param_hint="--pa")
    output = output or ctsdk.default_output(pa, "ct")
    result = ctsdk.generate(pa, lateral, output=output, report=report, **shared)
    files = {"output": output, "spread": result.spread and ctsdk.chest.spread_path(output), "report": report}
    shown = {**files, **result.summary()}
    if not as_json:
        for name, value in result.measurements.items():
            shown[name] = f"{value}  ({' to '.join(map(str, result.ranges[name]))})" if name in result.ranges else value
        if shown["pixel_size"] is None:
            shown["sizes"] = "unknown; add --pixel-size for volumes and widths"
    common.show(shown, as_json, hide=("synthetic", "measurements", "ranges", "warnings"))
