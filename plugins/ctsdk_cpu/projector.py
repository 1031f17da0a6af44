"""The plugin. It imports Numba only when an operator is made."""

from typing import Self

from pydantic import Field

import ctsdk


class CpuOptions(ctsdk.Options):
    threads: int | None = Field(None, ge=1, le=1024, description="Default: NUMBA_NUM_THREADS, or all cores.")
    fineness: float = Field(
        0.68, ge=0.25, le=1, description="Voxels between the rays that are traced; smaller is slower and sharper."
    )


class CpuProjector(ctsdk.Projector):
    """Joseph's method, slice by slice, with an exact adjoint."""

    name = "cpu"
    priority = 10
    options: CpuOptions

    def operator(self, grid: ctsdk.Grid, views: ctsdk.Trajectory, device: str) -> ctsdk.Operator:
        from ctsdk_cpu.operator import CpuOperator

        return CpuOperator(grid, views, self.options.fineness, self.options.threads)

    def side_by_side(self, cores: int, most: int) -> tuple[int, Self]:
        cores = min(cores, self.options.threads or cores)
        return min(cores, most), self.changed(threads=cores // min(cores, most))
