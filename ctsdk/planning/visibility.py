"""What `inspect` will see of a pore, from the photons that pass each point of the regions."""

from functools import cached_property

import numpy as np

from ctsdk._base.filters import blur, sample
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.inspection.region import SearchRegion
from ctsdk.physics.spectrum import Beam
from ctsdk.planning.haze import haze_at
from ctsdk.planning.misplacing import MISPLACED_DEGREES
from ctsdk.planning.setup import Setup
from ctsdk.planning.sight import Sight
from ctsdk.registration.model import Model
from ctsdk.simulation.scene import Scene

POINTS = 1000
MOST_WINDOWS = 4  # regions that are traced one by one; more are traced together
BATCH = 128
EDGE_ERROR = 0.1  # of an edge's power that the registered model leaves; `inspect` counts it as noise
THIN = 0.05  # of a mean free path: the layer by which a pore's contrast is measured


class Visibility:
    """The objective of the goal "inspect", for any views: the smallest pore that `inspect` finds everywhere.

    `Task.visibility` is one. With T the transmission of the ray through a point, h the scatter over it, and μ the
    attenuation there in the hardened beam, the ray's pixel measures the mm of material with one over the variance

        weight = (photons T μ)² / (gain photons (T + h) + electronic_noise²)

    Where the ray runs along a surface, the registered model's error at that edge adds to the variance.
    The rays are traced through voxels as large as the error of a careful mounting, so that no view is chosen for a
    gap that a misplaced part would close.

    Args:
        task: The part, its regions and the rig.

    Attributes:
        points (np.ndarray): (n, 3) random places in the regions, at which `inspect` would look for a pore.
        buried (bool): Whether there are any. In a part that is too thin, `points` are just in its material.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> task = ctsdk.make_task(gear, scanner=scanner, candidates=40, defect_size=14)
    >>> 1 < task.visibility.sight(task.candidates[::4]).smallest() < 14
    True
    """

    def __init__(self, task: Setup) -> None:
        self._task, part, ball = task, task.part, task.enclosure
        pixel = float(np.median(task.candidates.pixel_size_at(ball.center).max(axis=1)))
        near, far = task.rig.source_distances
        model = Model.from_part(part)
        region = SearchRegion(model, model, task.regions)
        points, self._volume = region.survey()
        self._box = max(float(np.ptp(box, axis=0).prod()) for box in region.boxes())
        deep = points[model.buried(points, model.cover(task.defect_size / 2, pixel * near / far))]
        self.buried, self.points = bool(len(deep)), (deep if len(deep) else points)[:POINTS]
        self.part = part.coarsened(ball.radius * np.radians(MISPLACED_DEGREES))
        self._main = self.part.volumes.argmax()

    @cached_property
    def _beam(self) -> Beam:
        return Beam(self._task.rig.beam_spectrum, self._task.materials)

    def sight(self, views: Trajectory, points: np.ndarray | None = None) -> Sight:
        """How well `views`, in the part's coordinates, show a pore at `points`, or else at its own."""
        task, rig, own = self._task, self._task.rig, _around(self.points)
        groups = [np.arange(len(self.points if points is None else points))]
        if points is None and 1 < len(task.regions) <= MOST_WINDOWS:
            nearest = np.argmin([np.linalg.norm(self.points - b.center, axis=1) - b.radius for b in task.regions], 0)
            groups = [np.flatnonzero(nearest == index) for index in np.unique(nearest)]
        points = self.points if points is None else points
        fractions = np.array([sample(each, task.part.grid.index(points)) for each in task.part.fractions])
        mixtures = np.pad(fractions, ((0, len(task.materials) - len(fractions)), (0, 0)))
        depths = np.abs(views.project(own.center)[1][:, 0]).clip(1e-6)
        pixels = np.sqrt(views.pixel_size_at(own.center).prod(axis=1))
        weights, photons = np.zeros((2, len(views), len(points)), np.float32)
        for start in range(0, len(views), BATCH):
            batch = slice(start, start + BATCH)
            paths = np.empty((len(mixtures), len(views[batch]), len(points)), np.float32)
            edges = np.empty(paths.shape[1:], np.float32)
            for group in groups:
                paths[..., group], edges[:, group] = self._paths(views[batch], points[group])
            weights[batch], photons[batch] = self._weights(views[batch], points, paths, mixtures, depths[batch])
            weights[batch] /= 1 + EDGE_ERROR * edges * weights[batch]
        spot, smoothing = rig.spread(views, own.center).spot * depths, rig.detector_blur * depths
        blurs = np.sqrt(spot**2 + smoothing**2 + pixels**2 / 12)
        smoothed = np.sqrt((photons * weights).sum(axis=1) / (weights.sum(axis=1) + 1e-30))  # electronic noise is not
        window = np.minimum(2 * own.radius / np.median(pixels), views.detector_shape).clip(1).prod()
        directions = views.directions(own.center)
        return Sight(weights, directions, pixels, blurs, smoothing * smoothed, self._volume, self._box, float(window))

    def _paths(self, views: Trajectory, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(material, view, point): the mm that the ray through each point runs in each material.

        And (view, point): the power of the edges around that ray, in mm² of the main material.
        """
        ball, voxel = _around(points), min(self.part.grid.voxel_size)
        distance = max(np.linalg.norm(views.source - ball.center, axis=1).min(), 1.2 * ball.radius + voxel)
        across = int(2 * ball.radius / np.sqrt(1 - (ball.radius / distance) ** 2) / voxel) + 8
        windows = views.aimed_at(ball.center, across * voxel, across)
        images = Scene(self.part, windows, self._task.backend, self._task.fixture).paths(slice(None))
        places = windows.project(points)[0].clip(0, across - 1)
        places = np.concatenate([np.indices(places.shape[:2])[0, ..., None], places], axis=2, dtype=np.float32)
        attenuation = self._beam.attenuation @ self._beam.shares
        total = np.tensordot(attenuation / attenuation[self._main], images, 1)
        edges = blur(np.square(total - blur(total, 0.7)), 1.0)
        return np.array([sample(each, places) for each in images]), sample(edges, places)

    def _weights(
        self, views: Trajectory, points: np.ndarray, paths: np.ndarray, mixtures: np.ndarray, depths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(view, point): the weights, and the photons' share of the variance."""
        task, rig, beam = self._task, self._task.rig, self._beam
        thin = (THIN / (beam.attenuation @ beam.shares @ mixtures + 1e-9)).astype(np.float32)
        direct = beam.transmission(paths)
        slope = (direct - beam.transmission(paths + (thin * mixtures)[:, None])) / thin
        signal = direct + haze_at(points, views, rig, self.part, task.backend, task.fixture)
        gains = rig.gains(-np.log(signal), task.materials[0])
        counted = rig.photons * signal * gains
        variance = counted + np.float32(rig.electronic_noise**2)
        pixels, depth = views.project(points)
        seen = ((pixels >= -0.5) & (pixels <= np.array(views.detector_shape) - 0.5)).all(axis=2) & (depth > 0)
        # A point that is nearer to the source than the regions' centre casts its shadow on more pixels.
        area = np.square(depths[:, None] / np.where(seen, depth, np.inf))
        return (rig.photons * slope) ** 2 / variance * area, counted / variance


def _around(points: np.ndarray) -> Ball:
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    return Ball.at(center, float(np.linalg.norm(points - center, axis=1).max()) + 1e-6)
