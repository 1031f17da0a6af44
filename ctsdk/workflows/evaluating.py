"""Scoring plugins beside baselines."""

import os
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from ctsdk.errors import CtsdkError
from ctsdk.storage.outputs import PathLike

# By name, so that scoring one kind does not import the libraries of another.
EVALUATIONS = {"generator": "ctsdk.workflows.evaluating_generators:evaluate_generators"}


def evaluate(
    kind: str, inputs: PathLike | Sequence[PathLike], plugins: str | Sequence[str] = (), **settings: Any
) -> dict[str, Any]:
    """Score plugins of one kind beside its baselines: `means` by method, and `rows` by case.

    Generators are scored on prepared datasets, and take `models`, `split`, `output` (a CSV file of the rows),
    `options`, `seed`, `device` and `force`.
    """
    if kind not in EVALUATIONS:
        raise CtsdkError(f"A {kind} cannot be evaluated. Choose from: {', '.join(EVALUATIONS)}.")
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths:
        raise CtsdkError(f"There is nothing to evaluate the {kind} on. Give at least one input.")
    return resolve_name(EVALUATIONS[kind])(paths, [plugins] if isinstance(plugins, str) else plugins, **settings)
