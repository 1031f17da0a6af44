"""The evidence in a scan that was compared with its model."""

from dataclasses import replace

import numpy as np

from ctsdk.geometry.ball import Ball
from ctsdk.inspection.acceptance import Searched
from ctsdk.inspection.coverage import uncovered
from ctsdk.inspection.deviations import deviations, finest_deviation
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.findings import Findings
from ctsdk.inspection.verdict import Evidence


def scan_evidence(examination: Examination, found: Findings) -> Evidence:
    registration, model = examination.registration, examination.registration.model

    def doubt() -> str | None:
        if not len(examination.survey[0]):
            return (
                f"The material is too thin, or the pixels too coarse, to show a pore of {examination.defect_size:g} mm."
            )
        return registration.other_material or uncovered(examination)

    surface = [replace(d, position=tuple(examination.in_cad(np.array(d.position)).tolist())) for d in found.surface]
    defects = [defect.moved(examination.to_cad) for defect in found.defects]
    regions = tuple(Ball.at(examination.in_cad(ball.center), ball.radius) for ball in examination.region.balls)
    volume = None if examination.flat else examination.survey[1]
    return Evidence(
        replace(found, defects=defects, surface=surface + deviations(registration)),
        Searched(regions, lambda points: model.at(points) > model.faintest / 2, model.grid.bounds, volume),
        doubt,
        finest_deviation(registration),
        registration.placement.scale,
        " Only the plane of the scan was searched." * examination.flat,
    )
