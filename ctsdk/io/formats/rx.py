"""RX Solutions' geom.csv and unireconstruction.xml. The meanings are those of a published reader for CIL."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
from lxml import etree

from ctsdk._base.errors import CtsdkError, naming, reading
from ctsdk._base.tables import read_table
from ctsdk.data.acquisition import Acquisition, Shape
from ctsdk.geometry.circle import slid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.formats.images import image_files, open_file
from ctsdk.io.formats.parameters import Fields

# Corrections that were made while reconstructing, and whose meanings no reader has checked.
UNSUPPORTED = (
    "tiltZ", "shearing", "scale", "aspectRatio", "trapezoidX", "trapezoidY", "offsetXShift", "offsetYShift",
    "offsetXStack", "helicoilOffsetXCorrection",
)  # fmt: skip


def read_rx(path: Path, detector_shape: Shape) -> Acquisition:
    """Either file leads to the other beside it. Only the table is needed."""
    beside = {file.name.lower(): file for file in path.parent.iterdir()}
    is_table = path.suffix.lower() == ".csv"
    settings = beside.get("unireconstruction.xml") if is_table else path
    if (table := path if is_table else beside.get("geom.csv", beside.get("geometry.csv"))) is None:
        raise CtsdkError(f"{path} has neither angles nor a pixel size. Put the scan's geom.csv beside it.")
    names, points = _read_points(table)
    folder = beside.get("proj", path.parent)
    present = {file.name.lower(): file for file in image_files(folder)}
    images = tuple(present[name] for name in names if name in present)
    if images and len(images) < len(names):
        lost = next(name for name in names if name not in present)
        raise CtsdkError(f"{table} lists {lost}, which is not in {folder}. Copy the images again.")
    fields = _read_settings(settings) if settings else Fields("", ("correction",))
    with naming(table):
        if not (shape := detector_shape or (images and open_file(images[0]).shape[1:])):
            raise CtsdkError("it does not give the number of pixels. Put its images in the folder Proj beside it.")
        # Their y is the axis. The volume is centred on the sources' height.
        source, middle, top, right = np.roll(points, 1, axis=2).swapaxes(0, 1) - [0, 0, points[:, 0, 1].mean()]
        u, v = 2 * (right - middle) / shape[1], 2 * (middle - top) / shape[0]
        views = Trajectory.from_vectors(np.hstack([source, middle, u, v]), (shape[0], shape[1]))
    with naming(settings or table):
        for key in UNSUPPORTED:
            if fields.number(key, 0):
                fields.refuse(key, f"Set it to 0 in a copy, to use {table.name} as it is")
        across, up = (fields.number(key, 0) * np.linalg.norm(step[0]) for key, step in (("offsetX", u), ("offsetY", v)))
    return Acquisition(slid(views, -across, up), images=images)


def _read_points(path: Path) -> tuple[list[str], np.ndarray]:
    """The images' names, and for each the source and the middle, top and right of the detector."""
    table = read_table(path, ["x", "y", "z"], numeric=True)  # the second of its two lines of headings
    places = [index for index, name in enumerate(table.header) if name in ("x", "y", "z")]
    if [table.header[index] for index in places] != list("xyz" * 4) or not places[0] or not table.rows:
        raise CtsdkError(f"{path} must have a name and four points x, y, z in each row, under its two headings.")
    # Reference images for the drift of the focal spot are listed too, in another folder.
    rows = [row for row in table.rows if PureWindowsPath(row[1][places[0] - 1]).parent.name.lower() == "proj"]
    table = replace(table, rows=rows or table.rows)
    values = table.numbers(
        [[cells[index] if index < len(cells) else "" for _, cells in table.rows] for index in places]
    )
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1]:
        raise CtsdkError(f"{path}, line {table.rows[row][0]}, lacks one of its 12 numbers. Copy the file again.")
    return [PureWindowsPath(cells[places[0] - 1]).name.lower() for _, cells in table.rows], values.reshape(-1, 4, 3)


def _read_settings(path: Path) -> Fields:
    with reading(path, "RX Solutions' settings"):
        root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False))
    pairs = (pair for element in root.iterfind("conebeam/correction") for pair in element.items())
    return Fields("\n".join(map("=".join, pairs)), ("correction",))
