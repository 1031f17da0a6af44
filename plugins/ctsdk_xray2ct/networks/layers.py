"""Layers that the networks share, each for two or three dimensions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ctsdk


class _Conv3d(nn.Conv3d):
    def forward(self, x: Tensor) -> Tensor:
        plain = (self.kernel_size[0], self.stride[0]) == (3, 1)
        return ctsdk.training.conv3d(x, self.weight, self.bias) if plain else super().forward(x)


def conv(dims: int, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d | nn.Conv3d:
    """A convolution that divides the size by exactly its stride."""
    layer = (nn.Conv2d, _Conv3d)[dims - 2]
    return layer(inputs, outputs, kernel, stride, padding=(kernel - stride + 1) // 2)


def zeroed(layer: nn.Conv2d | nn.Conv3d | nn.Linear) -> nn.Module:
    """A layer that starts as nothing, so that a deep residual network starts as a shallow one."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def normalised(x: Tensor) -> Tensor:
    """Normalised over the channels of each voxel alone, so that a crop gives what the whole volume would."""
    return F.layer_norm(x.movedim(1, -1), x.shape[1:2], eps=1e-2).movedim(-1, 1)


class Residual(nn.Module):
    """Two convolutions around a shortcut."""

    def __init__(self, dims: int, channels: int) -> None:
        super().__init__()
        self.first = conv(dims, channels, channels)
        self.second = zeroed(conv(dims, channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(normalised(x)), inplace=True))


def residuals(dims: int, channels: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(dims, channels) for _ in range(count)))


def unfold(x: Tensor) -> Tensor:
    """Double every spatial size at the channels' expense, (n, 2^d c, *size) -> (n, c, *2 size)."""
    n, _, *size = x.shape
    dims = len(size)
    cells = x.movedim(1, -1).reshape(n, *size, *[2] * dims, -1)
    order = [axis for i in range(1, dims + 1) for axis in (i, i + dims)]
    return cells.permute(0, *order, -1).reshape(n, *(2 * s for s in size), -1).movedim(-1, 1)


class Up(nn.Module):
    """Doubles the size; a transposed convolution in the form that CPUs run fastest."""

    def __init__(self, dims: int, inputs: int, outputs: int, kernel: int = 1) -> None:
        super().__init__()
        self.conv = conv(dims, inputs, outputs * 2**dims, kernel)
        with torch.no_grad():  # every cell starts alike, or a checkerboard would have to be unlearnt
            for parameter in self.conv.parameters():
                parameter.copy_(torch.cat([parameter[:outputs]] * 2**dims))

    def forward(self, x: Tensor) -> Tensor:
        return unfold(self.conv(x))


def channels_last(module: nn.Module) -> None:
    """Lay out convolution weights as oneDNN and cuDNN want them."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
            layer.weight.data = layer.weight.data.clone(memory_format=layout)
