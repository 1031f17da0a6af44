"""What an inspection reports."""

from dataclasses import dataclass, field
from typing import Any

from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball

Point = tuple[float, float, float]
VERDICTS = ("pass", "inconclusive", "fail")  # from best to worst
COLUMNS = (
    "scan", "verdict", "smallest_visible", "kind", "x", "y", "z", "diameter", "score", "contrast", "deviation", "reason"
)  # fmt: skip


@dataclass(frozen=True)
class Defect:
    """A `kind` of "pore" or "inclusion", at `position` in CAD coordinates.

    A pore's `diameter` is that of an empty ball of its volume. `score` is its signal in standard deviations of the
    noise. `contrast` is -1 if it is empty, and 1 if it attenuates twice as much as the material around it.
    `scores` is a small map of the score around it, for the report.
    """

    kind: str
    position: Point
    diameter: float
    score: float
    contrast: float
    scores: Volume | None = field(default=None, repr=False, compare=False)

    @property
    def ball(self) -> Ball:
        return Ball(*self.position, self.diameter / 2)

    def summary(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "scores"} | {"position": list(self.position)}


@dataclass(frozen=True)
class Deviation:
    """A patch, as large as a disc of `diameter`, where the surface lies `deviation` mm outside the model's."""

    position: Point
    diameter: float
    deviation: float

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"position": list(self.position)}


@dataclass(frozen=True, eq=False)
class Inspection:
    """The findings in one scan. `verdict` is "pass", "fail" or "inconclusive", and `reason` says why.

    `smallest_visible` is the diameter from which a pore is found 9 times in 10, at the worst place inspected; None if
    no pore would be. `pore_score` is the highest score of a pore, also if that is below `threshold`.
    A scan of a batch that could not be inspected is inconclusive, and has an `error`.
    """

    scan: str
    verdict: str
    reason: str
    defects: tuple[Defect, ...] = ()
    surface: tuple[Deviation, ...] = ()
    smallest_visible: float | None = None
    pore_score: float | None = None
    threshold: float | None = None
    false_alarm: float | None = None
    defect_size: float | None = None
    regions: tuple[Ball, ...] = ()
    registration: dict[str, Any] = field(default_factory=dict, repr=False)
    error: str | None = None

    def summary(self) -> dict[str, Any]:
        lists = {name: [item.summary() for item in getattr(self, name)] for name in ("defects", "surface")}
        return vars(self) | lists | {"regions": [list(region) for region in self.regions]}

    def rows(self) -> list[dict[str, Any]]:
        """Of a table with `COLUMNS`: one for each defect and each deviation, or else one for the verdict alone."""
        found = [item.summary() for item in self.defects] + [{"kind": "surface"} | d.summary() for d in self.surface]
        rows = [vars(self) | row | dict(zip("xyz", row.get("position", ()), strict=False)) for row in found or [{}]]
        return [{column: row.get(column) for column in COLUMNS} for row in rows]


class Inspections(tuple[Inspection, ...]):
    """Those of a batch, in its order. Its `verdict` is the worst of theirs."""

    @property
    def verdict(self) -> str:
        return max((each.verdict for each in self), key=VERDICTS.index)

    def summary(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "scans": [each.summary() for each in self]}

    def rows(self) -> list[dict[str, Any]]:
        return [row for each in self for row in each.rows()]
