"""RTK reads our geometry files and we read its own, with RTK's projector as the judge."""

import numpy as np
import pytest

import ctsdk
from truth import Ellipsoids, circle, error, free_poses

itk = pytest.importorskip("itk")  # RTK itself loads on first use, which is slow
pytestmark = pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")

OBJECT, GRID = Ellipsoids(20, (4, -3, 2)), ctsdk.Grid((40, 44, 48), 1.0, (4, -3, 2))
VOLUME = OBJECT.volume(GRID)


def simulated(geometry, views, grid=GRID, volume=VOLUME):
    """RTK's projections of `views`. With a `geometry`, they only say how many pixels there are, and how large."""
    from rtk import Rtk

    projector = Rtk(grid, views)
    projector.geometry = projector.geometry if geometry is None else geometry
    return projector.forward(volume)


def read_with_rtk(path):
    reader = itk.RTK.ThreeDCircularProjectionGeometryXMLFileReader.New()
    reader.SetFilename(str(path))
    reader.GenerateOutputInformation()
    return reader.GetOutputObject()


def test_rtk_projects_our_plan_as_planned(tmp_path):
    # The circle about z meets the gimbal lock of RTK's angles.
    parts = free_poses(6, 0, 150, 1.6, (44, 52), 0.2), circle([0, 90, 180, 270], pixel=1.6, shape=(44, 52))
    views = ctsdk.Trajectory.from_vectors(np.vstack([part.vectors for part in parts]), (44, 52))
    path = ctsdk.save(ctsdk.Plan(views, np.arange(10)), tmp_path / "plan.xml")
    for found, true in zip(simulated(read_with_rtk(path), views), OBJECT.projections(views), strict=True):
        assert error(found, true) < 0.04


@pytest.mark.parametrize("radius", [0, 200])
def test_a_scan_by_rtk_gives_the_right_values_in_the_right_place(tmp_path, radius):
    geometry = itk.RTK.ThreeDCircularProjectionGeometry.New()
    for angle in range(0, 360, 6):
        geometry.AddProjection(150, 200, angle, 6, -4, 10 * np.sin(angle), 7, 2, -1)
    geometry.SetRadiusCylindricalDetector(radius)
    writer = itk.RTK.ThreeDCircularProjectionGeometryXMLFileWriter.New()
    writer.SetFilename(str(tmp_path / "geometry.xml"))
    writer.SetObject(geometry)
    writer.WriteFile()
    images = simulated(geometry, circle(np.zeros(60), pixel=1.3, shape=(58, 70)))
    scan = ctsdk.import_scan(images, tmp_path / "geometry.xml", pixel_size=1.3, line_integrals=True)
    # A curved detector's images are resampled once.
    flat = simulated(None, scan.views)
    assert error(np.nan_to_num(scan.projections), flat) < (0.02 if radius else 1e-4)
    volume = ctsdk.reconstruct(scan, iterations=5)
    assert error(volume.data, OBJECT.volume(volume.grid)) < 0.12


def test_the_real_rtk_file_with_its_curved_detector(real_data):
    path, shape = real_data / "scans/rtk_geometry.xml", Ellipsoids(60, (0, 0, -150))
    grid = ctsdk.Grid((64, 64, 64), 2.0, (0, 0, -150))
    images = simulated(read_with_rtk(path), circle([0, 0], pixel=3.2, shape=(64, 160)), grid, shape.volume(grid))
    scan = ctsdk.import_scan(images, path, pixel_size=3.2, line_integrals=True)
    assert images.max() > 50 and error(np.nan_to_num(scan.projections), shape.projections(scan.views)) < 0.03
