"""View covariance loss selection (Lin, Ziabari, Venkatakrishnan, Rahman, Buzzard and Bouman, 2025), as a rival.

The loss of a set of views is 1 - g' R⁻¹ g: how much of the object the best weighted sum of their filtered back
projections leaves out. R holds those images' products with each other, and g their products with the object.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates

import ctsdk
from ctsdk_planner.plain import Circle, Uniform, nearest_candidates

POINTS = 12_000


class SphereVcls(ctsdk.Selector):
    """The published loss over all candidates. Its products are kept, so it serves one part."""

    name = "vcls"
    _products = None

    def _compute(self, task: ctsdk.Task) -> tuple[np.ndarray, np.ndarray]:
        rehearsal, ball = task.rehearsal(1), task.enclosure
        grid, truth = rehearsal.grid, rehearsal.part.attenuation().resampled(rehearsal.grid).data
        voxels = np.argwhere(ball.distances(grid) <= 0)
        voxels = voxels[np.random.default_rng(0).permutation(len(voxels))[:POINTS]]
        size = int(2.1 * ball.radius / grid.voxel_size[0])
        views = task.candidates.aimed_at(ball.center, size * grid.voxel_size[0], size)
        # On a sphere the ramp filter is round.
        ramp = np.hypot(np.fft.fftfreq(2 * size)[:, None], np.fft.rfftfreq(2 * size)).astype(np.float32)
        operator, images = task.backend(grid, views), []
        for view in range(len(views)):
            filtered = np.fft.irfft2(np.fft.rfft2(operator[view].forward(truth)[0], (2 * size,) * 2) * ramp)
            images.append(map_coordinates(filtered, views[view].project(grid.point(voxels))[0][0].T, order=1))
        images, target = np.array(images, float), truth[tuple(voxels.T)].astype(float)
        images /= np.linalg.norm(images, axis=1, keepdims=True)
        return images @ images.T + 1e-9 * np.eye(len(images)), images @ target / np.linalg.norm(target)

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        self._products = self._products or self._compute(task)
        return ctsdk.Selection(descend(*self._products, Uniform().select(task, k, seed).indices))


class CircleVcls(ctsdk.Selector):
    """mbirjax's own `get_opt_views`, among 360 parallel views about the axis that `circle` takes."""

    name = "vcls, mbirjax"

    def __init__(self, python: Path) -> None:
        super().__init__()
        self._python = python

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        axis = np.array(Circle().select(task, k, seed).diagnostics["axis"])
        (columns,), (rows,) = ctsdk.perpendiculars(axis[None])
        truth, ball = task.rehearsal(1).part.attenuation(), task.enclosure
        steps = np.moveaxis(np.mgrid[-1:1:96j, -1:1:96j, -1:1:48j], 0, -1) * ball.radius
        places = truth.grid.index(ball.center + steps @ [rows, columns, axis])
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "part.npy", map_coordinates(truth.data, np.moveaxis(places, -1, 0), order=1))
            command = [self._python, Path(__file__).with_name("mbirjax_views.py"), path, str(k)]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        wanted = np.array(json.loads(printed.splitlines()[-1])) @ [columns, rows]
        wanted[~task.facing(wanted)[1]] *= -1
        return ctsdk.Selection(nearest_candidates(task, wanted, True), directions=wanted)


def descend(products: np.ndarray, target: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Replace each view by the best of all others, until none changes."""
    chosen = chosen.copy()
    for _ in range(20):
        before = chosen.copy()
        for place in range(len(chosen)):
            rest = np.delete(chosen, place)
            solved = np.linalg.solve(products[np.ix_(rest, rest)], products[rest])
            new = (products.diagonal() - (products[rest] * solved).sum(axis=0)).clip(1e-12)
            gain = (target - target[rest] @ solved) ** 2 / new
            gain[rest] = -1
            chosen[place] = gain.argmax()
        if (before == chosen).all():
            break
    return chosen
