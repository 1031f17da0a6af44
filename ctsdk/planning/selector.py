"""Selectors choose the views of a plan."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ctsdk.interfaces.plugin import ModelPlugin
from ctsdk.planning.selection import Selection
from ctsdk.planning.task import Task


class Selector(ModelPlugin, ABC):
    """A plugin that chooses the views of a plan. A subclass writes `select`.

    >>> class Clearest(ctsdk.Selector):
    ...     name = "clearest"
    ...     def select(self, task, k, seed):
    ...         return ctsdk.Selection(np.argsort(-task.detectability)[:k])
    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> plan = ctsdk.select(gear, 6, selector=Clearest(), predict=False, scanner=scanner, candidates=40, defect_size=14)
    >>> plan.selector, len(plan)
    ('clearest', 6)
    """

    kind = "selector"
    follows_goal: ClassVar[bool] = False
    """Whether its views are made for the task's `goal`, and so may suit the other one badly."""

    @abstractmethod
    def select(self, task: Task, k: int, seed: int) -> Selection:
        """Choose `k` of `task.candidates`. The same task and seed must give the same choice."""

    def sketch(self, task: Task, k: int, seed: int) -> Selection:
        """The choice at another `k`, for a report's curve. It may be a quicker and rougher one."""
        return self.checked(task, k, seed)

    def checked(self, task: Task, k: int, seed: int = 0) -> Selection:
        """`select`, after refusing an impossible `k` and before refusing a faulty result."""
        task.check_count(k)
        count = len(task.candidates)
        selection = self.select(task, int(k), seed)
        if not isinstance(selection, Selection):
            raise self.fault(f"a {type(selection).__name__}, not a ctsdk.Selection")
        indices, fault = np.asarray(selection.indices), None
        if indices.shape != (k,) or indices.dtype.kind not in "iu":
            fault = f"indices of shape {indices.shape} and type {indices.dtype}, not {k} whole numbers"
        elif len(set(indices.tolist())) < k or indices.min() < 0 or indices.max() >= count:
            fault = f"indices that repeat, or lie outside the {count} candidates"
        for name, shape in (("scores", (count,)), ("directions", (k, 3)), ("distances", (k,))):
            values = getattr(selection, name)
            if values is not None and (np.shape(values) != shape or not np.isfinite(values).all()):
                fault = f"{name} that are not finite, or not of shape {shape}"
        if fault:
            raise self.fault(fault)
        return selection
