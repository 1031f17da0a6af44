"""The scatter that lies over points' shadows, in each of many views."""

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.spectrum import Beam
from ctsdk.simulation.scene import Fixture, Scene

RAYS_ACROSS = 48  # the detector; the haze is smooth, so few do
BATCH = 256


def haze_at(
    points: np.ndarray, views: Trajectory, scanner: Scanner, part: Part, backend: Backend, fixture: Fixture | None
) -> np.ndarray:
    """(view, point): the scattered signal where each of (n, 3) `points` lands, over the signal in air."""
    haze = np.zeros((len(views), len(points)), np.float32)
    if not scanner.scatter:
        return haze
    shape = np.minimum(views.detector_shape, RAYS_ACROSS)
    views = views.windowed(0, shape, views.detector_shape / shape)
    scene, spread = Scene(part, views, backend, fixture), scanner.spread(views, points.mean(axis=0))
    beam = Beam(scanner.beam_spectrum, scene.materials)
    pixels = np.rint(np.nan_to_num(views.project(points)[0])).clip(0, shape - 1).astype(int)
    for start in range(0, len(views), BATCH):
        for view, image in enumerate(beam.transmission(scene.paths(slice(start, start + BATCH))), start):
            haze[view] = np.asarray(spread[view].haze(image))[*pixels[view].T]
    return haze
