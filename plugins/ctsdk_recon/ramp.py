"""The ramp filter of filtered back projection."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from scipy.fft import next_fast_len

Window = Literal["ramp", "shepp-logan", "cosine", "hann"]
# Of the frequency, as a share of the highest that both pixels and voxels hold.
WINDOWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ramp": np.ones_like,
    "shepp-logan": lambda share: np.sinc(share / 2),
    "cosine": lambda share: np.cos(np.pi / 2 * share.clip(0, 1)),
    "hann": lambda share: np.cos(np.pi / 2 * share.clip(0, 1)) ** 2,
}


def _least_error(frequencies: np.ndarray, pixel: float) -> np.ndarray:
    """The gain that brings linear interpolation nearest to the means over voxels, or over pixels if those are smaller.

    It undoes the interpolation's blur, but not where most power is aliased. That of shadows falls as frequency⁻³.
    """
    aliases = np.abs(frequencies + np.arange(-4, 5)[:, None]).clip(1e-6)
    powers, interpolation = aliases**-3, np.sinc(aliases) ** 2
    wanted = (powers * interpolation * np.sinc(aliases / max(pixel, 1))).sum(axis=0)
    return wanted / powers.sum(axis=0) / (interpolation**2).sum(axis=0)


class Ramp:
    """Filters rows of `cols` pixels, each `pixel` voxels wide, and gives `margins` more columns before and after."""

    def __init__(self, cols: int, margins: tuple[int, int], pixel: float, window: Window, device: str) -> None:
        self._cols, self._margins, skirt = cols, margins, cols // 8 + 1
        self._size = next_fast_len(2 * (cols + max(margins) + skirt), real=True)
        # Sampled in space, not in frequency, which would lose the mean (Kak and Slaney, 1988, chapter 3).
        offsets = np.abs(np.fft.fftfreq(self._size, 1 / self._size)).round()
        kernel = np.where(offsets == 0, 1 / 4, -(offsets % 2) / (np.pi * offsets.clip(1)) ** 2)
        share = 2 * np.fft.rfftfreq(self._size) / min(pixel, 1)
        # What is finer than the voxels would come back as noise.
        response = np.fft.rfft(kernel).real * WINDOWS[window](share) * np.cos(np.pi * (share - 1).clip(0, 0.5)) ** 2
        response *= _least_error(np.fft.rfftfreq(self._size), pixel)
        self._response = torch.tensor(response, dtype=torch.float32, device=device)
        self._skirt = torch.cos(torch.linspace(0, np.pi / 2, skirt + 1, device=device)[1:]) ** 2

    def __call__(self, image: torch.Tensor, out: torch.Tensor) -> None:
        cols, skirt, (before, after) = self._cols, len(self._skirt), self._margins
        padded = image.new_zeros(len(image), self._size)
        padded[:, :cols] = image
        # A row that ends above zero falls off gently, since the filter would make a bright rim of a step.
        padded[:, cols : cols + skirt] = image[:, -2:].mean(dim=1, keepdim=True) * self._skirt
        padded[:, -skirt:] = image[:, :2].mean(dim=1, keepdim=True) * self._skirt.flip(0)
        filtered = torch.fft.irfft(torch.fft.rfft(padded).mul_(self._response), self._size)
        out[:, :before], out[:, before:] = filtered[:, self._size - before :], filtered[:, : cols + after]
