"""Passing NumPy arrays and tensors between an operator's caller and its backend."""

import sys
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError

Array = Any  # either kind, as the backend's device decides


def is_tensor(value: Any) -> bool:
    # Whoever has a tensor has imported torch, and the others should not wait for it.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_layer(out: Array, *inputs: Array) -> bool:
    """Whether a call goes through torch's autograd. Inside a transform of torch.func, any tensor may need that."""
    tensors = list(filter(is_tensor, inputs))
    if out is not None and any(t.requires_grad for t in tensors) and sys.modules["torch"].is_grad_enabled():
        raise CtsdkError("Gradients cannot flow through out=. Leave it out, or detach the input.")
    return out is None and bool(tensors)


def as_input(data: Array, kind: type) -> Any:
    return data if is_tensor(data) else as_tensor(np.ascontiguousarray(data, kind))


def batch_shape(data: Array, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    if tuple(data.shape[-3:]) != shape:
        raise CtsdkError(
            f"The shape of the {name} must be {shape}, not {tuple(data.shape)}. The axes of a batch come before those."
        )
    return tuple(data.shape[:-3])


def native(data: Array, shape: tuple[int, ...], name: str, device: str) -> Array:
    """`data` as a backend takes it; the same memory if it already is."""
    data = data.detach() if is_tensor(data) else np.ascontiguousarray(data, dtype=np.float32)
    if tuple(data.shape) != shape:
        raise CtsdkError(f"The shape of the {name} must be {shape}, not {tuple(data.shape)}.")
    if device == "cpu":
        return data.cpu().float().contiguous().numpy() if is_tensor(data) else data
    return as_tensor(data).float().to(device).contiguous()


def as_tensor(data: Array) -> Any:
    """A tensor on the same memory, unless that is read-only, which torch cannot express."""
    import torch

    return data if is_tensor(data) else torch.from_numpy(data if data.flags.writeable else data.copy())


def target_for(out: Array, shape: tuple[int, ...], device: str) -> Array:
    if out is None and device == "cpu":
        return np.zeros(shape, np.float32)
    if out is None:
        import torch

        return torch.zeros(shape, dtype=torch.float32, device=device)
    if not (is_tensor(out) or (isinstance(out, np.ndarray) and out.flags.writeable)):
        raise CtsdkError("out= must be a writeable NumPy array or a tensor.")
    return native(out, shape, "output", device)


def _address(data: Array) -> int:
    return data.data_ptr() if is_tensor(data) else data.ctypes.data


def deliver(result: Array, like: Array, out: Array) -> Array:
    """`result` in `out` if there is one, and otherwise as the kind of array that `like` is."""
    if out is not None and _address(out) == _address(result):
        return out
    like = like if out is None else out
    if is_tensor(like):
        result = sys.modules["torch"].as_tensor(result, device=like.device)
    elif is_tensor(result):
        result = result.cpu().numpy()
    if out is None:
        return result
    out[...] = result
    return out
