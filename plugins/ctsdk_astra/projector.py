"""The plugin. It imports ASTRA only where there is a GPU."""

from importlib.util import find_spec

import ctsdk

INSTALL = "pip install 'ctsdk[astra]'"


class AstraProjector(ctsdk.GpuProjector):
    """The ASTRA Toolbox, on tensors that stay on an NVIDIA GPU. Its adjoint is not exact."""

    name = "astra"
    priority = 20

    @classmethod
    def missing(cls) -> str | None:
        return None if find_spec("astra") else f"ASTRA is not installed. It needs an NVIDIA GPU, and: {INSTALL}"

    @classmethod
    def unsafe(cls) -> str | None:
        import astra

        if not hasattr(getattr(astra, "projector3d", None), "direct_FP"):
            return f"The installed `astra` is not the ASTRA Toolbox 2.5 or later. Uninstall it, then: {INSTALL}"
        # Without this check a projection ends the process with SIGFPE.
        return None if astra.use_cuda() else "ASTRA finds no GPU that it can use. Update the NVIDIA driver."

    def operator(self, grid: ctsdk.Grid, views: ctsdk.Trajectory, device: str) -> ctsdk.Operator:
        from ctsdk_astra.operator import AstraOperator

        return AstraOperator(grid, views, device)
