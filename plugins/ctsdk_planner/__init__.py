"""`auto`, and the plain scans that a plan is held against: `uniform` and `circle`."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_selectors() -> list[type[ctsdk.Selector]]:
    from ctsdk_planner.auto import Auto
    from ctsdk_planner.plain import Circle, Uniform

    return [Auto, Uniform, Circle]
