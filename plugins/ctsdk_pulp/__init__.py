"""The `pulp` selector: the integer program that labels views in Schneider et al."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_selectors() -> list[type[ctsdk.Selector]]:
    from ctsdk_pulp.selector import PulpSelector

    return [PulpSelector]
