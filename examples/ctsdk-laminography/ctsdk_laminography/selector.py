import numpy as np
from pydantic import Field
from scipy.optimize import linear_sum_assignment

import ctsdk

SLANTS = range(30, 85, 5)  # a beam along the normal tells nothing about depth, and one across it starves


class LaminographyOptions(ctsdk.Options):
    slant: float | None = Field(None, gt=0, le=90, description="Degrees from the part's normal. Default: the best.")


class Laminography(ctsdk.Selector):
    """k even steps on a cone about the normal of a flat part."""

    name = "laminography"
    options: LaminographyOptions

    def select(self, task, k, seed):
        axis, slants = normal(task.part), SLANTS if self.options.slant is None else [self.options.slant]
        plans = []
        for slant in slants:
            directions = cone(axis, slant, k)
            # Each direction takes another candidate; a rig that can move freely is then sent to the direction itself.
            indices = linear_sum_assignment(directions @ task.directions.T, maximize=True)[1]
            worth = float(task.detectability[indices].mean() * np.sin(np.radians(slant)))
            plans.append(ctsdk.Selection(indices, task.detectability, {"slant": slant, "worth": worth}, directions))
        return max(plans, key=lambda plan: plan.diagnostics["worth"])


def normal(part):
    """The direction in which the part is thinnest."""
    points = part.grid.point(np.argwhere(part.fractions.sum(axis=0) > 0.5))
    return np.linalg.eigh(np.cov(points.T))[1][:, 0]


def cone(axis, slant, count):
    (first,), (second,) = ctsdk.perpendiculars(axis[None], (0, 0, 1))
    turns, slant = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None], np.radians(slant)
    return np.cos(slant) * axis + np.sin(slant) * (np.cos(turns) * first + np.sin(turns) * second)
