"""Several processes, as `torchrun` starts them. Each draws its own examples, and their gradients are averaged."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, distributed

from ctsdk._base.devices import pick_device


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


@contextmanager
def joined(name: str | None) -> Iterator[torch.device]:
    """Wait for the other processes, if there are any, and yield this one's device."""
    device = pick_device(name)
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or distributed.is_initialized():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def average_gradients(weights: Sequence[Tensor]) -> None:
    """In one message. A weight may have a gradient in only some processes, as their examples differ."""
    if count() == 1:
        return
    present = weights[0].new_tensor([weight.grad is not None for weight in weights])
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    message = torch.cat([present, *(gradient.flatten() for gradient in gradients)]).div_(count())
    distributed.all_reduce(message)
    present, *means = message.split([len(weights), *(weight.numel() for weight in weights)])
    for weight, gradient, mean, anywhere in zip(weights, gradients, means, present.tolist(), strict=True):
        weight.grad = gradient.copy_(mean.view(weight.shape)) if anywhere else None


def means(figures: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Each figure's mean over the steps of all processes."""
    gathered = [figures] * count()
    if count() > 1:
        distributed.all_gather_object(gathered, figures)
    return {name: float(np.mean([value for each in gathered for value in each.get(name, ())])) for name in figures}


def summed(tensor: Tensor) -> Tensor:
    """Sum a tensor over the processes that torchrun started. Every process must call it.

    Args:
        tensor: This process's values. They are replaced by the sum.

    Returns:
        The same tensor.

    >>> import torch
    >>> ctsdk.training.summed(torch.ones(2)).tolist()  # in a single process
    [1.0, 1.0]
    """
    if count() > 1:
        distributed.all_reduce(tensor)
    return tensor


def wait_for_all() -> None:
    """Go on once every process that torchrun started has come this far. A single process goes on at once.

    >>> ctsdk.training.wait_for_all()
    """
    if count() > 1:
        distributed.barrier()


def follow_first(tensors: Iterable[Tensor]) -> None:
    """Give every process that torchrun started the first one's values. Every process must call it.

    Args:
        tensors: They are changed in place.

    >>> import torch
    >>> ctsdk.training.follow_first(torch.nn.BatchNorm1d(4).buffers())
    """
    if count() > 1:
        for tensor in tensors:
            shared = tensor.detach().contiguous()
            distributed.broadcast(shared, 0)
            tensor.detach().copy_(shared)
