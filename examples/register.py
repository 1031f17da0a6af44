"""Register a CT to one radiograph, by the projector's gradients for the pose.

    python examples/register.py CT

CT is a volume in HU. The radiograph is simulated from it, with a tube's spectrum and noise.
"""

import argparse
import time

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

import ctsdk

LEVER = 100.0  # mm. A turn is measured by how far it moves a point this far out, so that all six numbers weigh alike


def moved(vectors: torch.Tensor, pose: torch.Tensor, center: torch.Tensor) -> torch.Tensor:
    """(n, 12) views, turned about `center` by pose[:3] and then shifted by pose[3:]."""
    turn = torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3, dtype=pose.dtype), pose[None, :3] / LEVER))
    points, steps = vectors.reshape(-1, 2, 2, 3).unbind(1)
    return torch.cat([(points - center) @ turn.T + center + pose[3:], steps @ turn.T], dim=1).reshape(-1, 12)


def mismatch(drr: torch.Tensor, radiograph: torch.Tensor) -> torch.Tensor:
    """One less their correlation, which ignores brightness and contrast."""
    return 1 - torch.corrcoef(torch.stack([drr.flatten(), radiograph.flatten()]).double())[0, 1]


def edges(image: torch.Tensor) -> torch.Tensor:
    return torch.cat([image.diff(dim=axis).flatten() for axis in (1, 2)])


def register(attenuation: ctsdk.Volume, radiograph: np.ndarray, guess: ctsdk.Trajectory) -> ctsdk.Trajectory:
    """The view from which `attenuation` gives the line integrals `radiograph`, starting at `guess`."""
    grid, measured = attenuation.grid, torch.tensor(radiograph, dtype=torch.float32)[None]
    center, pose = (
        torch.tensor(grid.center, dtype=torch.float64),
        torch.zeros(6, dtype=torch.float64, requires_grad=True),
    )

    def refine(coarseness: int, features, steps: int) -> None:
        coarse = ctsdk.Grid(
            np.ceil(np.divide(grid.shape, coarseness)), np.multiply(grid.voxel_size, coarseness), grid.center
        )
        volume, views = torch.tensor(attenuation.resampled(coarse).data), guess.binned(coarseness, coarseness)
        A, start, target = ctsdk.projector(coarse, views), torch.tensor(views.vectors), avg_pool2d(measured, coarseness)
        optimizer = torch.optim.LBFGS([pose], max_iter=steps, max_eval=steps, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            value = 1000 * mismatch(features(A(volume, vectors=moved(start, pose, center))), features(target))
            value.backward()
            return value

        optimizer.step(loss)

    # Coarse shadows draw the CT in from afar. Edges then fix it, as hardening and scatter hardly move them.
    refine(4, torch.ravel, 60)
    refine(2, edges, 60)
    refine(1, edges, 40)
    found = moved(torch.tensor(guess.vectors), pose.detach(), center)
    return ctsdk.Trajectory.from_vectors(found.numpy(), guess.detector_shape)


def misplaced(
    view: ctsdk.Trajectory, center: tuple, seed: int, mm: float = 15, degrees: float = 10
) -> ctsdk.Trajectory:
    """`view`, off by exactly that much in a random direction and about a random axis."""
    axes = np.random.default_rng(seed).normal(size=(2, 3))
    pose = axes / np.linalg.norm(axes, axis=1, keepdims=True) * [[np.radians(degrees) * LEVER], [mm]]
    vectors = moved(*(torch.tensor(each, dtype=torch.float64) for each in (view.vectors, pose.ravel(), center)))
    return ctsdk.Trajectory.from_vectors(vectors.numpy(), view.detector_shape)


def distance(found: ctsdk.Trajectory, true: ctsdk.Trajectory, center: tuple) -> float:
    """The mean mm on the detector between the two images of the corners of a 150 mm cube."""
    corners = ctsdk.Grid((1, 1, 1), 150, center).corners
    pixels = np.linalg.norm(found.project(corners)[0] - true.project(corners)[0], axis=-1).mean()
    return float(pixels * np.linalg.norm(true.u))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct")
    patient = ctsdk.import_part(parser.parse_args().ct)
    middle = patient.grid.center
    rig = ctsdk.Scanner(
        source_to_isocenter=785, source_to_detector=1200, isocenter=middle, detector_shape=(200, 200), pixel_size=2,
        allow_overflow=True, voltage=120, filters={"Al": 3},
    )  # fmt: skip
    true = rig.views(np.array([[0, 1, 0]]))
    radiograph = ctsdk.simulate(patient, ctsdk.Plan(true, np.arange(1), rig)).projections[0]
    guess, started = misplaced(true, middle, seed=0), time.perf_counter()
    found = register(patient.attenuation(70), radiograph, guess)
    before, after = (distance(view, true, middle) for view in (guess, found))
    print(f"From {before:.1f} mm to {after:.2f} mm on the detector, in {time.perf_counter() - started:.1f} s")
