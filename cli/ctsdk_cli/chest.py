"""The commands for chest CT."""

from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()
evaluate = typer.Typer(help="Score plugins beside the baselines.", no_args_is_help=True)
app.add_typer(evaluate, name="evaluate", rich_help_panel="Training and evaluation")

PANEL = "Chest CT from radiographs"
SCORE_COLUMNS = {
    "psnr": ("PSNR\ndB", "{:.2f}"),
    "mean_error": ("Error\nHU", "{:.0f}"),
    "lung_dice": ("Lung\nDice", "{:.3f}"),
    "lung_volume_error_percent": ("Lung\nvolume", "{:.1f}%"),
    "heart_width_error_percent": ("Heart\nwidth", "{:.1f}%"),
    "bone_dice": ("Bone\nDice", "{:.2f}"),
    "sharpness": ("Sharp-\nness", "{:.2f}"),
}


@app.command(rich_help_panel=PANEL)
def prepare(
    folder: Annotated[Path, typer.Argument(help="Holds DICOM series or NIfTI files, and perhaps a patients.csv.")],
    output: common.Output = None,
    seed: common.Seed = 0,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Turn a folder of chest CTs into a dataset without identifiers. Run it again to go on after a stop."""
    result = ctsdk.prepare(folder, output, seed=seed, force=force)
    for entry in result["skipped"]:
        ctsdk.warn(f"Skipped: {entry['reason']}")
    common.show(result if as_json else {**result, "skipped": len(result["skipped"])}, as_json, hide=("sources",))


@app.command(rich_help_panel=PANEL)
def drr(
    ct: Annotated[Path, typer.Argument(help="A volume in HU, or the folder of a DICOM series.")],
    pa: Annotated[Path | None, typer.Option(help="The PA to write: PNG, TIFF or JPEG.")] = None,
    lateral: Annotated[Path | None, typer.Option(help="The lateral to write.")] = None,
    transmission: Annotated[
        bool, typer.Option("--transmission", help="Write the transmitted intensity, bone dark, in 16 bits.")
    ] = False,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Simulate the radiographs of a chest CT. By default both are written to the current folder."""
    if pa is None and lateral is None:
        pa, lateral = (ctsdk.default_output(ct, view).with_suffix(".png") for view in ("pa", "lateral"))
    ctsdk.drr(ct, pa, lateral, transmission=transmission, force=force)
    common.show({"pa": pa, "lateral": lateral, "pixel_size": ctsdk.chest.VOXEL_SIZE}, as_json)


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
    generator: Annotated[str | None, typer.Option(help="Default: gpt, or the one that --model is for.")] = None,
    model: Annotated[Path | None, typer.Option(help="A folder from `train`. Default: the bundled weights.")] = None,
    samples: Annotated[int, typer.Option(help="Above 1, adds a per-voxel spread and ranges.")] = 1,
    output: common.Output = None,
    report: common.Report = None,
    set_: common.Set = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Generate a synthetic chest CT from one or two radiographs, and measure it. Not for diagnosis."""
    shared: dict[str, Any] = {
        "pixel_size": pixel_size,
        "generator": generator,
        "model": model,
        "samples": samples,
    }
    shared |= {"options": common.settings(set_), "seed": seed, "device": device, "force": force}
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
    common.show(shown, as_json, hide=("synthetic", "measurements", "ranges"))


@evaluate.command("generator")
def evaluate_generator(
    datasets: Annotated[list[Path], typer.Argument(help="From `prepare`.")],
    plugin: Annotated[list[str] | None, typer.Option(help="A generator; repeatable. Default: gpt.")] = None,
    model: Annotated[list[Path] | None, typer.Option(help="A folder from `train`; repeatable.")] = None,
    split: Annotated[str | None, typer.Option(help="train, validation, test or all. Default: test.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The CSV with a row per case.")] = None,
    set_: common.Set = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Score generators beside the baselines, leaving out the patients that they were trained on."""
    output = output or ctsdk.default_output(datasets[0], "scores").with_suffix(".csv")
    result = ctsdk.evaluate(
        "generator",
        datasets,
        plugin or (),
        models=model or (),
        split=split,
        output=output,
        options=common.settings(set_),
        seed=seed,
        device=device,
        force=force,
    )
    if not as_json:
        _print_scores(result["means"])
    common.show({"output": output, **result}, as_json, hide=("means", "rows", "left_out"))


def _print_scores(means: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    titles = ["Views", *(title for title, _ in SCORE_COLUMNS.values())]
    table = Table("Method", *(Column(title, justify="right") for title in titles), box=None, pad_edge=False)
    for row in means:
        table.add_row(
            row["method"], str(row["views"]), *(form.format(row[k]) for k, (_, form) in SCORE_COLUMNS.items())
        )
    Console(markup=False).print(table)
