"""What an inspection reports."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball

Point = tuple[float, float, float]
VERDICTS = ("pass", "inconclusive", "fail")  # from best to worst
KINDS = ("pore", "inclusion", "crack", "cluster", "missing", "extra")
COLUMNS = (
    "scan", "verdict", "smallest_visible", "kind", "x", "y", "z", "diameter", "score", "contrast", "deviation",
    "reason", "length", "volume", "depth", "porosity",
)  # fmt: skip


def place(point: Iterable[float]) -> str:
    return ",".join(f"{round(mm, 1) + 0:g}" for mm in point)


@dataclass(frozen=True)
class Defect:
    """One finding, in mm.

    Attributes:
        kind: "pore", "inclusion", "crack", "cluster", "missing" or "extra".
        position: Its centre, in CAD coordinates.
        diameter: That of a ball of its `volume`.
        score: Its signal in standard deviations of the noise.
        contrast: -1 if it is empty, and 1 if it attenuates twice as much as the material around it. A cluster's is
            minus its porosity.
        length: Its longest extent. Left out, it is `diameter`.
        depth: The material between it and the surface; 0 if it reaches that.
        scores: A small map around it for the report: of the score, or of the difference from the model.

    >>> round(Defect("pore", (0, 0, 0), diameter=2, score=9, contrast=-1).volume, 2)
    4.19
    """

    kind: str
    position: Point
    diameter: float
    score: float
    contrast: float
    scores: Volume | None = field(default=None, repr=False, compare=False)
    length: float = 0.0
    depth: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", self.length or self.diameter)

    @property
    def volume(self) -> float:
        """In mm³. That of a crack or a cluster is its void."""
        return math.pi / 6 * self.diameter**3

    @property
    def ball(self) -> Ball:
        """The ball of its volume."""
        return Ball(*self.position, self.diameter / 2)

    def summary(self) -> dict[str, Any]:
        """As JSON."""
        plain = {key: value for key, value in vars(self).items() if key != "scores"}
        return plain | {"position": list(self.position), "volume": self.volume}


@dataclass(frozen=True)
class Deviation:
    """A patch, as large as a disc of `diameter`, where the surface lies `deviation` mm outside the model's.

    >>> Deviation((0, 0, 5), diameter=8, deviation=-0.3).summary()["deviation"]
    -0.3
    """

    position: Point
    diameter: float
    deviation: float

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"position": list(self.position)}


@dataclass(frozen=True)
class Findings:
    """What an `Inspector` gives.

    Attributes:
        defects: One for each defect.
        surface: Dents and bumps that are no defects, beyond those that registration has fitted.
        smallest_visible: The diameter from which it finds a pore 9 times in 10 in this scan, at the worst place.
        limit: A sentence on what limits that.
        doubts: A sentence for each thing that it can neither explain nor call a defect. Any prevents a pass.
        threshold: The score that makes a finding.
        pore_score: The highest score of a pore, also if that is below `threshold`.

    >>> Findings(smallest_visible=0.8).defects
    ()
    """

    defects: Sequence[Defect] = ()
    surface: Sequence[Deviation] = ()
    smallest_visible: float | None = None
    limit: str = ""
    doubts: Sequence[str] = ()
    threshold: float | None = None
    pore_score: float | None = None


@dataclass(frozen=True, eq=False)
class Inspection:
    """The findings in one scan. `verdict` is "pass", "fail" or "inconclusive", and `reason` says why.

    `smallest_visible` is the diameter from which a pore is found 9 times in 10, at the worst place inspected; None if
    no pore would be. `pore_score` is the highest score of a pore, also if that is below `threshold`.
    A scan of a batch that could not be inspected is inconclusive, and has an `error`. `porosity` is the void of
    pores, clusters and cracks, in percent of the regions' material and void.

    >>> found = ctsdk.inspect(*ctsdk.testing.InspectorContract.case(pore=True))
    >>> found.verdict, [defect.kind for defect in found.defects]
    ('fail', ['pore'])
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
    porosity: float | None = None

    def summary(self) -> dict[str, Any]:
        lists = {name: [item.summary() for item in getattr(self, name)] for name in ("defects", "surface")}
        return vars(self) | lists | {"regions": [list(region) for region in self.regions]}

    def rows(self) -> list[dict[str, Any]]:
        """Of a table with `COLUMNS`: one for each defect and each deviation, or else one for the verdict alone."""
        found = [item.summary() for item in self.defects] + [{"kind": "surface"} | d.summary() for d in self.surface]
        rows = [vars(self) | row | dict(zip("xyz", row.get("position", ()), strict=False)) for row in found or [{}]]
        return [{column: row.get(column) for column in COLUMNS} for row in rows]


class Inspections(tuple[Inspection, ...]):
    """Those of a batch, in its order. Its `verdict` is the worst of theirs.

    >>> Inspections([Inspection("a", "pass", ""), Inspection("b", "fail", "")]).verdict
    'fail'
    """

    @property
    def verdict(self) -> str:
        return max((each.verdict for each in self), key=VERDICTS.index)

    def summary(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "scans": [each.summary() for each in self]}

    def rows(self) -> list[dict[str, Any]]:
        return [row for each in self for row in each.rows()]
