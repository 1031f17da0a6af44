"""Waygate's (GE phoenix) .pca files. Nothing public defines them; the signs are those of Tomviz's reader."""

from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError, naming
from ctsdk._base.tables import read_numbers, read_text
from ctsdk.data.acquisition import Acquisition, Shape
from ctsdk.geometry.circle import slid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.formats.images import MAX_IMAGES
from ctsdk.io.formats.parameters import Fields, filters_in, numbered_images, tube, without_closing

# Other paths than a circle, and angles whose signs no reader has checked.
UNSUPPORTED = (
    "Helixscan/Active", "Trajectory/Active", "SectorScan/Active", "CT/NoRotation", "Image/Rotation", "Tilt",
    "DetectorRot",
)  # fmt: skip


def read_waygate(path: Path, detector_shape: Shape) -> Acquisition:
    text = read_text(path, "a Waygate parameter file")
    with naming(path):
        fields = Fields(text, ("geometry", "ct", "image", "xray"))
        near, far = fields.distances("FOD", "FDD")
        rows, columns = shape = fields.shape("DimY", "DimX", detector_shape)
        for key in UNSUPPORTED:
            if fields.number(key, 0):
                fields.refuse(key)
        # Unlike the detector's pitch, the voxel size allows for binning.
        height, width = (fields.number(f"VoxelSize{axis}") * far / near for axis in "YX")
        count = fields.count("CT/NumberImages", MAX_IMAGES)
        angles = np.arange(count) * fields.number("RotationSector", signed=True) / count
        images = without_closing(numbered_images(path.parent, path.stem), count)
    if (table := path.with_suffix(".pcp")).is_file():  # where the turntable stood for each image
        angles = read_numbers(table, ["rotpos"])[:count, 0]
        if len(angles) < count:
            raise CtsdkError(f"{table} has {len(angles)} angles, but {path.name} has {count} images. Copy it again.")
    with naming(path):
        views = Trajectory.circle(
            angles, source_to_isocenter=near, source_to_detector=far, pixel_size=(height, width), detector_shape=shape
        )
        # CalibValue is the axis's offset in pixels.
        column = fields.number("cx", (columns - 1) / 2) + fields.number("CalibValue", 0)
        row = fields.number("cy", (rows - 1) / 2)
        return Acquisition(
            slid(views, ((columns - 1) / 2 - column) * width, ((rows - 1) / 2 - row) * height),
            tube(fields, "Xray/Voltage", filters_in(fields.text("Xray/Filter"))),
            images=images,
            flat=fields.number("FreeRay", 0) or None,
        )
