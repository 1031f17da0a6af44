"""RTK behind our array conventions: Joseph forward, voxel-based back. For the tests and the benchmark."""

import itk
import numpy as np
from itk import RTK


class Rtk:
    def __init__(self, grid, views):
        self.grid, self.views = grid, views
        self.geometry = RTK.ThreeDCircularProjectionGeometry.New()
        self.pitch = np.linalg.norm(views.u[0]), np.linalg.norm(views.v[0])
        for source, center, u, v in views.vectors.reshape(-1, 4, 3):
            points = (itk.Point[itk.D, 3](point.tolist()) for point in (source, center))
            steps = (itk.Vector[itk.D, 3]((step / np.linalg.norm(step)).tolist()) for step in (u, v))
            assert self.geometry.AddProjection(*points, *steps)

    def _volume(self, data):
        image = itk.image_view_from_array(data)
        image.SetSpacing(self.grid.spacing.tolist())
        image.SetOrigin(self.grid.origin.tolist())
        return image

    def _stack(self, data):
        image, (rows, cols) = itk.image_view_from_array(data), self.views.detector_shape
        image.SetSpacing([*self.pitch, 1.0])
        image.SetOrigin([-(cols - 1) / 2 * self.pitch[0], -(rows - 1) / 2 * self.pitch[1], 0.0])
        return image

    def _run(self, kind, target, source):
        step = kind[type(target), type(source)].New()
        step.SetInput(0, target)
        step.SetInput(1, source)
        step.SetGeometry(self.geometry)
        step.Update()

    def forward(self, volume):
        out = np.zeros(self.views.shape, np.float32)  # RTK's filters work in place
        self._run(RTK.JosephForwardProjectionImageFilter, self._stack(out), self._volume(volume))
        return out

    def back(self, projections):
        out = np.zeros(self.grid.shape, np.float32)
        self._run(RTK.BackProjectionImageFilter, self._volume(out), self._stack(projections))
        return out
