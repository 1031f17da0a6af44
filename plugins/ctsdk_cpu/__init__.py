"""The `cpu` projector."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_projectors() -> list[type[ctsdk.Projector]]:
    from ctsdk_cpu.projector import CpuProjector

    return [CpuProjector]
