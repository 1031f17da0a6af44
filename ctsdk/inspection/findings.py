"""What an inspection reports."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.surfaces.points import moved

Point = tuple[float, float, float]
VERDICTS = ("pass", "inconclusive", "fail")  # from best to worst
KINDS = ("pore", "inclusion", "crack", "cluster", "missing", "extra")
VOIDS = ("pore", "cluster", "crack")  # which make up the porosity
COLUMNS = (
    "scan", "verdict", "smallest_visible", "kind", "x", "y", "z", "diameter", "score", "contrast", "deviation",
    "reason", "length", "volume", "depth", "porosity", "sphericity", "rule", "serial",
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
        sphericity: The area of the ball of its volume, over its own; None if that was not measured.
        outline: (n, 3) points on its surface. Without them, the rules take it for a ball as wide as its `length`.
        rule: The acceptance rule that it breaks, if any.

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
    sphericity: float | None = None
    outline: np.ndarray | None = field(default=None, repr=False, compare=False)
    rule: str | None = None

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

    def moved(self, pose: np.ndarray) -> Defect:
        """In the coordinates to which a 4 x 4 matrix leads. Its map cannot be turned, and is then left out."""
        if np.array_equal(pose, np.eye(4)):
            return self
        x, y, z = moved(np.array([self.position]), pose)[0].tolist()
        outline = None if self.outline is None else moved(self.outline, pose)
        return replace(self, position=(x, y, z), outline=outline, scores=None)

    def summary(self) -> dict[str, Any]:
        """As JSON."""
        plain = {key: value for key, value in vars(self).items() if key not in ("scores", "outline")}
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
class SurfaceMap:
    """A volume's surface, point by point and in mm. NaN stands for what could not be measured.

    Attributes:
        points: (n, 3), in CAD coordinates if there is a model.
        deviation: How far each lies outside the model's surface.
        thickness: That of the wall beneath each.

    >>> SurfaceMap(np.zeros((1, 3)), np.array([0.1]), np.array([np.nan])).summary()
    {'deviation': {'min': 0.1, 'median': 0.1, 'max': 0.1}, 'wall_thickness': None}
    """

    points: np.ndarray
    deviation: np.ndarray
    thickness: np.ndarray

    def summary(self) -> dict[str, Any]:
        """As JSON. The extremes leave out a thousandth of the points each, which is where the noise has its own."""

        def spread(values: np.ndarray) -> dict[str, float] | None:
            if not len(values := values[np.isfinite(values)]):
                return None
            return dict(zip(("min", "median", "max"), np.quantile(values, (0.001, 0.5, 0.999)).tolist(), strict=True))

        return {"deviation": spread(self.deviation), "wall_thickness": spread(self.thickness)}


@dataclass(frozen=True, eq=False)
class Inspection:
    """The findings in one scan or volume. `verdict` is "pass", "fail" or "inconclusive", and `reason` says why.

    `smallest_visible` is the diameter from which a pore is found 9 times in 10, at the worst place inspected; None if
    no pore would be. `pore_score` is the highest score of a pore, also if that is below `threshold`.
    A scan of a batch that could not be inspected is inconclusive, and has an `error`. `porosity` is the void of
    pores, clusters and cracks, in percent of the regions' material and void. `broken` has a sentence for each
    acceptance rule that is broken. For a volume, `measurements` has the part's size and the volume's quality, and
    `surface_map` the deviation and the wall thickness at each point.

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
    broken: tuple[str, ...] = ()
    serial: str | None = None
    measurements: dict[str, Any] = field(default_factory=dict, repr=False)
    surface_map: SurfaceMap | None = field(default=None, repr=False)

    def summary(self) -> dict[str, Any]:
        plain = {key: value for key, value in vars(self).items() if key != "surface_map"}
        lists = {name: [item.summary() for item in getattr(self, name)] for name in ("defects", "surface")}
        return plain | lists | {"regions": [list(region) for region in self.regions], "broken": list(self.broken)}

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
