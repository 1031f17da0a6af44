"""What the methods that fit a volume to the projections have in common."""

from abc import abstractmethod
from typing import Annotated

import torch
from pydantic import Field

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.resolution import resolution_matched

Iterations = Annotated[int, Field(ge=1, le=10_000, description="Passes over all views.")]
Starved = Annotated[float, Field(ge=0, description="A ray with this many photons counts half; 0 trusts all alike.")]
Nonnegative = Annotated[bool, Field(description="Raise negative voxels to 0 after each step.")]


class IterativeOptions(ctsdk.Options):
    soften: bool = Field(
        default=True, description="Blur edges that are sharper than the voxels can be, or they would ring."
    )


class Iterative(ctsdk.Reconstructor):
    options: IterativeOptions
    most_matching = 1.0  # of the usual blur of resolution matching

    def reconstruct(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, start: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self.refine(scan, operator, rays.first_volume(operator, start))

    @torch.no_grad()
    def refine(self, scan: ctsdk.Scan, operator: ctsdk.Operator, guess: torch.Tensor) -> torch.Tensor:
        return self.iterate(scan, operator, guess)

    def prepared(self, scan: ctsdk.Scan, grid: ctsdk.Grid) -> ctsdk.Scan:
        # The finest detail takes about as many steps as the grid has voxels across. Until then nothing rings.
        share = min((self.steps(len(scan)) / max(grid.shape) - 0.8) / 2.5, self.most_matching)
        return resolution_matched(scan, grid, share) if self.options.soften and share > 0 else scan

    @abstractmethod
    def iterate(self, scan: ctsdk.Scan, operator: ctsdk.Operator, volume: torch.Tensor) -> torch.Tensor:
        """Go on from `volume`, whose memory may be used."""

    @abstractmethod
    def steps(self, views: int) -> float:
        """How many plain, full-size corrections it would take to get as far as the method does."""
