"""How well some views show a pore at each of some points."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ctsdk.inspection.observer import BallFilter

OCTAVES = 3  # of pixel sizes, in which `inspect` looks for pores
FALSE_ALARM = 0.01  # its default
WORST = 24  # points, at which the size is worked out in full
ALIKE = 0.02  # views whose pixels differ by less than this share have the same filters


@dataclass(frozen=True, eq=False)
class Sight:
    """How well some views show a pore at each of some points, to the observer of `inspect`. Indexing picks views.

    `Visibility.sight` makes one. With S the response of a `BallFilter` to the pore's shadow, and V that to noise,
    a view adds to the pore's squared score

        share = S² / V x weight / pixel²

    Attributes:
        weights: (view, point): one over the variance of the mm of material that the pixel behind the point measures.
            It is 0 where the point is off the detector.
        directions: (view, 3): from the regions to the source.
        pixels: Each view's pixel size at the regions, in mm.
        blurs: The standard deviation there of the rig's blur, in mm.
        smoothings: That of the part of the blur that smooths the noise too.
        volume: The mm³ of material that are searched. More of them raise the threshold.
        box: The mm³ of the box around that material.
        window: The most pixels of a view that are searched.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),), photons=200)
    >>> task = ctsdk.make_task(gear, scanner=scanner, candidates=40, defect_size=14)
    >>> sight = task.visibility.sight(task.candidates)
    >>> sight.smallest() < sight[::4].smallest()
    True
    """

    weights: np.ndarray = field(repr=False)
    directions: np.ndarray = field(repr=False)
    pixels: np.ndarray = field(repr=False)
    blurs: np.ndarray = field(repr=False)
    smoothings: np.ndarray = field(repr=False)
    volume: float
    box: float
    window: float

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, views: Any) -> Sight:
        arrays = ("weights", "directions", "pixels", "blurs", "smoothings")
        return replace(self, **{name: getattr(self, name)[views] for name in arrays})

    def _filters(self, count: int) -> Iterator[BallFilter]:
        """Those of a typical view in a scan of `count` views, from the finest."""
        pixel, blur, most = float(np.median(self.pixels)), float(np.median(self.blurs)), BallFilter.MOST_SAMPLES
        first = int(np.ceil(max(np.log2(count * self.window / most) / 2, np.log2(self.box / pixel**3 / most) / 3, 0)))
        for octave in range(first, max(OCTAVES, first + 1)):
            yield from (BallFilter(sigma, pixel * 2**octave, blur) for sigma in BallFilter.SIGMAS)

    def _by_view(self, kernel: BallFilter, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (view, radius) responses, and the variances at the weight 1. A filter keeps its width in pixels."""
        groups = np.round(np.log(self.pixels) / ALIKE)
        _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
        binning, responses, variances = kernel.size / np.median(self.pixels), [], []
        for view in firsts:
            own = BallFilter(kernel.sigma, binning * self.pixels[view], self.blurs[view])
            responses.append(own.response(radii))
            variances.append(own.variance(self.smoothings[view]) * self.pixels[view] ** 2)
        return np.array(responses, np.float32)[places], np.array(variances, np.float32)[places, None]

    def shares(self, diameter: float, count: int | None = None) -> np.ndarray:
        """(view, point): what each view adds to the squared score of a pore of `diameter` mm, in a scan of `count`."""
        kernel = min(self._filters(count or len(self)), key=lambda each: abs(np.log(2 * each.radius / diameter)))
        responses, variances = self._by_view(kernel, np.array([min(diameter / 2, kernel.radii[-1])]))
        return kernel.trusted(self.weights / variances, responses) * responses**2

    def sizes(self) -> np.ndarray:
        """At each point, the diameter in mm from which `inspect` finds a pore 9 times in 10; infinite if none."""
        filters, radii = list(self._filters(len(self))), np.full(self.weights.shape[1], np.inf)
        threshold = BallFilter.threshold(filters, self.volume, FALSE_ALARM)
        for kernel in filters:
            if not (open_ := radii > kernel.radius / 2).any():  # the model's errors hide smaller pores from it
                break
            responses, variances = self._by_view(kernel, kernel.radii)
            # `inspect` weighs all views as if their filters passed the noise alike.
            weights, scores = self.weights[:, open_] / np.median(variances), []
            for response in responses.T[:, :, None]:
                trusted = kernel.trusted(weights, response)
                total = trusted.sum(axis=0, dtype=float) + 1e-30
                noise = (trusted * (variances / np.median(variances))).sum(axis=0) / total**2 + 1e-30
                scores.append((trusted * response).sum(axis=0) / total / np.sqrt(noise + kernel.error**2))
            radii[open_] = np.minimum(radii[open_], kernel.least_radii(np.array(scores), threshold))
        return 2 * radii

    def smallest(self) -> float:
        """The largest of `sizes`: the smallest pore that is visible at every point."""
        dimmest = np.argsort((self.weights / self.pixels[:, None] ** 2).sum(axis=0))[:WORST]
        size = replace(self, weights=self.weights[:, dimmest]).sizes().max()
        if np.isfinite(size):  # a few bright views do not make up for many dim ones
            dimmest = np.argsort(self.shares(size).sum(axis=0))[:WORST]
            size = max(size, replace(self, weights=self.weights[:, dimmest]).sizes().max())
        return float(size)
