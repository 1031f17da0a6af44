"""The `difference` inspector: a matched filter for small pores, and the difference volume for all else."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_inspectors() -> list[type[ctsdk.Inspector]]:
    from ctsdk_inspect.inspector import DifferenceInspector

    return [DifferenceInspector]
