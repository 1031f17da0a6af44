"""The commands that score plugins."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common
from ctsdk_cli.tasks import with_task_flags
from ctsdk_cli.wording import with_flags

app = typer.Typer()
evaluate = typer.Typer(help="Score plugins beside the baselines.", no_args_is_help=True)
app.add_typer(evaluate, name="evaluate", rich_help_panel="Training and evaluation")

Scores = Annotated[Path | None, typer.Option("--output", "-o", help="The CSV with a row per case.")]

SELECTOR_COLUMNS = {
    "rmse": ("RMSE\n1/mm", "{:.5f}"),
    "to_plain": ("To the\nbetter plain", "{:.3f}"),
    "worst_to_plain": ("Worst\ncase", "{:.3f}"),
    "rmse_to_part": ("RMSE to\nthe part", "{:.5f}"),
    "ssim": ("SSIM", "{:.3f}"),
    "seconds": ("Seconds", "{:.1f}"),
}
INSPECTOR_COLUMNS = {
    "pores": ("Pores", "{}"),
    "hits": ("Hits", "{}"),
    "a50": ("a50\nmm", "{:#.3g}"),
    "a90": ("a90\nmm", "{:#.3g}"),
    "a90_95": ("a90/95\nmm", "{:#.3g}"),
    "smallest_visible": ("Claimed\nmm", "{:#.3g}"),
    "false_call_rate": ("False\ncalls", "{:.1%}"),
    "false_call_bound": ("95%\nbound", "{:.1%}"),
    "stray_calls": ("Stray\ncalls", "{}"),
}
RECONSTRUCTOR_COLUMNS = {
    "k": ("Views", "{}"),
    "psnr": ("PSNR\ndB", "{:.2f}"),
    "ssim": ("SSIM", "{:.3f}"),
    "seconds": ("Seconds", "{:.1f}"),
}
TOKENIZER_COLUMNS = {
    "ct_psnr": ("CT\nPSNR, dB", "{:.2f}"),
    "radiograph_psnr": ("Radiograph\nPSNR, dB", "{:.2f}"),
    "ct_tokens": ("Tokens\nof a CT", "{:.0f}"),
    "ct_codes": ("Different\nones", "{:.0f}"),
}
GENERATOR_COLUMNS = {
    "views": ("Views", "{}"),
    "psnr": ("PSNR\ndB", "{:.2f}"),
    "mean_error": ("Error\nHU", "{:.0f}"),
    "lung_dice": ("Lung\nDice", "{:.3f}"),
    "lung_volume_error_percent": ("Lung\nvolume", "{:.1f}%"),
    "heart_width_error_percent": ("Heart\nwidth", "{:.1f}%"),
    "bone_dice": ("Bone\nDice", "{:.2f}"),
    "sharpness": ("Sharp-\nness", "{:.2f}"),
}


@evaluate.command("generator")
def evaluate_generator(
    datasets: Annotated[list[Path], typer.Argument(help="From `prepare`.")],
    plugin: Annotated[list[str] | None, typer.Option(help="A generator; repeatable. Default: gpt.")] = None,
    model: Annotated[list[Path] | None, typer.Option(help="A folder from `train`; repeatable.")] = None,
    split: Annotated[str | None, typer.Option(help="train, validation, test or all. Default: test.")] = None,
    output: Scores = None,
    set_: common.Set = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Score generators beside the baselines, leaving out the patients that they were trained on."""
    output = output or ctsdk.default_output(datasets[0], "scores").with_suffix(".csv")
    result = ctsdk.evaluate(
        "generator", datasets, plugin or (), models=model or (), split=split, output=output,
        options=common.settings(set_), seed=seed, device=device, force=force,
    )  # fmt: skip
    _show(output, result, GENERATOR_COLUMNS, as_json)


