"""Selectors choose the views of a plan."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsdk.errors import CtsdkError
from ctsdk.interfaces.plugin import Plugin

if TYPE_CHECKING:
    from ctsdk.planning.task import Task


@dataclass(frozen=True, eq=False)
class Selection:
    """`indices` are k different candidates, in scanning order. `scores` may rate every candidate.

    `diagnostics` is any JSON. `directions`, (k, 3), may say where the chosen sources should ideally be;
    if the task is `movable`, they are moved there.
    """

    indices: np.ndarray
    scores: np.ndarray | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    directions: np.ndarray | None = None

    def check(self, selector: str, k: int, candidates: int) -> None:
        indices, fault = np.asarray(self.indices), None
        if indices.shape != (k,) or indices.dtype.kind not in "iu":
            fault = f"indices of shape {indices.shape} and type {indices.dtype}, not {k} whole numbers"
        elif len(set(indices.tolist())) < k or indices.min() < 0 or indices.max() >= candidates:
            fault = f"indices that repeat, or lie outside the {candidates} candidates"
        for name, shape in (("scores", (candidates,)), ("directions", (k, 3))):
            values = getattr(self, name)
            if values is not None and (np.shape(values) != shape or not np.isfinite(values).all()):
                fault = f"{name} that are not finite, or not of shape {shape}"
        if fault:
            raise CtsdkError(f"The selector '{selector}' is faulty: it gave {fault}.")


class Selector(Plugin, ABC):
    kind = "selector"

    @abstractmethod
    def select(self, task: "Task", k: int, seed: int) -> Selection:
        """Choose `k` of `task.candidates`. The same task and seed must give the same choice."""
