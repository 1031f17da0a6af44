"""The device on which torch computes."""

import torch

from ctsdk._base.errors import CtsdkError


def pick_device(name: str | None = None) -> torch.device:
    """The torch device to compute on, after a trial computation on it.

    Args:
        name: "cpu", "cuda", "cuda:1" or "mps". Default: an NVIDIA GPU that works, or else the CPU.

    Returns:
        The device. One that was named and does not work raises `CtsdkError`.

    >>> ctsdk.training.pick_device("cpu")
    device(type='cpu')
    """
    if not name or name.lower() == "auto":
        return torch.device("cuda" if torch.cuda.is_available() and not why_not("cuda") else "cpu")
    if cause := why_not(name.lower()):
        raise CtsdkError(f"`device={name}` does not work on this machine ({cause}). Leave it out, or give cpu.")
    return torch.device(name.lower())


def why_not(device: str) -> str | None:
    """Why torch cannot compute on a device, if it cannot. It may see a GPU for which it has no code."""
    try:
        (torch.ones(1, device=device) + 1).item()
    except Exception as error:
        return str(error).partition("\n")[0].partition(". ")[0][:120]
    return None
