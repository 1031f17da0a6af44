"""Scoring plugins beside baselines."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

from ctsdk._base.errors import CtsdkError

# By name, so that scoring one kind does not import the libraries of another.
EVALUATIONS = {
    "generator": "ctsdk.evaluation.generators:evaluate_generators",
    "selector": "ctsdk.evaluation.selectors:evaluate_selectors",
    "tokenizer": "ctsdk.evaluation.tokenizers:evaluate_tokenizers",
}


def evaluate(kind: str, inputs: Any, plugins: Any = (), **settings: Any) -> dict[str, Any]:
    """Score plugins of one kind beside its baselines: `means` by method, and `rows` by case.

    Generators are scored on prepared datasets, and take `models`, `split`, `output` (a CSV file of the rows),
    `options`, `seed`, `device` and `force`. Selectors, by name or as objects, are scored on parts. In place of `split`
    they take `k` (one or several), `seeds`, `misplace`, and the arguments of `select` that describe the task.
    Tokenizers take the same as generators, but for `split` and `seed`.
    """
    if kind not in EVALUATIONS:
        raise CtsdkError(f"A {kind} cannot be evaluated. Choose from: {', '.join(EVALUATIONS)}.")
    paths, plugins = (list(v) if isinstance(v, Iterable) and not isinstance(v, str) else [v] for v in (inputs, plugins))
    if not paths:
        raise CtsdkError(f"There is nothing to evaluate the {kind} on. Give at least one input.")
    return resolve_name(EVALUATIONS[kind])(paths, plugins, **settings)
