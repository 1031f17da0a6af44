"""The `astra` projector."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_projectors() -> list[type[ctsdk.Projector]]:
    from ctsdk_astra.projector import AstraProjector

    return [AstraProjector]
