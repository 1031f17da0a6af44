"""Scoring tokenizers: how much of a chest survives its tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctsdk._base.paths import PathLike
from ctsdk._base.progress import track
from ctsdk.chest.dataset import Dataset
from ctsdk.chest.projection import VIEWS, radiograph
from ctsdk.chest.scores import psnr
from ctsdk.evaluation.plugins import named_plugins, write_rows
from ctsdk.interfaces.registry import Settings, check_settings
from ctsdk.interfaces.tokenizer import Tokenizer
from ctsdk.io.guard import claim, guarded

SCORES = ("ct_psnr", "radiograph_psnr", "ct_tokens", "ct_codes")


@guarded()
def evaluate_tokenizers(
    datasets: Sequence[PathLike],
    plugins: Sequence[str | Tokenizer] = (),
    *,
    models: Sequence[PathLike] = (),
    output: PathLike | None = None,
    options: Settings = None,
    device: str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Encode and decode the `test` patients, or all if there are none, and their radiographs."""
    claim(output, force, [".csv"])
    cases = [(number, case) for number, path in enumerate(datasets, 1) for case in Dataset(path).cases]
    cases = [pair for pair in cases if pair[1].split == "test"] or cases
    tokenizers, rows = named_plugins("tokenizer", plugins or ["vqgan"] * (not models), models, options, device), []
    check_settings(options, *tokenizers.values())
    for number, case in track(cases, "Scoring"):
        hu, about = case.read(), {"dataset": number, "case": case.name, "split": case.split}
        rows += [{**about, "method": name, **_scores(tokenizer, hu)} for name, tokenizer in tokenizers.items()]
    write_rows(output, rows, force)
    means = [
        {"method": name, **{key: float(np.mean([r[key] for r in rows if r["method"] == name])) for key in SCORES}}
        for name in tokenizers
    ]
    return {"cases": len(cases), "means": means, "rows": rows}


def _scores(tokenizer: Tokenizer, hu: np.ndarray) -> dict[str, Any]:
    images = np.stack([radiograph(hu, view) for view in VIEWS])
    (tokens, volume), (_, back) = tokenizer.round_trip(hu[None]), tokenizer.round_trip(images)
    sharp = float(-10 * np.log10(np.square(back - images).mean() + 1e-12))
    return dict(zip(SCORES, (psnr(volume[0], hu), sharp, tokens.size, len(np.unique(tokens))), strict=True))
