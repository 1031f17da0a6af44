"""Model-based iterative reconstruction: solutions under edge-preserving priors, merged by a small network."""

from pathlib import Path
from typing import ClassVar

import torch
from pydantic import Field

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.iterative import Iterations
from ctsdk_recon.restorer.estimates import Estimates, estimates
from ctsdk_recon.restorer.merging import merged
from ctsdk_recon.restorer.network import Restorer
from ctsdk_recon.tv import Tv

BUNDLED = Path(__file__).parent / "restorer" / "weights"
THINNEST = 8  # voxels; in fewer slices the network cannot tell structure from noise
PORE_BOX = 5  # voxels; a pore that holds such a cube is too large to be lost
PORE, SOLID = 0.6, 0.3  # a pore has less than this share of its surroundings, and those more than this of the level


class MbirOptions(ctsdk.Options):
    iterations: Iterations = 45
    model: Path | None = Field(None, description="A folder from `ctsdk train reconstructor`. Default: the bundled one.")


class MbirSettings(ctsdk.TrainingSettings):
    batch: int = Field(default=16, ge=1, description="New scans in a step")
    updates: int = Field(default=64, ge=1, description="Updates of the weights in a step, from pieces of those scans")
    learning_rate: float = Field(default=1e-3, gt=0)
    workers: int = Field(default=1, ge=0, description="Processes that simulate and solve the scans")


class Mbir(ctsdk.Reconstructor, ctsdk.Trainable):
    """The least error from few views without a model of the part."""

    name = "mbir"
    volumes = 16
    presets: ClassVar = {"laptop": MbirSettings(steps=72, validate_every=72, checkpoint_every=1, precision="float32")}
    options: MbirOptions

    def reconstruct(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, start: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The difference from a model is sparse, which is what tv is best at."""
        return self._solve(scan, operator, None) if start is None else Tv().reconstruct(scan, operator, start)

    def refine(self, scan: ctsdk.Scan, operator: ctsdk.Operator, guess: torch.Tensor) -> torch.Tensor:
        return self._solve(scan, operator, guess)

    @torch.no_grad()
    def _solve(self, scan: ctsdk.Scan, operator: ctsdk.Operator, guess: torch.Tensor | None) -> torch.Tensor:
        if min(operator.grid.shape) < THINNEST:
            return Tv().reconstruct(scan, operator) if guess is None else Tv().refine(scan, operator, guess)
        rays.require_memory(self, operator, 1)
        ctsdk.training.describe(folder := self.options.model or BUNDLED, self.name)
        with torch.device("meta"):  # so that no random numbers are drawn
            network = Restorer()
        ctsdk.training.load_weights(folder, network.to_empty(device=operator.device))
        found = estimates(scan, operator, self.options.iterations, guess)
        return _with_pores(merged(network, found), found)

    def training(self, request: ctsdk.TrainingRequest) -> ctsdk.TrainingJob:
        from ctsdk_recon.restorer.training import RestorerJob

        return RestorerJob(request)


def _with_pores(volume: torch.Tensor, found: Estimates) -> torch.Tensor:
    """Where tv shows a small pore or a crack, no brighter than tv: a learned prior must not hide a defect."""
    from scipy.ndimage import grey_closing

    plain = found.volumes[-1]
    filled = torch.as_tensor(grey_closing(plain.cpu().numpy(), PORE_BOX), device=plain.device)
    return torch.where((plain < PORE * filled) & (filled > SOLID * found.level), volume.minimum(plain), volume)
