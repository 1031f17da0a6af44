"""RTK behind our array conventions: Joseph forward, voxel-based back. For the tests and the benchmark."""

import itk
import numpy as np
from itk import RTK

IMAGE = itk.Image[itk.F, 3]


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

    def _reconstruct(self, kind, projections, **settings):
        volume, stack = self._volume(np.zeros(self.grid.shape, np.float32)), self._stack(projections.copy())
        step = kind.New(Geometry=self.geometry, **settings)
        step.SetInput(0, volume)
        step.SetInput(1, stack)
        step.Update()
        return itk.array_from_image(step.GetOutput())

    def sart(self, projections, iterations, relaxation, subset=1):
        """Non-negative. With all views in one `subset` it is SIRT."""
        kind = RTK.SARTConeBeamReconstructionFilter[IMAGE, IMAGE]
        settings = {"NumberOfIterations": iterations, "Lambda": relaxation, "NumberOfProjectionsPerSubset": subset}
        return self._reconstruct(kind, projections, EnforcePositivity=True, **settings)

    def fdk(self, projections):
        """For a full circle about y."""
        return self._reconstruct(RTK.FDKConeBeamReconstructionFilter[IMAGE, IMAGE, itk.F], projections)

    def forward(self, volume):
        out = np.zeros(self.views.shape, np.float32)  # RTK's filters work in place
        self._run(RTK.JosephForwardProjectionImageFilter, self._stack(out), self._volume(volume))
        return out

    def back(self, projections):
        out = np.zeros(self.grid.shape, np.float32)
        self._run(RTK.BackProjectionImageFilter, self._volume(out), self._stack(projections))
        return out
