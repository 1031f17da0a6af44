"""Reconstructors, written on torch tensors against the projector interface."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_reconstructors() -> list[type[ctsdk.Reconstructor]]:
    from ctsdk_recon.art import Art
    from ctsdk_recon.cgls import Cgls
    from ctsdk_recon.fdk import Fdk
    from ctsdk_recon.mbir import Mbir
    from ctsdk_recon.sirt import Sirt
    from ctsdk_recon.tv import Tv

    return [Art, Sirt, Cgls, Fdk, Tv, Mbir]
