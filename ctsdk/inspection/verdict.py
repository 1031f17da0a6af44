"""From findings to the verdict, for scans and volumes alike."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctsdk.inspection.acceptance import TOLERATED, Acceptance, Bodies, Searched, porosity
from ctsdk.inspection.criteria import Criteria
from ctsdk.inspection.findings import Defect, Findings, Inspection, place

NOUNS = {"missing": "piece of missing material", "extra": "piece of extra material"}


@dataclass(frozen=True)
class Demands:
    """What a part must meet. Lengths are in mm."""

    defect_size: float
    false_alarm: float
    tolerance: float | None
    criteria: Criteria | None


@dataclass(frozen=True, eq=False)
class Evidence:
    """What was `found`, in the part's coordinates, and how far that can be trusted.

    `doubt` gives what prevents a pass, and is asked only if nothing fails. The surface is measured to `finest` mm, and
    the part is `scale` times as large as its model. `notes` end the reason. With `untrusted`, which says why, even
    the defects may be artefacts.
    """

    found: Findings
    searched: Searched
    doubt: Callable[[], str | None]
    finest: float
    scale: float = 1.0
    notes: str = ""
    untrusted: str | None = None


def judged(name: str, evidence: Evidence, demands: Demands) -> Inspection:
    found, searched = evidence.found, evidence.searched
    defects, surface = sorted(found.defects, key=lambda defect: -defect.score), list(found.surface)
    # The surface also follows missing and extra material, which is one finding and not two.
    for defect in (defect for defect in defects if defect.kind in NOUNS):
        surface = [patch for patch in surface if math.dist(patch.position, defect.position) > 0.6 * defect.length]
    surface.sort(key=lambda patch: -abs(patch.deviation))
    rules = Acceptance(demands.criteria, defects, searched) if demands.criteria else None
    defects = rules.defects if rules else defects
    verdict, reason = _verdict(
        replace(evidence, found=replace(found, defects=defects, surface=surface)), demands, rules
    )
    if count := len(searched.regions):
        reason += f" Only {'one region was' if count == 1 else f'{count} regions were'} searched."
    shares = Bodies(defects).shares(searched.regions) if searched.regions else np.ones(len(defects))
    return Inspection(
        name, verdict, reason + evidence.notes, tuple(defects), tuple(surface), found.smallest_visible,
        found.pore_score, found.threshold, demands.false_alarm, demands.defect_size, searched.regions,
        porosity=porosity(defects, shares, searched.volume) if searched.volume else None,
        broken=tuple(rules.broken if rules else ()),
    )  # fmt: skip


def _counted(defects: Sequence[Defect]) -> str:
    longest = max(defects, key=lambda defect: defect.length)
    if len(defects) == 1:
        return f"One {NOUNS.get(longest.kind, longest.kind)}, {longest.length:.3g} mm long."
    kinds = ", ".join(f"{count} x {kind}" for kind, count in Counter(d.kind for d in defects).most_common())
    return f"{len(defects)} defects ({kinds}), up to {longest.length:.3g} mm long."


def _verdict(evidence: Evidence, demands: Demands, rules: Acceptance | None) -> tuple[str, str]:
    found, tolerance = evidence.found, demands.tolerance
    if evidence.untrusted:
        return "inconclusive", evidence.untrusted
    faults = [f"{sentence}." for sentence in rules.broken] if rules else []
    if fatal := [defect for defect in found.defects if not rules or defect.kind not in TOLERATED]:
        faults.insert(0, _counted(fatal) + " No rule allows that." * bool(rules))
    if tolerance is not None and found.surface and abs((worst := found.surface[0]).deviation) > tolerance:
        sized = f", and the part's size by {evidence.scale - 1:+.1%}" * (abs(evidence.scale - 1) >= 0.001)
        faults.append(f"The surface is off by {worst.deviation:+.2g} mm at {place(worst.position)}{sized}.")
    if faults:
        return "fail", " ".join(faults)
    if doubt := evidence.doubt() or next(iter([*found.doubts, *(rules.doubts if rules else ())]), None):
        return "inconclusive", doubt
    size, visible = min(demands.defect_size, rules.smallest if rules else math.inf), found.smallest_visible
    if visible is None or visible > size:
        shown = "no pore would show" if visible is None else f"only pores from {visible:.2g} mm would show"
        return "inconclusive", f"In places {shown}, and {size:g} mm is asked for. {found.limit}".strip()
    if tolerance is not None and tolerance < (finest := evidence.finest):
        return "inconclusive", f"The surface is measured only to {finest:.2g} mm, and {tolerance:g} mm is asked for."
    if found.defects:
        return "pass", f"{_counted(found.defects)} No rule is broken, and a pore of {visible:.2g} mm would have shown."
    return "pass", f"No defect, and a pore of {visible:.2g} mm would have shown."
