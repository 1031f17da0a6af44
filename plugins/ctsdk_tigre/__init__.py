"""The `tigre` projector."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_projectors() -> list[type[ctsdk.Projector]]:
    from ctsdk_tigre.projector import TigreProjector

    return [TigreProjector]
