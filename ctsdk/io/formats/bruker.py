"""Bruker SkyScan's .log files. Nothing public defines them; the meanings are from TIGRE's and Tomviz's readers."""

from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError, naming
from ctsdk._base.tables import read_text
from ctsdk.data.acquisition import Acquisition, Shape
from ctsdk.geometry.circle import slid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.formats.images import MAX_IMAGES
from ctsdk.io.formats.parameters import Fields, filters_in, numbered_images, tube, without_closing

SENSES = {"CC": 1, "CCW": 1, "CW": -1}


def read_bruker(path: Path, detector_shape: Shape) -> Acquisition:
    text = read_text(path, "a SkyScan log")
    with naming(path):
        fields = Fields(text, ("acquisition", "system"))
        near, far = fields.distances("Object to Source (mm)", "Camera to Source (mm)")
        shape = fields.shape("Number of Rows", "Number of Columns", detector_shape)
        if fields.text("Scanning Trajectory").upper() not in ("", "ROUND"):
            fields.refuse("Scanning Trajectory")
        if fields.number("Number of Horizontal Offset Positions", 1) != 1:
            fields.refuse("Number of Horizontal Offset Positions")
        if (sense := SENSES.get(fields.text("Rotation Direction").upper() or "CC")) is None:
            raise CtsdkError(f"its Rotation Direction is '{fields.text('Rotation Direction')}', but must be CW or CC.")
        # Unlike the camera's pitch, the size at the axis allows for binning.
        pixel = fields.number("Image Pixel Size (um)") / 1000 * far / near
        step, count = fields.number("Rotation Step (deg)"), fields.count("Number of Files", MAX_IMAGES)
        images = numbered_images(path.parent, fields.text("Filename Prefix") or path.stem)
        # Some models count a last image that they do not write, or that repeats the first.
        count -= len(images) == count - 1 or abs((count - 1) * step - 360) < step / 2
        views = Trajectory.circle(
            sense * step * np.arange(count), source_to_isocenter=near, source_to_detector=far, pixel_size=pixel,
            detector_shape=shape,
        )  # fmt: skip
        # The log has no place for the axis. Its Image Rotation has no checked sign, so the roll is estimated too.
        level = fields.number("Optical Axis (line)", (shape[0] - 1) / 2)
        return Acquisition(
            slid(views, 0, ((shape[0] - 1) / 2 - level) * pixel),
            tube(fields, "Source Voltage (kV)", filters_in(fields.text("Filter"))),
            images=without_closing(images, count),
            flat=fields.number("Reference Intensity", 0) or None,
            find_axis=True,
        )
