"""Reconstructors, written on torch tensors against the projector interface."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_reconstructors() -> "list[type[ctsdk.Reconstructor]]":
    from ctsdk_recon.art import Art

    return [Art]
