"""The plain scans that a plan is held against: `uniform` and `circle`."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_selectors() -> "list[type[ctsdk.Selector]]":
    from ctsdk_planner.plain import Circle, Uniform

    return [Uniform, Circle]
