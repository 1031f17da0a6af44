"""Where a network runs, and in which precision."""

import torch

from ctsdk.errors import CtsdkError


def pick_device(name: str | None = None) -> torch.device:
    """The named device if it works; without a name, the fastest one."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except Exception as error:
        raise CtsdkError(f"--device {name} does not work on this machine. Leave it out, or give cpu.") from error
    return device


def half_precision(device: torch.device, precision: str) -> torch.dtype | None:
    """The 16-bit type to compute in, if any. Where bfloat16 is only emulated it is slower than float32."""
    if precision == "float32":
        return None
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native or precision == "mixed" else None
