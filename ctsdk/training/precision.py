"""The precision in which a network is trained."""

import torch


def half_precision(device: torch.device, precision: str) -> torch.dtype | None:
    """The 16-bit type to compute in, if any. Where bfloat16 is only emulated it is slower than float32."""
    if precision == "float32":
        return None
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Intel's vector instructions for it are no faster than float32; only its matrix unit is. SSE4a tells an AMD.
    has = torch.cpu.get_capabilities().get
    native = device.type == "cpu" and (has("amx_bf16") or (has("avx512_bf16") and has("sse4a")))
    return torch.bfloat16 if native or precision == "mixed" else None


def fast_precision(device: torch.device) -> torch.autocast:
    """A context in which networks compute in 16 bits, where the device has instructions for that.

    Args:
        device: Where they run.

    Returns:
        The context.

    >>> import torch
    >>> with ctsdk.training.fast_precision(torch.device("cpu")):
    ...     (torch.ones(2, 2) @ torch.ones(2, 2)).sum().item()
    8.0
    """
    half = half_precision(device, "auto")
    return torch.autocast(device.type if half else "cpu", half, enabled=half is not None)
