"""A 3D U-Net that regresses a chest from its radiographs.

It learns from few patients because it is told the geometry. Each radiograph's features are spread along their
rays, and between its stages it projects its estimate and sees how that differs from the radiographs.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctsdk_xray2ct.density import RAY_AXES, total
from ctsdk_xray2ct.networks.layers import Residual, Up, channels_last, conv, normalised, residuals, unfold, zeroed
from ctsdk_xray2ct.settings import UnetSize

_MISFIT_GAIN = 30.0  # brings the difference of two mean densities to the size of other features
# Ray sums arrive in their own 8 bits, and get the benefit of the doubt. The readers' logit cannot decide alone: a film
# that has been given a ray sum's histogram can score as high as one.
_LEAST_LINEAR = -6.0
_ROW_SUM_ROUNDING = 1e-4


class Reading(NamedTuple):
    """What the network makes of one radiograph."""

    features: list[Tensor]  # at 64², 32² and 16²
    linear: Tensor  # logit that the radiograph is a plain ray sum, (n, 1, 1, 1)
    corrected: Tensor  # what it would look like if it were


class Estimate(NamedTuple):
    volume: Tensor  # the slices that were asked for
    stages: list[Tensor]  # earlier, coarser estimates of the whole volume
    readings: list[Reading]
    tissues: dict[int, Tensor]  # by size, how dense each voxel is if it is neither air nor lung


class _ViewReader(nn.Module):
    """A 2D U-Net."""

    def __init__(self, widths: tuple[int, int, int]) -> None:
        super().__init__()
        a, b, c = widths
        self.down = nn.ModuleList(
            nn.Sequential(conv(2, i, o, 4, 2), Residual(2, o)) for i, o in ((2, a), (a, b), (b, c))
        )
        self.bottom = Residual(2, c)
        self.up = nn.ModuleList([Up(2, c, b), Up(2, b, a)])
        self.merge = nn.ModuleList([Residual(2, b), Residual(2, a)])
        self.judge = nn.Sequential(conv(2, c, c, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), conv(2, c, 1, 1))
        self.correct = zeroed(conv(2, a, 4))

    def forward(self, view: Tensor) -> Reading:
        # Ribs are a few percent of a radiograph's range, so the detail gets a channel of its own.
        detail = view - F.avg_pool2d(view, 5, 1, 2, count_include_pad=False)
        x = torch.cat([4 * view - 2, 30 * detail], 1).contiguous(memory_format=torch.channels_last)
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        features = [self.bottom(skips.pop())]
        for up, merge in zip(self.up, self.merge, strict=True):
            features.insert(0, merge(up(features[0]) + skips.pop()))
        corrected = view + unfold(self.correct(features[0])).float() / 8
        return Reading(features, self.judge(features[-1]).float(), corrected)


class _Spread(nn.Module):
    """Adds what each view knows about a ray to every voxel on it."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.views = nn.ModuleList(
            nn.Sequential(conv(2, inputs, 2 * channels), nn.ReLU(), conv(2, 2 * channels, 2 * channels, 1))
            for _ in RAY_AXES
        )

    def forward(self, x: Tensor, inputs: list[Tensor | None]) -> Tensor:
        shift, gain = 0, 1
        for layers, axis, features in zip(self.views, RAY_AXES, inputs, strict=True):
            if features is not None:
                more_shift, more_gain = layers(features).movedim(1, -1).unsqueeze(axis - 1).chunk(2, -1)
                shift, gain = shift + more_shift, gain + more_gain.tanh() / 2
        # The gain lets a ray's evidence act only where the volume expects it: a rib's shadow in the chest wall.
        return (x.movedim(1, -1) * gain + shift).movedim(-1, 1)


# These three work with the channels last, or their gradients would come back in a layout that is slow to add.
def _along_rays(x: Tensor, axis: int) -> Tensor:
    mean = x.movedim(1, -1).mean(axis - 1)
    # Normalised, because what is back projected would otherwise feed on itself.
    return (mean * (mean.square().mean(-1, keepdim=True) + 0.1).rsqrt()).movedim(-1, 1)


def _slices(x: Tensor, start: int, stop: int) -> Tensor:
    return x.movedim(1, -1)[:, start:stop].movedim(-1, 1)


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat([part.movedim(1, -1) for part in parts], -1).movedim(-1, 1)


def _pack(view: Tensor, size: int) -> Tensor:
    """A 128² image as four channels of size²."""
    return F.pixel_unshuffle(F.adaptive_avg_pool2d(view, 2 * size), 2)