@evaluate.command("selector")
@with_task_flags
def evaluate_selector(
    parts: Annotated[list[Path], typer.Argument(help="Stored parts, or meshes with --material.")],
    task: dict[str, Any],
    plugin: Annotated[list[str] | None, typer.Option(help="A selector; repeatable. Default: auto.")] = None,
    model: Annotated[list[Path] | None, typer.Option(help="A folder from `train`; repeatable.")] = None,
    k: Annotated[list[int] | None, typer.Option("-k", help="How many views; repeatable. Default: 100.")] = None,
    seeds: Annotated[int, typer.Option(help="Scans of each plan, with other noise.")] = 3,
    misplace: Annotated[bool, typer.Option(help="Scan the part 0.5 mm and 1 degree off.")] = True,
    output: Scores = None,
    seed: common.Seed = 0,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Score selectors beside `uniform` and the best of three circles, on scans that they never saw."""
    output = output or ctsdk.default_output(parts[0], "scores").with_suffix(".csv")
    result = ctsdk.evaluate(
        "selector", parts, plugin or (), models=model or (), k=k or 100, seeds=seeds, misplace=misplace,
        output=output, seed=seed, force=force, **task,
    )  # fmt: skip
    _show(output, result, SELECTOR_COLUMNS, as_json)


@evaluate.command("inspector")
@with_task_flags
def evaluate_inspector(
    context: typer.Context,
    parts: Annotated[list[Path], typer.Argument(help="Stored parts, or meshes with --material.")],
    task: dict[str, Any],
    plugin: Annotated[list[str] | None, typer.Option(help="An inspector; repeatable. Default: difference.")] = None,
    plan: Annotated[Path | None, typer.Option(help="The views to scan. Default: uniform ones.")] = None,
    k: Annotated[int | None, typer.Option("-k", help="How many uniform views. Default: 25.")] = None,
    sizes: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The pores' diameters. Default: around the claimed one.")
    ] = None,
    scans: Annotated[int, typer.Option(help="How many scans with pores, and how many without.")] = 6,
    whole: Annotated[bool, typer.Option("--whole", help="Inspect all of a part that has stored regions.")] = False,
    false_alarm: Annotated[float, typer.Option(metavar="CHANCE", help="That a defect-free part fails.")] = 0.01,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The CSV with a row per pore.")] = None,
    report: common.Report = None,
    seed: common.Seed = 0,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Measure inspectors' probability of detection against a pore's size, and their rate of false calls."""
    output = output or ctsdk.default_output(parts[0], "detection").with_suffix(".csv")
    result = ctsdk.evaluate(
        "inspector", parts, plugin or (), plan=plan, k=k, sizes=sizes, scans=scans, whole=whole,
        false_alarm=false_alarm, output=output, report=report, seed=seed, force=force, **task,
    )  # fmt: skip
    means = [row | {"note": with_flags(row["note"], context.command)} for row in result["means"]]
    if len(parts) > 1 and not as_json:
        means = [row | {"method": f"{row['method']} on {row['name']}"} for row in means]
    _show(output, {**result, "means": means}, INSPECTOR_COLUMNS, as_json)


@evaluate.command("reconstructor")
def evaluate_reconstructor(
    context: typer.Context,
    volumes: Annotated[list[Path], typer.Argument(help="Volumes in any unit, or stored parts.")],
    plugin: Annotated[list[str] | None, typer.Option(help="A reconstructor; repeatable.")] = None,
    k: Annotated[list[int] | None, typer.Option("-k", help="How many views; repeatable. Default: 25.")] = None,
    photons: Annotated[float, typer.Option(help="Those that a pixel detects in air.")] = 100_000,
    voxel_size: common.VoxelSize = None,
    output: Scores = None,
    projector: common.Projector = None,
    set_: common.Set = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Score reconstructors beside fdk, art and tv, on simulated circular scans of volumes."""
    output = output or ctsdk.default_output(volumes[0], "scores").with_suffix(".csv")
    result = ctsdk.evaluate(
        "reconstructor", volumes, plugin or (), k=k or 25, photons=photons, voxel_size=voxel_size, output=output,
        projector=projector, options=common.settings(set_), seed=seed, device=device, force=force,
    )  # fmt: skip
    means = [row | {"note": with_flags(row["note"], context.command)} for row in result["means"]]
    _show(output, {**result, "means": means}, RECONSTRUCTOR_COLUMNS, as_json)


@evaluate.command("tokenizer")
def evaluate_tokenizer(
    datasets: Annotated[list[Path], typer.Argument(help="From `prepare`.")],
    plugin: Annotated[list[str] | None, typer.Option(help="A tokenizer; repeatable. Default: vqgan.")] = None,
    model: Annotated[list[Path] | None, typer.Option(help="A folder from `train`; repeatable.")] = None,
    output: Scores = None,
    set_: common.Set = None,
    device: common.Device = None,
    force: common.Force = False,
    as_json: common.Json = False,
) -> None:
    """Score how much of the `test` patients survives being encoded and decoded."""
    output = output or ctsdk.default_output(datasets[0], "scores").with_suffix(".csv")
    result = ctsdk.evaluate(
        "tokenizer", datasets, plugin or (), models=model or (), output=output, options=common.settings(set_),
        device=device, force=force,
    )  # fmt: skip
    _show(output, result, TOKENIZER_COLUMNS, as_json)


def _show(output: Path, result: Mapping[str, Any], columns: dict[str, tuple[str, str]], as_json: bool) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    if not as_json:
        titles = (Column(title, justify="right") for title, _ in columns.values())
        table = Table("Method", *titles, box=None, pad_edge=False)
        for row in result["means"]:
            cells = ("-" if row[key] is None else form.format(row[key]) for key, (_, form) in columns.items())
            table.add_row(row["method"], *cells)
        Console(markup=False).print(table)
        for row in result["means"]:
            if row.get("note"):
                print(f"{row['method']}: {row['note']}")
    common.show({"output": output, **result}, as_json, hide=("means", "rows", "left_out"))
