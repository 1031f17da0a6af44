"""Scoring generators on prepared datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike
from ctsdk._base.progress import track
from ctsdk.chest.baselines import Baselines
from ctsdk.chest.dataset import SPLITS, Case, Dataset
from ctsdk.chest.generating import DEFAULT_GENERATOR
from ctsdk.chest.identity import is_among
from ctsdk.chest.measurements import measure
from ctsdk.chest.projection import VIEWS, radiograph
from ctsdk.chest.result import sample
from ctsdk.chest.scores import score
from ctsdk.evaluation.plugins import named_plugins, write_rows
from ctsdk.interfaces.generator import Generator
from ctsdk.interfaces.registry import Settings, check_settings
from ctsdk.io.guard import claim, guarded

SIZES = {"lung_volume_ml": "lung_volume_error_percent", "heart_width_mm": "heart_width_error_percent"}
SCORES = ("psnr", "mean_error", "lung_dice", "bone_dice", "sharpness", *SIZES.values())


def _same_patient(case: Case, cases: Sequence[Case]) -> list[Case]:
    return [c for c in cases if (c.store is case.store and c.patient == case.patient) or is_among(c.id, [case.id])]


def _row(hu: np.ndarray, truth: np.ndarray, true_sizes: dict[str, float]) -> dict[str, float]:
    row, sizes = score(hu, truth), measure(hu)
    for name, error in SIZES.items():
        true = true_sizes[name]
        row |= {error: 100 * (sizes[name] / true - 1), name: sizes[name], f"true_{name}": true}
    return row


def _means(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Errors of size are averaged without their signs. One that is missing leaves its mean missing."""
    groups: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault((row["method"], row["views"]), []).append(row)
    return [
        {"method": method, "views": views} | {key: float(np.abs([r[key] for r in group]).mean()) for key in SCORES}
        for (method, views), group in groups.items()
    ]


@guarded()
def evaluate_generators(
    datasets: Sequence[PathLike],
    plugins: Sequence[str | Generator] = (),
    *,
    models: Sequence[PathLike] = (),
    split: str | None = None,
    output: PathLike | None = None,
    options: Settings = None,
    seed: int = 0,
    device: str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Score generators from two views and from one, beside baselines made from the `train` patients.

    `split` is train, validation, test or all; by default test, or all if there is no test patient. Patients
    that any of the models was trained on are left out for every method, so that the rows compare.
    """
    if split not in (None, "all", *SPLITS):
        raise CtsdkError(f"`split` must be {', '.join(SPLITS)} or all, not '{split}'.")
    claim(output, force, [".csv"])
    numbered = [(number, case) for number, path in enumerate(datasets, 1) for case in Dataset(path).cases]
    everyone = [case for _, case in numbered]
    split = split or ("test" if any(case.split == "test" for case in everyone) else "all")
    chosen = [(number, case) for number, case in numbered if split in ("all", case.split)]
    if not chosen:
        raise CtsdkError(f"{Path(datasets[0])} has no {split} patients. Choose another `split`.")
    names = plugins or [DEFAULT_GENERATOR] * (not models)
    generators = named_plugins("generator", names, models, options, device)
    check_settings(options, *generators.values())
    trained_on = [id_ for generator in generators.values() for id_ in generator.trained_on]
    seen = {id(c) for case in everyone if is_among(case.id, trained_on) for c in _same_patient(case, everyone)}
    left_out = [case.name for _, case in chosen if id(case) in seen]
    if len(left_out) == len(chosen):
        raise CtsdkError(f"The model was trained on every patient of `split={split}`. Prepare other patients.")
    if left_out:
        warn(f"{len(left_out)} of {len(chosen)} cases are left out: a model was trained on their patients.")
    training = [case for case in everyone if case.split == "train"]
    baselines, rows = Baselines(training), []
    for number, case in track([pair for pair in chosen if id(pair[1]) not in seen], "Scoring"):
        truth = case.read()
        (pa, lateral), true_sizes = (radiograph(truth, view) for view in VIEWS), measure(truth)
        answers = [
            (name, 2, hu) for name, hu in baselines.volumes([pa, lateral], _same_patient(case, training)).items()
        ]
        for name, generator in generators.items():
            answers += [(name, n, sample(generator, pa, side, 1, seed)[0]) for n, side in ((2, lateral), (1, None))]
        about = {"dataset": number, "case": case.name}
        rows += [about | {"method": name, "views": n} | _row(hu, truth, true_sizes) for name, n, hu in answers]
    if len(_means(rows)) == 2 * len(generators):
        warn("There are no baselines, since they need other train patients than the ones scored.")
    write_rows(output, rows, force)
    scored = len(chosen) - len(left_out)
    return {"split": split, "cases": scored, "left_out": left_out, "means": _means(rows), "rows": rows}
