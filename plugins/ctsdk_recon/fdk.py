"""Filtered back projection of a circular scan (Feldkamp, Davis and Kress, 1984)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field

import ctsdk
from ctsdk_recon import rays
from ctsdk_recon.circle import Circle
from ctsdk_recon.filtering import Filtering
from ctsdk_recon.ramp import Window
from ctsdk_recon.redundancy import Redundancy
from ctsdk_recon.upright import fill_dead

NOTICEABLE = math.radians(10)  # a scan that is too short by this much gives visibly wrong values


class FdkOptions(ctsdk.Options):
    filter: Window = Field("ramp", description="ramp, shepp-logan, cosine or hann: from sharpest to least noisy.")


class Fdk(ctsdk.Reconstructor):
    """Filtered back projection, for a full or short circle about any axis."""

    name = "fdk"
    fits_rays = False  # its streaks lie along the rays, and add up when they are projected
    by_slabs = True
    options: FdkOptions

    def needs_surroundings(self, scan: ctsdk.Scan) -> bool:
        """Only if rows are cut off. A part may be longer than the detector, and a full turn fills in a narrow side."""
        views = scan.part_views
        circle = Circle.through(views)
        redundancy = Redundancy(circle, views)
        angles, sides = circle.fan_angles(*ctsdk.overflowing_rays(scan)), (-redundancy.low, redundancy.high)
        return bool((np.abs(angles) > 0.85 * (min(sides) if len(redundancy.holes) else max(sides))).any())

    @torch.no_grad()
    def reconstruct(
        self, scan: ctsdk.Scan, operator: ctsdk.Operator, start: torch.Tensor | None = None
    ) -> torch.Tensor:
        filtering = Filtering(operator, self.options.filter, device := operator.device)
        circle, order, back = filtering.circle, filtering.redundancy.order, filtering.back
        _warn_if_short(filtering.redundancy, circle, operator)
        volume, batches = rays.first_volume(operator, start), rays.batches(order.tolist(), back.views.detector_shape)
        filtered = volume.new_empty(len(batches[0]), *back.views.detector_shape)

        def add(places: Sequence[int], views: Sequence[int]) -> list[int]:
            """Add `views` with the weights of those at `places`. Returns the places whose views are dead."""
            factors, out = filtering.factors(views, places), filtered[: len(views)]
            known = None if start is None else operator[list(views)].forward(start.detach())

            def filter_one(index: int) -> bool:
                values, weights = scan.read(views[index])
                image, live = torch.tensor(values, device=device), weights > 0
                if not live.any():
                    out[index] = 0
                    return False
                if known is not None:
                    image -= known[index]
                if not live.all():
                    fill_dead(image, torch.as_tensor(~live, device=device))
                filtering(image, views[index], factors[index], out[index])
                return True

            # Other threads would not be on the caller's CUDA stream.
            alive = (ctsdk.in_threads if device == "cpu" else map)(filter_one, range(len(views)))
            dead = [place for place, used in zip(places, alive, strict=True) if not used]
            back[list(views)].spread(out, out=volume, falloff=True)
            return dead

        with ctsdk.torch_threads(1):
            lost = [place for batch in ctsdk.track(batches, "Reconstructing") for place in add(batch, batch)]
            if lost and len(live := np.setdiff1d(order, lost)):
                Redundancy(replace(circle, angles=circle.angles[live]), operator.views[live])  # refuses too few
                for batch in rays.batches(lost, back.views.detector_shape):
                    nearest = np.cos(circle.angles[list(batch), None] - circle.angles[live]).argmax(axis=1)
                    add(batch, live[nearest].tolist())
        return volume

    def layer(self, projections: torch.Tensor, operator: ctsdk.Operator) -> torch.Tensor:
        """`Operator.fdk`: the same volume, from tensors in memory and with gradients."""
        filtering, views = Filtering(operator, self.options.filter, str(projections.device)), range(len(operator))
        _warn_if_short(filtering.redundancy, filtering.circle, operator)
        each = zip(
            projections.reshape(-1, *operator.views.shape).unbind(1), filtering.factors(views, views), strict=True
        )
        images = [
            torch.vmap(filtering)(batch, view=view, factors=factors) for view, (batch, factors) in enumerate(each)
        ]
        volumes = filtering.back.spread(torch.stack(images, dim=1), falloff=True)
        return volumes.reshape(*projections.shape[:-3], *operator.grid.shape)


def _warn_if_short(redundancy: Redundancy, circle: Circle, operator: ctsdk.Operator) -> None:
    sources = operator.views.source[:, None]
    covered = np.abs(circle.fan_angles(sources, operator.grid.corners - sources)).max(axis=1).min()
    if (missing := redundancy.missing(min(covered, -redundancy.low, redundancy.high))) > NOTICEABLE:
        ctsdk.warn(
            f"The scan is {math.degrees(missing):.0f} degrees short of half a turn plus the fan angle, so fdk's "
            "values are approximate away from the axis. `method='art'` or tv does better."
        )
