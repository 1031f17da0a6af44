"""The commands that score plugins."""

from pathlib import Path
from typing import Annotated, Any

import typer

import ctsdk
from ctsdk_cli import common

app = typer.Typer()
evaluate = typer.Typer(help="Score plugins beside the baselines.", no_args_is_help=True)
app.add_typer(evaluate, name="evaluate", rich_help_panel="Training and evaluation")

SCORE_COLUMNS = {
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
