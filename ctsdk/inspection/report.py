"""The report of an inspection: each scan's verdict, and slices through what was found."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ctsdk.data.volume import Volume
from ctsdk.inspection.findings import Defect, Inspection
from ctsdk.io.page import write_page
from ctsdk.io.slices import three_planes
from ctsdk.registration.model import Model

MOST_PICTURES = 60  # per page; the table has every defect


def defect_figure(defect: Defect, model: Model) -> Figure:
    """Where it lies in the model, and below that the score around it, darker where material is missing."""
    volumes = {"Model": Volume(model.solid, model.grid)} | ({"Score": defect.scores} if defect.scores else {})
    return three_planes(volumes, np.array(defect.position), [defect.ball], signed=("Score",), pointed=True)


def write_findings_report(path: Path, results: Sequence[Inspection], model: Model) -> None:
    each = max(MOST_PICTURES // max(sum(bool(result.defects) for result in results), 1), 1)
    # Generators, so that one figure at a time is in memory.
    scans = [(result, (defect_figure(defect, model) for defect in result.defects[:each])) for result in results]
    write_page(path, "inspection/report.html", scans=scans, pictured=each)
