"""A 3D convolution that is fast on small volumes too."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SMALL = 20_480  # samples x channels x slices x rows


def conv3d(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A convolution of 3 x 3 x 3 taps that keeps the size.

    Torch gives oneDNN no single, small float32 volume, and its own kernel is up to six times as slow. So such a volume
    goes as a batch of its two halves.

    Args:
        x: (sample, channel, z, y, x), best with the channels last in memory.
        weight: (output, channel, 3, 3, 3).
        bias: One value for each output.

    Returns:
        (sample, output, z, y, x).

    >>> import torch
    >>> ctsdk.training.conv3d(torch.ones(1, 1, 3, 3, 3), torch.ones(1, 1, 3, 3, 3))[0, 0, :, 1, 1].tolist()
    [18.0, 27.0, 18.0]
    """
    samples, channels, slices, rows, _ = x.shape
    if not x.is_cpu or samples > 1 or channels * slices * rows > _SMALL or torch.is_autocast_enabled("cpu"):
        return F.conv3d(x, weight, bias, padding=1)
    half = (slices + 1) // 2
    padded = F.pad(x.squeeze(0).movedim(0, -1), (0, 0, 0, 0, 0, 0, 1, 1 + slices % 2))
    halves = F.conv3d(torch.stack([padded[: half + 2], padded[half:]]).movedim(-1, 1), weight, bias, padding=(0, 1, 1))
    return halves.movedim(1, -1).flatten(0, 1)[None, :slices].movedim(-1, 1)
