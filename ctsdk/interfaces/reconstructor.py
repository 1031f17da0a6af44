"""Reconstructors turn a scan into a volume."""

from __future__ import annotations  # so that inspect.signature does not need the types imported

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ctsdk.interfaces.plugin import Plugin

if TYPE_CHECKING:
    import torch

    from ctsdk.data.scan import Scan
    from ctsdk.geometry.grid import Grid
    from ctsdk.interfaces.projector import Operator


class Reconstructor(Plugin, ABC):
    """A plugin that solves A x = p for the volume x. A subclass writes `reconstruct`.

    The keyword `iterations` of `ctsdk.reconstruct` sets the option of that name, if there is one.
    The core asks for three `variants`: "truncated", a rough volume of a part that is larger than the field of view;
    "inconsistent", the mean of many views that disagree; and "linear", whose volume is linear in the projections.

    >>> import torch
    >>> class BackProjection(ctsdk.Reconstructor):
    ...     name = "back"
    ...     def reconstruct(self, scan, operator, start=None):
    ...         images = np.stack([scan.read(view)[0] for view in range(len(scan))])
    ...         return operator.adjoint(torch.as_tensor(images, device=operator.device)) / operator.norm() ** 2
    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> scan = ctsdk.Scan(0.05 * ctsdk.testing.Blob(2, (0, 0, 0)).projections(views), views)
    >>> ctsdk.reconstruct(scan, BackProjection()).made_by["options"]["method"]
    'back'
    """

    kind = "reconstructor"
    volumes = 1  # how many arrays of the grid's size it holds at once, for the memory check
    fits_rays = True  # whether its volume, projected again, gives the scan. Only then can it stand for the surroundings
    by_slabs = (
        False  # whether it is linear, and gives any slab as it would within the volume. Then no size is too large
    )

    @abstractmethod
    def reconstruct(self, scan: Scan, operator: Operator, start: torch.Tensor | None = None) -> torch.Tensor:
        """Attenuation in 1/mm on `operator.grid`, on `operator.device`.

        `scan.read(i)` gives the line integrals and ray weights of `operator[i]`. With a `start`, such as a
        registered model, only the difference from it is reconstructed, and the sum returned. It must stay unchanged.
        """

    def refine(self, scan: Scan, operator: Operator, guess: torch.Tensor) -> torch.Tensor:
        """Like `reconstruct`, from a rough `guess` that the result need not resemble. It may be overwritten."""
        return self.reconstruct(scan, operator, guess)

    def prepared(self, scan: Scan, grid: Grid) -> Scan:
        """The scan as the method would like it for `grid`. `ctsdk.reconstruct` asks for it first."""
        return scan

    def needs_surroundings(self, scan: Scan) -> bool:
        """Whether a voxel's value depends on material outside the grid, which must then be reconstructed too."""
        return True
