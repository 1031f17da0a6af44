"""The report of an inspection."""

from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctsdk.inspection.batch import Sheet
from ctsdk.inspection.findings import KINDS, Inspection
from ctsdk.inspection.pictures import listed
from ctsdk.inspection.verdict import Demands
from ctsdk.io.page import write_page
from ctsdk.viewing.scenes import library


def histogram(result: Inspection) -> Figure:
    figure = Figure(figsize=(8, 2.3), layout="constrained")
    sizes = {kind: [defect.diameter for defect in result.defects if defect.kind == kind] for kind in KINDS}
    colors = [f"C{number}" for number, kind in enumerate(KINDS) if sizes[kind]]
    sizes = {kind: each for kind, each in sizes.items() if each}
    axes, largest = figure.add_subplot(), max(defect.diameter for defect in result.defects)
    axes.hist(
        list(sizes.values()), list(np.linspace(0, 1.1 * largest, 41)), stacked=True, label=list(sizes), color=colors
    )
    axes.set(xlabel="diameter, mm", ylabel="findings")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def write_report(path: Path, sheets: Sequence[Sheet], part: str | None, demands: Demands) -> None:
    write_page(
        path, "inspection/report.html", sheets=sheets, part=part, demands=demands, listed=listed, histogram=histogram,
        library=library, date=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"), version=version("ctsdk"),
    )  # fmt: skip
