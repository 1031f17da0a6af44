"""Filtered back projection of a circular scan (Feldkamp, Davis and Kress, 1984)."""

import math

import numpy as np
import torch
from pydantic import Field
from torch.nn.functional import avg_pool2d

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.circle import Circle
from ctsdk_recon.ramp import Ramp, Window
from ctsdk_recon.redundancy import Redundancy
from ctsdk_recon.upright import fill_dead, turned, upright_views

NOTICEABLE = math.radians(10)  # a scan that is too short by this much gives visibly wrong values


class FdkOptions(ctsdk.Options):
    filter: Window = Field("ramp", description="ramp, shepp-logan, cosine or hann: from sharpest to least noisy.")


class Fdk(ctsdk.Reconstructor):
    """Filtered back projection, for a full or short circle about any axis."""

    name = "fdk"
    fits_rays = False  # its streaks lie along the rays, and add up when they are projected
    options: FdkOptions

    def needs_surroundings(self, scan: "ctsdk.Scan") -> bool:
        """Only if rows are cut off. A part may be longer than the detector, and a full turn fills in a narrow side."""
        views = scan.part_views
        circle = Circle.through(views)
        redundancy = Redundancy(circle, views)
        angles, sides = circle.fan_angles(*ctsdk.overflowing_rays(scan)), (-redundancy.low, redundancy.high)
        return bool((np.abs(angles) > 0.85 * (min(sides) if len(redundancy.holes) else max(sides))).any())

    @torch.no_grad()
    def reconstruct(
        self, scan: "ctsdk.Scan", operator: "ctsdk.Operator", start: torch.Tensor | None = None
    ) -> torch.Tensor:
        grid, views, device = operator.grid, operator.views, operator.device
        circle = Circle.through(views)
        redundancy, upright = Redundancy(circle, views), upright_views(views, circle)
        _warn_if_short(redundancy, circle, operator)
        # The filter's tails cancel beyond the detector, where a shifted one even has part of the object.
        wide, margins = _widened(upright, grid)
        pixel = float(np.median(upright.pixel_size_at(grid.center)[:, 1])) / min(grid.voxel_size)
        ramp = Ramp(upright.detector_shape[1], margins, pixel, self.options.filter, device)
        back = operator.with_views(wide)
        volume, windows = rays.first_volume(operator, start), rays.voxel_windows(back)
        windows[:, 1] = 1  # the filter sees to the rows

        def add(batch: list[int], stand_ins: list[int]) -> list[int]:
            """Add the views `stand_ins` with the weights of those in `batch`. Returns the views that are dead."""
            images, weights = rays.read(scan, stand_ins, device)
            if start is not None:
                images -= operator[stand_ins].forward(start)
            dead = (weights.flatten(1).amax(dim=1) == 0).tolist()
            for image, weight, skipped in zip(images, weights, dead, strict=True):
                if skipped:
                    image.zero_()
                elif weight.min() == 0:
                    fill_dead(image, weight == 0)
            if upright is not views:
                images = turned(images, views[stand_ins], upright[stand_ins])
            filtered = images.new_empty(len(batch), *wide.detector_shape)
            for view, stand_in, image, out in zip(batch, stand_ins, images, filtered, strict=True):
                ramp(image.mul_(_ray_weights(upright[stand_in], circle, redundancy, view, device)), out)
            back[stand_ins].spread(rays.averaged(filtered, windows[stand_ins]), out=volume, falloff=True)
            return [view for view, skipped in zip(batch, dead, strict=True) if skipped]

        lost: list[int] = []
        with ctsdk.torch_threads(1):
            for batch in ctsdk.track(rays.batches(redundancy.order.tolist(), wide.detector_shape), "Reconstructing"):
                lost += add(list(batch), list(batch))
            if lost and len(live := np.setdiff1d(redundancy.order, lost)):
                Redundancy(Circle(circle.center, circle.axis, circle.angles[live]), views[live])  # refuses too few
                for batch in rays.batches(lost, wide.detector_shape):
                    nearest = np.cos(circle.angles[list(batch), None] - circle.angles[live]).argmax(axis=1)
                    add(list(batch), live[nearest].tolist())
        return volume

    def layer(self, projections: torch.Tensor, operator: "ctsdk.Operator") -> torch.Tensor:
        """`Operator.fdk`: the same volume, from tensors in memory and by steps that autograd can follow."""
        grid, views, device = operator.grid, operator.views, str(projections.device)
        circle = Circle.through(views)
        redundancy, upright = Redundancy(circle, views), upright_views(views, circle)
        _warn_if_short(redundancy, circle, operator)
        wide, margins = _widened(upright, grid)
        pixel = float(np.median(upright.pixel_size_at(grid.center)[:, 1])) / min(grid.voxel_size)
        ramp = Ramp(upright.detector_shape[1], margins, pixel, self.options.filter, device)
        back = operator.with_views(wide)
        windows = rays.voxel_windows(back)[:, 0].tolist()

        def filtered(image: torch.Tensor, view: int) -> torch.Tensor:
            if upright is not views:
                image = turned(image[None], views[view], upright[view])[0]
            out = image.new_empty(wide.detector_shape)
            ramp(image * _ray_weights(upright[view], circle, redundancy, view, device), out)
            mirrored = np.pad(np.arange(len(out)), windows[view] // 2, "symmetric").tolist()
            return avg_pool2d(out[None, mirrored], (windows[view], 1), 1)[0] if windows[view] > 1 else out

        each = projections.reshape(-1, *views.shape).unbind(1)
        images = torch.stack([torch.vmap(filtered)(batch, view=view) for view, batch in enumerate(each)], dim=1)
        return back.spread(images, falloff=True).reshape(*projections.shape[:-3], *grid.shape)


def _ray_weights(
    single: "ctsdk.Trajectory", circle: Circle, redundancy: Redundancy, view: int, device: str
) -> torch.Tensor:
    """FDK's cosine weight and scale, for any detector with level rows, times the redundancy of `view`."""
    (rows, cols), source, (v, u, first) = single.detector_shape, single.source[0], single.frames[0].T
    starts, steps = first + np.arange(rows)[:, None] * v, np.arange(cols)[:, None] * u
    share = redundancy.weights(view, circle.fan_angles(source, starts.mean(axis=0) + steps))
    # The distance from the source to each row, in the circle's plane, times the width of a pixel.
    areas = np.abs(starts @ np.cross(circle.axis, u))
    inward = circle.center - source
    down, along = (torch.tensor(part, dtype=torch.float32, device=device) for part in (starts, steps))
    lengths = torch.addmm(down.square().sum(dim=1, keepdim=True) + along.square().sum(dim=1), down, along.T, alpha=2)
    # radius * cosine = inward . ray / length
    left = down.new_tensor(np.column_stack([starts @ inward, np.ones(rows)]) / areas[:, None])
    right = down.new_tensor(np.array([np.ones(cols), steps @ inward]) * share)
    return (left @ right).mul_(lengths.rsqrt_())


def _widened(views: "ctsdk.Trajectory", grid: "ctsdk.Grid") -> tuple["ctsdk.Trajectory", tuple[int, int]]:
    """Detectors with as many more columns, before and after, as the grid's shadow needs, up to their own number."""
    (rows, cols), (pixels, depth) = views.detector_shape, views.project(grid.corners)
    reach = (-pixels[..., 1].min(), pixels[..., 1].max() - cols + 1) if (depth > 0).all() else (cols, cols)
    before, after = (int(np.clip(np.ceil(side), 0, cols)) for side in reach)
    vectors = np.hstack([views.source, views.detector + (after - before) / 2 * views.u, views.u, views.v])
    return ctsdk.Trajectory(vectors, (rows, before + cols + after)), (before, after)


def _warn_if_short(redundancy: Redundancy, circle: Circle, operator: "ctsdk.Operator") -> None:
    sources = operator.views.source[:, None]
    covered = np.abs(circle.fan_angles(sources, operator.grid.corners - sources)).max(axis=1).min()
    if (missing := redundancy.missing(min(covered, -redundancy.low, redundancy.high))) > NOTICEABLE:
        ctsdk.warn(
            f"The scan is {math.degrees(missing):.0f} degrees short of half a turn plus the fan angle, so fdk's "
            "values are approximate away from the axis. `method='art'` or tv does better."
        )
