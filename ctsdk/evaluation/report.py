"""The report on inspectors: each one's probability of detection against size."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ctsdk.evaluation.detection import Analysis
from ctsdk.io.page import write_page
from ctsdk.io.slices import ACCENT

Row = Mapping[str, Any]


def detection_figure(mean: Row, analysis: Analysis, rows: Sequence[Row]) -> Figure:
    own = [row for row in rows if row["diameter"] and all(row[key] == mean[key] for key in ("part", "method"))]
    sizes, hits = (np.array([row[key] for row in own], float) for key in ("diameter", "hit"))
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(sizes, hits, "|", color="black", markersize=10, label="Hits and misses")
    ends = sizes.min() / 1.1, 1.1 * max(sizes.max(), mean["smallest_visible"] or 0, analysis.a90_95 or 0)
    if curve := analysis.curve:
        axes.plot(line := np.geomspace(*ends, 200), curve.probability(line), color="C0", label="Fitted curve")
        levels = np.linspace(0.01, 0.99, 50)
        bounds = np.array([curve.bound(level) for level in levels], float)
        axes.plot(bounds, levels, "--", color="C0", label="95% bound")
    if analysis.a90_95:
        axes.plot(analysis.a90_95, 0.9, "o", color="C0", label="a90/95")
    if mean["smallest_visible"]:
        axes.axvline(mean["smallest_visible"], color=ACCENT, label="Claimed")
    axes.axhline(0.9, color="gray", linewidth=0.5)
    axes.set(xlim=ends, ylim=(-0.05, 1.05), xlabel="Diameter, mm", ylabel="Probability of detection")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def write_detection_report(path: Path, means: Sequence[Row], analyses: Sequence[Analysis], rows: Sequence[Row]) -> None:
    figures = (detection_figure(mean, analysis, rows) for mean, analysis in zip(means, analyses, strict=True))
    write_page(path, "evaluation/report.html", results=zip(means, figures, strict=True))
