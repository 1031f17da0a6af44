"""Telling the sense of rotation, and whether the images lie on their side, by how well opposite views agree.

Read the wrong way round, a fan pairs each ray with one that is off by four times its fan angle. What stands still
agrees either way, so over a whole turn only what moves is compared.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ctsdk.importing.axis import COARSE_COLUMNS, Start, rough_axis
from ctsdk.importing.survey import FEWEST_PIXELS, Survey, gradients, sampled

ROWS, PAIRS, GROUPS = 32, 90, 10
SURE = 5  # standard errors
CLEAR = 0.3  # a `preference` that needs no further proof


def _significance(values: np.ndarray) -> float:
    """The mean of each pair's value over its standard error. Neighbouring pairs are alike, so they are grouped."""
    groups = np.array([group.mean() for group in np.array_split(values, min(GROUPS, len(values)))])
    return float(groups.mean() / (groups.std(ddof=1) + 1e-12) * math.sqrt(len(groups))) if len(groups) > 3 else 0.0


@dataclass(frozen=True)
class Reading:
    """A survey, read in the geometry's sense of rotation and then in the other.

    For each there is the rough axis, and for each pair and row the squared `differences` and the `energies`, and the
    number of rays in those.
    """

    survey: Survey
    starts: tuple[Start | None, ...]
    differences: tuple[np.ndarray, ...] = ()
    energies: tuple[np.ndarray, ...] = ()
    counts: tuple[int, ...] = ()

    @classmethod
    def of(cls, survey: Survey) -> Reading:
        _, rows, columns = survey.images.shape
        # Tall pixels hide that a cone shows a point at different heights in opposite views.
        coarse = survey.binned(math.ceil(rows / ROWS), math.ceil(columns / COARSE_COLUMNS))
        blur, start = (0.7, 1.2), None
        if survey.whole_turn:
            slopes = gradients(coarse.mean[None], blur).real
            if (start := rough_axis(coarse, (slopes, slopes))) is None:
                return cls(survey, (None, None))
            coarse = replace(coarse, images=coarse.images - coarse.mean)
        starts, differences, energies, counts = [], [], [], []
        for sense in coarse, coarse.reversed():
            first, second = (gradients(images, blur).real for images in sense.opposites(PAIRS))
            starts.append(start or (rough_axis(sense, (first, second)) if len(first) else None))
            view = sense.placed(*starts[-1]) if starts[-1] else sense.view.binned(*sense.block)
            twins = sense.orbit.mirrored(view, *np.indices(first.shape[1:]))
            second = sampled(second, np.arange(len(first))[:, None, None], *twins) if len(first) else second
            differences.append(np.nansum((first + second) ** 2, axis=2))
            energies.append(np.nansum(first**2 + second**2, axis=2))
            counts.append(int(np.isfinite(first + second).sum()))
        return cls(survey, tuple(starts), tuple(differences), tuple(energies), tuple(counts))

    @property
    def mismatches(self) -> list[float]:
        """For each sense: 0 if opposite views agree, and 1 if only by chance."""
        sums = zip(self.starts, self.differences, self.energies, strict=False)
        found = [float((d.sum() + 1e-9) / (e.sum() + 1e-9)) if start else 1.0 for start, d, e in sums]
        return found or [1.0, 1.0]

    @property
    def agrees(self) -> bool:
        """Whether opposite views agree beyond chance, in the better sense."""
        best = int(np.argmin(self.mismatches))
        if not self.survey.whole_turn or not 0.5 < self.mismatches[best] < 0.97:
            return self.mismatches[best] <= 0.5
        return _significance((self.energies[best] - self.differences[best]).sum(axis=1)) > SURE

    def preference(self, pairs: slice | np.ndarray = slice(None)) -> float:
        """For the other sense: the mean over the rows of ln(mismatch as given / mismatch when reversed).

        As in a likelihood, a row counts by how well it can agree, which favours those near the sources' plane.
        """
        if not self.differences or not all(energy.any() for energy in self.energies):
            return 0.0
        given, other = (
            differences[pairs].mean(axis=0) / energies.mean() + 1e-4
            for differences, energies in zip(self.differences, self.energies, strict=True)
        )
        relative = np.average(np.log(given / other), weights=np.sqrt(self.energies[0].mean(axis=0)))
        # In a short scan the two senses pair different rays. The better must also be so ray for ray.
        own, rival = (energies.sum() / count for energies, count in zip(self.energies, self.counts, strict=True))
        return float(np.median([0, relative, relative + np.log(own / rival)]))

    @property
    def reversed(self) -> bool | None:
        """Whether the part turned the other way; None if the data cannot tell."""
        if not self.agrees:
            return None
        if abs(preference := self.preference()) > CLEAR * self.survey.doubt:
            return preference > 0 if self.starts[int(preference > 0)] else None
        if not self.survey.whole_turn:  # its few pairs are too much alike to vouch for each other
            return None
        each = np.array([self.preference(np.array([pair])) for pair in range(len(self.differences[0]))])
        return preference > 0 if np.sign(preference) * _significance(each) > SURE else None


def _motion(images: np.ndarray, along: int) -> float:
    """How much the sums `along` an axis change from view to view. Those along the direction of motion hardly do."""
    sums = np.nansum(images, axis=along) / math.sqrt(images.shape[along])
    sums = sums - sums.mean(axis=0)
    return float(np.mean((sums - sums.mean(axis=1, keepdims=True)) ** 2)) + 1e-12


def lies_sideways(upright: Reading) -> tuple[bool | None, Reading]:
    """Whether the axis runs across the images, or None if the data cannot tell; and the better reading."""
    survey = upright.survey
    if min(survey.images.shape[1:]) < FEWEST_PIXELS:
        return False, upright
    factor = math.ceil(max(survey.images.shape[1:]) / ROWS)
    images = survey.binned(factor, min(factor, survey.images.shape[2])).images
    downwards = _motion(images, 2) / _motion(images, 1)
    if downwards < 1 / 2:
        return False, upright
    other = Reading.of(survey.transposed())
    own, rival = min(upright.mismatches), min(other.mismatches)
    # A symmetric part agrees either way up, but only the true fan tells the two senses apart.
    telling = abs(other.preference()) - abs(upright.preference())
    clearer = telling > 0 and telling + math.log(own / rival) > math.log(2)
    if other.agrees and (1 - rival > 3 * (1 - own) or (downwards > 2 and (clearer or own > 0.5 > 2 * rival))):
        return True, other
    return False if upright.agrees and own < rival else None, upright
