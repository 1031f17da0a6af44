"""Scoring plugins beside baselines."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any, NotRequired, TypedDict

from ctsdk._base.errors import CtsdkError

# By name, so that scoring one kind does not import the libraries of another.
EVALUATIONS = {
    "generator": "ctsdk.evaluation.generators:evaluate_generators",
    "inspector": "ctsdk.evaluation.inspectors:evaluate_inspectors",
    "reconstructor": "ctsdk.evaluation.reconstructors:evaluate_reconstructors",
    "selector": "ctsdk.evaluation.selectors:evaluate_selectors",
    "tokenizer": "ctsdk.evaluation.tokenizers:evaluate_tokenizers",
}


class Evaluation(TypedDict):
    """What `evaluate` gives. The columns of its tables depend on the kind of plugin."""

    cases: int
    means: list[dict[str, Any]]
    """One for each `method`; for inspectors, on each part."""
    rows: list[dict[str, Any]]
    """One for each case and `method`; for inspectors, for each pore and each defect-free scan."""
    split: NotRequired[str]
    """For generators: the split that was scored."""
    left_out: NotRequired[list[str]]
    """For generators: the cases whose patients a model was trained on."""


def evaluate(kind: str, inputs: Any, plugins: Any = (), **settings: Any) -> Evaluation:
    """Score plugins of one kind beside its baselines.

    Args:
        kind: "selector", "inspector", "reconstructor", "generator" or "tokenizer".
        inputs: Parts for selectors and inspectors; volumes or parts for reconstructors; prepared datasets for
            generators and tokenizers. One or several.
        plugins: Names or objects, one or several. Default: the kind's default plugin.
        **settings: All kinds take `output` (a CSV file of the rows), `options`, `device` and `force`, and all but
            inspectors and reconstructors `models` (trained models' folders).
            Reconstructors also take `k` (one or several), `photons`, `voxel_size`, `seed` and `projector`.
            Generators also take `split` and `seed`. Selectors also take `k` (one or several),
            `seed`, `seeds` (the draws of the noise), `misplace` (whether the part is 0.5 mm and 1 degree off) and the
            `TaskSettings`. Inspectors also take a `plan` or `k` (default: 25 uniform views), `sizes` (the least and
            the greatest diameter of the pores), `scans` (how many with pores, and how many without), `whole`,
            `false_alarm`, `seed`, `report` (an HTML page) and the `TaskSettings`.

    Returns:
        The `means` by method, and the `rows` by case.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> scores = ctsdk.evaluate("selector", gear, "uniform", k=6, scanner=scanner, candidates=20, defect_size=14)
    >>> [row["method"] for row in scores["means"]]
    ['uniform', 'circle']
    """
    if kind not in EVALUATIONS:
        raise CtsdkError(f"A {kind} cannot be evaluated. Choose from: {', '.join(EVALUATIONS)}.")
    paths, plugins = (list(v) if isinstance(v, Iterable) and not isinstance(v, str) else [v] for v in (inputs, plugins))
    if not paths:
        raise CtsdkError(f"There is nothing to evaluate the {kind} on. Give at least one input.")
    return resolve_name(EVALUATIONS[kind])(paths, plugins, **settings)
