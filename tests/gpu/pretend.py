"""A pretend GPU: tensors on "cuda" live in main memory, but obey a GPU's rules.

They do not mix with CPU tensors and do not turn into NumPy arrays, so code that forgets a device fails here as it
would there. Nothing is learnt about CUDA itself.
"""

from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda:0"), torch.device("cpu")
MIXING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad"}
KEEPING = {"to", "cuda", "cpu", "as_tensor", "asarray"}  # these do not copy what is on their device already


def on_gpu(value):
    with torch._C.DisableTorchFunction():
        return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_gpu", False)


def host_view(tensor):
    """The memory of a tensor on either device, for a stand-in of a GPU library."""
    with torch._C.DisableTorchFunction():
        return tensor.numpy()


def _is_cuda(device):
    return str(device).startswith("cuda")


class Mode(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            name = function.__self__.__name__
        if name in ("device", "_parse_to") and not (args and isinstance(args[0], Tensor)):
            return function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        gpu = any(map(on_gpu, tensors))
        if gpu and name in ("device", "is_cuda", "is_cpu"):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to NumPy")
        wanted = {"cpu": CPU, "cuda": CUDA}.get(name, kwargs.get("device"))
        if name == "to":
            other = next((arg for arg in args[1:] if isinstance(arg, str | torch.device | Tensor)), wanted)
            wanted = (CUDA if on_gpu(other) else CPU) if isinstance(other, Tensor) else other
            args = tuple(CPU if isinstance(arg, str | torch.device) else arg for arg in args)
        if kwargs.get("device") is not None:
            kwargs["device"] = CPU
        if gpu and wanted is None and name not in MIXING:
            self._refuse_mixing(name, args, tensors)
        result = args[0] if name == "cuda" else function(*args, **kwargs)
        if name in KEEPING and wanted is not None and _is_cuda(wanted) != on_gpu(result):
            result = result.clone()
        elif name in ("copy_", "__set__"):
            return result
        if gpu if wanted is None else _is_cuda(wanted):
            for leaf in tree_leaves(result):
                if isinstance(leaf, Tensor):
                    leaf.untyped_storage().on_gpu = True
        return result

    @staticmethod
    def _refuse_mixing(name, args, tensors):
        if name == "__setitem__" and not any(hasattr(leaf, "shape") for leaf in tree_leaves(args[1])):
            return  # a plain copy
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            tensors = [args[0], *(arg for arg in args[2:] if isinstance(arg, Tensor))]  # indices may be on the CPU
        if any(tensor.ndim and not on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


def _in_mode(function, *args, **kwargs):
    with Mode():
        return function(*args, **kwargs)


@contextmanager
def pretend_gpu(patch):
    """Yields the GPU's memory, whose `free` and `cached` bytes a test may change."""
    memory = SimpleNamespace(total=2**33, free=2**33, cached=0)

    def empty_cache():
        memory.free, memory.cached = memory.free + memory.cached, 0

    calls = {
        "is_available": lambda: True,
        "current_device": lambda: 0,
        "device": lambda _: nullcontext(),
        "current_stream": lambda _=None: SimpleNamespace(synchronize=lambda: None),
        "mem_get_info": lambda _: (memory.free, memory.total),
        "empty_cache": empty_cache,
        "device_count": lambda: 0,  # or torch would ask CUDA for its random state
    }
    for name, call in calls.items():
        patch.setattr(torch.cuda, name, call)
    patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    patch.setattr(torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False))
    patch.setattr("ctsdk.interfaces.gpu.projector.has_driver", lambda: True)
    # Torch leaves the mode for a backward pass, in which operators run too.
    patch.setattr(torch.autograd, "_engine_run_backward", partial(_in_mode, torch.autograd._engine_run_backward))
    with Mode():
        yield memory