class Unet(nn.Module):
    """Finds the anatomy at 32³ and below, then draws it at 64³ with eight voxels to a cell."""

    def __init__(self, size: UnetSize) -> None:
        super().__init__()
        fine, a, b, c = size.fine, *size.coarse
        views = (fine, a + a // 2, b)
        self.readers = nn.ModuleList(_ViewReader(views) for _ in RAY_AXES)
        self.place = conv(3, 6, a, 1)
        self.lift = _Spread(views[1], a)
        self.encode = nn.ModuleList([Residual(3, a), Residual(3, b)])
        self.down = nn.ModuleList([conv(3, a, b, 2, 2), conv(3, b, c, 2, 2)])
        self.bottom = residuals(3, c, size.depth)
        self.up = nn.ModuleList([Up(3, c, b), Up(3, b, a), Up(3, a, fine)])
        # Each stage looks at the radiographs again, refines the features and gives a new estimate.
        self.sizes = (16, 16, 32, 32, 32, 64, 64)
        width = {16: (views[2], b), 32: (views[1], a), 64: (views[0], fine)}
        self.spread = nn.ModuleList(_Spread(sum(width[s]) + 8, width[s][1]) for s in self.sizes)
        self.refine = nn.ModuleList(Residual(3, width[s][1]) for s in self.sizes)
        self.heads = nn.ModuleList(zeroed(conv(3, width[s][1], 16, 1)) for s in self.sizes)
        channels_last(self)

    def forward(
        self,
        pa: Tensor,
        lateral: Tensor | None,
        *,
        mirrored: bool = False,
        linear: bool = True,
        slab: slice = slice(0, 128),
    ) -> Estimate:
        """Estimate the slices in `slab`, whose ends are even.

        `mirrored` says that left and right are swapped. `linear` says whether the views are plain ray sums.
        """
        views = [pa] if lateral is None else [pa, lateral]
        readings = [read(view) for read, view in zip(self.readers, views, strict=False)]
        targets = views if linear else [reading.corrected.detach() for reading in readings]
        absent: list[Tensor | None] = [None] * (2 - len(views))

        x = self.place(self._coordinates(pa, mirrored, linear, lateral is None))
        x = self.lift(x, [reading.features[1] for reading in readings] + absent)
        skips = []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(x))
            x = down(skips[-1])
        x, ups = normalised(self.bottom(x)), iter(self.up)

        stages: list[Tensor] = []
        tissues: dict[int, Tensor] = {}
        rows = slice(None)
        scales: list[Tensor] = []
        state = pa.new_zeros((len(pa), 2, 32, 32, 32))
        estimate = _density(state)
        for size, spread, refine, head in zip(self.sizes, self.spread, self.refine, self.heads, strict=True):
            if x.shape[-1] < size == 64:
                # The rest is local and costly, so training does it on a slab only.
                rows = slice(slab.start // 2, slab.stop // 2)
                first = rows.start // 2
                x = next(ups)(_slices(x, first, (rows.stop + 1) // 2))
                x = _slices(x, rows.start - 2 * first, rows.stop - 2 * first)
                state = _doubled(state[:, :, rows])
                estimate = _density(state)
            elif x.shape[-1] < size:
                x = next(ups)(x) + skips.pop()
                state = state if size == 16 else _doubled(state)
                estimate = _density(state)
            if size < 64:
                scales = [estimate.detach().mean((2, 3, 4))[..., None, None] / total(t) for t in targets]
            inputs: list[Tensor | None] = []
            for axis, reading, target, scale in zip(RAY_AXES, readings, targets, scales, strict=False):
                projected = F.pixel_unshuffle(estimate.detach().mean(axis), 2)
                misfit = (_MISFIT_GAIN * (scale * _pack(target, size)[:, :, rows] - projected)).asinh()
                # A real radiograph's misfit deserves less trust, so it comes in through other channels.
                misfits = [misfit * linear, misfit * (not linear)]
                seen = reading.features[(64, 32, 16).index(size)][:, :, rows]
                inputs.append(_joined([seen, _along_rays(x, axis), *(m.to(x.dtype) for m in misfits)]))
            x = refine(spread(x, inputs + absent))
            state = state + unfold(head(normalised(x))).contiguous()
            estimate = _density(state)
            stages.append(estimate)
            tissues[2 * size] = state
        return Estimate(
            estimate, [s for s in stages if s.shape[-1] < 128], readings, {n: _tissue(tissues[n]) for n in (64, 128)}
        )

    def is_linear(self, views: list[Tensor]) -> bool:
        """Whether the views look like plain ray sums, rather than real radiographs."""
        rows, levels = [view.mean(-1, keepdim=True) / total(view) for view in views], 255 * torch.cat(views)
        if len(views) == 2 and (rows[0] - rows[1]).abs().mean() < _ROW_SUM_ROUNDING:
            return True
        if (levels - levels.round()).abs().max() > 0.01:
            return False
        logits = [read(view).linear for read, view in zip(self.readers, views, strict=False)]
        return bool(torch.cat(logits).mean() > _LEAST_LINEAR)

    def estimate(self, views: list[Tensor], linear: bool) -> Tensor:
        """The whole volume: the mean of the estimates for the chest and for its mirror image."""
        pa, lateral = views[0], views[1] if len(views) > 1 else None
        mirror = self(pa.flip(-1), lateral, mirrored=True, linear=linear).volume.flip(-1)
        return (self(pa, lateral, linear=linear).volume + mirror) / 2

    @staticmethod
    def _coordinates(like: Tensor, mirrored: bool, linear: bool, single: bool) -> Tensor:
        line = torch.linspace(-1.5, 1.5, 32, device=like.device)
        z, y, x = torch.meshgrid(line, line, -line if mirrored else line, indexing="ij")
        flags = [torch.full_like(z, flag) for flag in (mirrored - 0.5, linear - 0.5, single - 0.5)]
        return torch.stack([z, y, x, *flags], -1).expand(len(like), -1, -1, -1, -1).movedim(-1, 1)


def _density(state: Tensor) -> Tensor:
    """Most of a chest is air or as dense as water. One channel chooses between these, the other adds the rest."""
    return state[:, :1].sigmoid() * _tissue(state)


def _tissue(state: Tensor) -> Tensor:
    return 1.05 + state[:, 1:] / 6


def _doubled(volume: Tensor) -> Tensor:
    # Every stage is held to the truth by a loss of its own, so no gradient needs this slow way back.
    return F.interpolate(volume.detach(), scale_factor=2, mode="trilinear")
