"""Growing a plan, and improving it by swaps, each time by the views that its reconstruction says would pay most."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

import ctsdk
from ctsdk_planner.corrections import Corrections
from ctsdk_planner.objective import Objective, Trial

OPEN_SHARE = 0.25  # of a plan's views may be swapped in one round
USUAL_SCALE = 1.2  # of a correction: later passes of `art` repeat its step
RISK = 0.6  # a guessed change also brings so much of its square as error that was not foreseen


class Search:
    def __init__(self, objective: Objective, k: int, random: np.random.Generator) -> None:
        self._objective, self._random = objective, random
        self._swaps = max(k / 8, 2)  # that one trial risks; success raises it
        self._settled = np.zeros(len(objective.views), bool)  # views whose swap has failed stay in or out

    def grown(self, k: int, error: float) -> Trial:
        """A plan that owes little to the plain ones. `error` is about what `k` views will leave."""
        spread = self._objective.views.directions(self._objective.probe.center)
        plan = np.unique(np.abs(ctsdk.fibonacci_sphere(2 * (k // 4) + 2)[: k // 4 + 1] @ spread.T).argmax(axis=1))
        for size in np.unique(np.linspace(len(plan), k, 6).round().astype(int))[1:]:
            residual, corrections = self._guessed(plan)
            corrections *= np.float32(USUAL_SCALE)
            risks = (1 + RISK) * np.square(corrections).mean(axis=1)
            while len(plan) < size:
                # As if a repeated view were replaced.
                changes = risks + self._changes(np.append(plan[0], plan), [0], corrections, residual, error)[0]
                changes[plan] = np.inf
                plan = np.append(plan, changes.argmin())
                residual = residual - corrections[plan[-1]]
        return self._objective.trial(plan)

    def improved(self, best: Trial) -> Trial:
        """`best`, or a better plan."""
        plan = self._random.permutation(best.plan)
        opened = max(1, round(OPEN_SHARE * len(plan)))
        residual, corrections = self._guessed(plan[opened:])
        together = corrections[plan[:opened]].sum(axis=0)  # what these views really add is known, and sets the scale
        corrections *= np.clip(together @ (residual - best.residual) / (together @ together + 1e-30), 0.5, 4)
        swaps = self._promising(best, plan, opened, corrections)
        # Too many at once often fail for one of them. The first few are the surest.
        for count in dict.fromkeys((len(swaps), -(-len(swaps) // 3)) if swaps else ()):
            found = self._objective.trial(swaps[count - 1])
            self._swaps = max(count * (2 if found.cost < best.cost else 0.7), 2)
            if found.cost < best.cost:
                return found
            if count <= 2:
                self._settled[np.setxor1d(plan, swaps[count - 1])] = True
        return best

    @cached_property
    def _by_pose(self) -> list[Corrections]:
        make = partial(Corrections, self._objective.rehearsal, self._objective.probe, self._objective.views)
        return self._objective.rehearsal.map(make, self._objective.poses)

    def _guessed(self, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `plan` lacks, and (view, point) what each would add to it, but for a common scale."""
        objective, by_pose = self._objective, self._by_pose
        reference, residuals = objective.rehearsal.reference, objective.residuals(plan, objective.poses)
        guessed = objective.rehearsal.map(lambda pose: by_pose[pose].of(reference - residuals[pose]), objective.poses)
        return objective.probed(residuals), np.hstack(guessed)

    def _changes(
        self, plan: np.ndarray, places: Sequence[int], corrections: np.ndarray, residual: np.ndarray, error: float
    ) -> np.ndarray:
        """(place, view): to first order, what each view would add to the cost if it stood at that place."""
        slabs = self._objective.slabs
        photons = self._objective.snr_weight * error * (slabs.signal / slabs.signal[plan].sum(axis=0)).mean(axis=1)
        return (
            self._objective.coverage.changes(slabs, plan, places) - 2 * corrections @ residual / len(residual) - photons
        )

    def _promising(self, best: Trial, plan: np.ndarray, opened: int, corrections: np.ndarray) -> list[np.ndarray]:
        """`plan` after one, two and more swaps of its first `opened` views, as long as each promises a gain."""
        residual = best.residual
        plans: list[np.ndarray] = []
        squares, free = np.square(corrections).mean(axis=1), np.arange(opened)
        between = corrections[plan[:opened]] @ corrections.T / len(residual)
        risks = (1 + RISK) * (squares[plan[:opened], None] - 2 * between + squares)
        for _ in range(min(round(self._swaps), opened)):
            changes = self._changes(plan, free.tolist(), corrections, residual, best.error)
            changes += risks[free] - changes[np.arange(len(free)), plan[free], None]
            changes[:, plan] = changes[:, self._settled] = changes[self._settled[plan[free]]] = np.inf
            row, view = np.unravel_index(changes.argmin(), changes.shape)
            if changes[row, view] >= (0 if plans else np.inf):  # the guess may be too wary, so one is always tried
                break
            residual = residual + corrections[plan[free[row]]] - corrections[view]
            plan = np.where(plan == plan[free[row]], view, plan)
            plans.append(plan)
            free = np.delete(free, row)
        return plans
