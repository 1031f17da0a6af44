"""The `laminography` selector for ctsdk."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_selectors():
    from ctsdk_laminography.selector import Laminography

    return [Laminography]
