"""Train a small unrolled network to reconstruct slices from 20 noisy views, and compare it with FDK.

    python examples/unrolled.py [--steps 400]

From FDK's image, each stage corrects the image from itself and from the filtered back projection of its residual.
"""

import argparse

import numpy as np
import torch
from torch import nn

import ctsdk

SIZE, VIEWS, NOISE = 48, 20, 0.3


class Unrolled(nn.Module):
    def __init__(self, A: ctsdk.Operator, stages: int = 3, width: int = 16) -> None:
        super().__init__()
        self.A = A
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(2, width, 3, padding=1), nn.ReLU(),
                nn.Conv2d(width, width, 3, padding=1), nn.ReLU(),
                nn.Conv2d(width, 1, 3, padding=1),
            )
            for _ in range(stages)
        )  # fmt: skip

    def forward(self, projections: torch.Tensor) -> torch.Tensor:
        image = self.A.fdk(projections)  # (batch, 1, y, x): the one slice serves as the channel
        for stage in self.stages:
            image = image + stage(torch.cat([image, self.A.fdk(projections - self.A(image))], dim=1))
        return image


def examples(count: int, grid: ctsdk.Grid, views: ctsdk.Trajectory, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Slices of random ellipses, and their exact line integrals with noise."""
    random, images, scans = np.random.default_rng(seed), [], []
    for _ in range(count):
        drawn = random.uniform((0.1, -0.4, -0.4, 0.08, 0.08, 0), (0.5, 0.4, 0.4, 0.4, 0.4, np.pi), (6, 6))
        parts = [(value, (x, y, 0), (a, b, 9), (0, 0, turn)) for value, x, y, a, b, turn in drawn]
        phantom = ctsdk.testing.Ellipsoids(SIZE / 2, parts=parts)
        images.append(phantom.volume(grid))
        scans.append(phantom.projections(views) + random.normal(0, NOISE, views.shape))
    return torch.tensor(np.array(images)), torch.tensor(np.array(scans), dtype=torch.float32)


def train(steps: int) -> dict[str, float]:
    """The relative errors on slices that the network never saw."""
    torch.manual_seed(0)
    grid, angles = ctsdk.Grid((1, SIZE, SIZE)), np.arange(VIEWS) * 360 / VIEWS
    views = ctsdk.Trajectory.circle(
        angles, source_to_isocenter=150, source_to_detector=300, pixel_size=2, detector_shape=(1, 72)
    )
    A = ctsdk.projector(grid, views)
    network, (images, scans) = Unrolled(A), examples(min(4 * steps, 400), grid, views, seed=0)
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for batch in torch.randint(len(images), (steps, 4)):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(scans[batch]), images[batch]).backward()
        optimizer.step()
        schedule.step()
    images, scans = examples(20, grid, views, seed=1)
    with torch.no_grad():
        found = {"fdk": A.fdk(scans), "unrolled": network(scans)}
    return {name: ctsdk.testing.error(values.numpy(), images.numpy()) for name, values in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    for name, error in train(parser.parse_args().steps).items():
        print(f"{name}: {error:.1%} error")
