"""The plugin. TIGRE is no dependency, since the package of that name on PyPI is another project."""

import subprocess
import sys
from importlib.util import find_spec

import ctsdk

INSTALL = "Install it from https://github.com/CERN/TIGRE as its makers describe; `pip install tigre` is not it."
TRIAL = """
import numpy, tigre
geo, angles = tigre.geometry_default(high_resolution=False), numpy.zeros(1)
tigre.Atb(tigre.Ax(numpy.ones(geo.nVoxel, "f4"), geo, angles, "interpolated"), geo, angles)
"""


class TigreProjector(ctsdk.GpuProjector):
    """CERN's TIGRE on an NVIDIA GPU. Its adjoint is not exact."""

    name = "tigre"
    priority = 5  # below `cpu`, since each call copies the volume to or from the GPU, and ART makes two a view

    @classmethod
    def missing(cls) -> str | None:
        if not find_spec("tigre"):
            return f"TIGRE is not installed. It needs an NVIDIA GPU. {INSTALL}"
        try:
            import tigre
        except ImportError as error:
            return f"The installed `tigre` does not load ({error}). {INSTALL}"
        return None if hasattr(tigre, "Ax") else f"The installed `tigre` is not CERN's TIGRE. Uninstall it. {INSTALL}"

    @classmethod
    def unsafe(cls) -> str | None:
        """TIGRE ends its process on any CUDA error, so its first call is made in another."""
        trial = subprocess.run([sys.executable, "-c", TRIAL], capture_output=True, text=True, errors="replace")
        said = " ".join((trial.stderr.strip().splitlines()[-1:] or trial.stdout.split())[-40:])
        return (
            f"TIGRE failed a trial projection: {said or f'exit code {trial.returncode}'}" if trial.returncode else None
        )

    def operator(self, grid: ctsdk.Grid, views: ctsdk.Trajectory, device: str) -> ctsdk.Operator:
        from ctsdk_tigre.operator import TigreOperator

        return TigreOperator(grid, views, device)
