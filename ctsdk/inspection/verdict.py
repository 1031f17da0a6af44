"""From an inspector's findings to the verdict."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from ctsdk._base.threads import one_blas_thread
from ctsdk.inspection.coverage import uncovered
from ctsdk.inspection.deviations import deviations, finest_deviation
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.findings import Findings, Inspection, place

NOUNS = {"missing": "piece of missing material", "extra": "piece of extra material"}


@one_blas_thread()
def judged(name: str, examination: Examination, found: Findings, tolerance: float | None) -> Inspection:
    registration = examination.registration

    def in_cad(position: tuple[float, ...]) -> tuple[float, float, float]:
        x, y, z = examination.in_cad(np.array(position)).tolist()
        return x, y, z

    # The grid of a defect's map cannot be turned.
    defects = [
        replace(d, position=in_cad(d.position), scores=None if examination.flat else d.scores) for d in found.defects
    ]
    surface = [replace(patch, position=in_cad(patch.position)) for patch in found.surface]
    surface += deviations(registration)
    # The fitted surface also follows missing and extra material, which is one finding and not two.
    for defect in (defect for defect in defects if defect.kind in NOUNS):
        surface = [patch for patch in surface if math.dist(patch.position, defect.position) > 0.6 * defect.length]
    found = replace(
        found,
        defects=sorted(defects, key=lambda defect: -defect.score),
        surface=sorted(surface, key=lambda patch: -abs(patch.deviation)),
    )
    verdict, reason = _verdict(examination, found, tolerance)
    if count := len(balls := examination.region.balls):
        reason += f" Only {'one region was' if count == 1 else f'{count} regions were'} searched."
    if examination.flat:
        reason += " Only the plane of the scan was searched."
    regions = tuple(replace(ball, **dict(zip("xyz", in_cad(tuple(ball.center)), strict=True))) for ball in balls)
    void = sum(defect.volume for defect in defects if defect.kind in ("pore", "cluster", "crack"))
    return Inspection(
        name, verdict, reason, tuple(found.defects), tuple(found.surface), found.smallest_visible, found.pore_score,
        found.threshold, examination.false_alarm, examination.defect_size, regions, registration.summary(),
        porosity=None if examination.flat else 100 * min(void / examination.survey[1], 1),
    )  # fmt: skip


def _verdict(examination: Examination, found: Findings, tolerance: float | None) -> tuple[str, str]:
    size, visible = examination.defect_size, found.smallest_visible
    if found.defects:
        longest = max(found.defects, key=lambda defect: defect.length)
        if len(found.defects) == 1:
            return "fail", f"One {NOUNS.get(longest.kind, longest.kind)}, {longest.length:.3g} mm long."
        kinds = ", ".join(f"{count} x {kind}" for kind, count in Counter(d.kind for d in found.defects).most_common())
        return "fail", f"{len(found.defects)} defects ({kinds}), up to {longest.length:.3g} mm long."
    if tolerance is not None and found.surface and abs((worst := found.surface[0]).deviation) > tolerance:
        scale = examination.registration.placement.scale
        sized = f", and the part's size by {scale - 1:+.1%}" * (abs(scale - 1) >= 0.001)
        return "fail", f"The surface is off by {worst.deviation:+.2g} mm at {place(worst.position)}{sized}."
    if not len(examination.survey[0]):
        return "inconclusive", f"The material is too thin, or the pixels too coarse, to show a pore of {size:g} mm."
    if doubt := examination.registration.other_material or uncovered(examination) or next(iter(found.doubts), None):
        return "inconclusive", doubt
    if visible is None or visible > size:
        shown = "no pore would show" if visible is None else f"only pores from {visible:.2g} mm would show"
        return "inconclusive", f"In places {shown}, and {size:g} mm is asked for. {found.limit}".strip()
    if tolerance is not None and tolerance < (finest := finest_deviation(examination.registration)):
        return "inconclusive", f"The surface is measured only to {finest:.2g} mm, and {tolerance:g} mm is asked for."
    return "pass", f"No defect, and a pore of {visible:.2g} mm would have shown."
