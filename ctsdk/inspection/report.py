"""The report of an inspection: each scan's verdict, and slices through what was found."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ctsdk.data.volume import Volume
from ctsdk.inspection.findings import Defect, Inspection
from ctsdk.io.page import write_page
from ctsdk.io.slices import ACCENT, three_planes
from ctsdk.registration.model import Model

MOST_PICTURES = 60  # per page; the table has every defect
ROUND = 1.3  # the most length over diameter of what is drawn as a ball
MARGIN = 8  # voxels of a map that are shown around a defect


def is_round(defect: Defect) -> bool:
    return defect.kind in ("pore", "inclusion") and defect.length <= ROUND * defect.diameter


def defect_figure(defect: Defect, model: Model) -> Figure:
    """Where it lies in the model, and below that its map, darker where material is missing."""
    volumes, point = {"Model": Volume(model.solid, model.grid)}, np.array(defect.position)
    if (near := _cropped(defect)) is not None:
        volumes["Measured"] = near
    if near is None or is_round(defect):
        return three_planes(volumes, point, [defect.ball] * is_round(defect), signed=("Measured",), pointed=True)

    signal = np.copysign(1, defect.contrast) * near.data
    level = signal.max() / 2
    if len(inside := np.argwhere(signal > max(level, 0))):  # the centre of a ring or a bent sheet lies outside it
        places = near.grid.point(inside)
        point = places[np.square(places - point).sum(axis=1).argmin()]
    figure = three_planes(volumes, point, signed=("Measured",), pointed=True)
    index = np.clip(np.round(near.grid.index(point)).astype(int), 0, np.array(signal.shape) - 1)
    centers = [axis.ravel() for axis in near.grid.coordinates()]
    for axes, normal in zip(figure.axes[:6], (2, 1, 0) * 2, strict=True):
        plane = signal.take(index[2 - normal], axis=2 - normal)
        if min(plane.shape) > 1 and plane.min() < level < plane.max():
            axes.set_autoscale_on(False)
            axes.contour(*centers[:normal], *centers[normal + 1 :], plane, [level], colors=ACCENT, linewidths=1)
    return figure


def _cropped(defect: Defect) -> Volume | None:
    """Its map, which may be as large as the part, cut down to its surroundings."""
    if (scores := defect.scores) is None:
        return None
    reach = 0.75 * defect.length + MARGIN * max(scores.grid.voxel_size)
    window = scores.grid.window(np.array(defect.position) + np.array([[-reach], [reach]]))
    return Volume(scores.data[window], scores.grid[window], None) if scores.data[window].size else None


def write_findings_report(path: Path, results: Sequence[Inspection], model: Model) -> None:
    each = max(MOST_PICTURES // max(sum(bool(result.defects) for result in results), 1), 1)
    # Generators, so that one figure at a time is in memory.
    scans = [(result, (defect_figure(defect, model) for defect in result.defects[:each])) for result in results]
    write_page(path, "inspection/report.html", scans=scans, pictured=each, is_round=is_round)
