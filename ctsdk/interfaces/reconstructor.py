"""Reconstructors turn a scan into a volume."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ctsdk.interfaces.plugin import Plugin

if TYPE_CHECKING:
    import torch

    from ctsdk.data.scan import Scan
    from ctsdk.interfaces.projector import Operator


class Reconstructor(Plugin, ABC):
    """`--iterations` sets the option `iterations`, if there is one."""

    kind = "reconstructor"
    volumes = 1  # how many arrays of the grid's size it holds at once, for the memory check

    @abstractmethod
    def reconstruct(self, scan: "Scan", operator: "Operator", start: "torch.Tensor | None" = None) -> "torch.Tensor":
        """Attenuation in 1/mm on `operator.grid`, on `operator.device`.

        `scan.read(i)` gives the line integrals and ray weights of `operator[i]`. `start` must stay unchanged.
        """
