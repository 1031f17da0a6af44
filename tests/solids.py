"""Exact rays through constructive solids, and a real tube and flat panel. Nothing here comes from ctsdk.

A body is a sequence of `Solid`s. Each replaces whatever the earlier ones left in its place, with its material or
with `VOID`, so they may overlap in any way. Lengths are in mm. A view is (4, 3): source, detector centre, u and v.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numba
import numpy as np
import xraydb
from scipy import ndimage

VOID = -1
CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))


@dataclass(frozen=True, eq=False)
class Solid:
    """Reaches `half` along each row of `axes`, and is round in the first `curved` of them."""

    center: np.ndarray
    axes: np.ndarray
    half: np.ndarray
    curved: int  # 0 is a box, 2 a cylinder, 3 an ellipsoid
    material: int = 0

    def __neg__(self):
        return self.of(VOID)

    def of(self, material):
        return replace(self, material=material)

    def grown(self, mm):
        return replace(self, half=self.half + mm)

    def points(self, local):
        """From coordinates in which its box spans -1 to 1."""
        return self.center + (local * self.half) @ self.axes


def frame(axis):
    """Three perpendicular unit rows, the last along `axis`."""
    last = np.divide(axis, np.linalg.norm(axis))
    first = np.cross(np.eye(3)[np.abs(last).argmin()], last)
    first /= np.linalg.norm(first)
    return np.array([first, np.cross(last, first), last])


def box(low, high):
    return Solid(np.add(low, high) / 2, np.eye(3), np.subtract(high, low) / 2, 0)


def slab(center, normal, thickness, width=200):
    return Solid(np.array(center, float), frame(normal), np.array([width, width, thickness]) / 2, 0)


def cylinder(start, end, diameter):
    axis = np.subtract(end, start)
    return Solid(np.add(start, end) / 2, frame(axis), np.array([diameter, diameter, np.linalg.norm(axis)]) / 2, 2)


def ellipsoid(center, diameters, axis=(0, 0, 1)):
    """The last of the `diameters` lies along `axis`."""
    return Solid(np.array(center, float), frame(axis), np.divide(diameters, 2), 3)


def ball(center, diameter):
    return Solid(np.array(center, float), np.eye(3), np.full(3, diameter / 2), 3)


def _arrays(body):
    return (
        np.array([solid.center for solid in body]),
        np.array([solid.axes / solid.half[:, None] for solid in body]),
        np.array([solid.curved for solid in body]),
        np.array([solid.material for solid in body]),
    )


@numba.njit(inline="always")
def _dot(matrices, s, axis, x, y, z):
    return matrices[s, axis, 0] * x + matrices[s, axis, 1] * y + matrices[s, axis, 2] * z


@numba.njit(cache=True)
def _filled(points, centers, matrices, curved, materials):
    filled = np.zeros(len(points), np.bool_)
    for p in range(len(points)):
        for s in range(len(centers) - 1, -1, -1):
            x, y, z = points[p, 0] - centers[s, 0], points[p, 1] - centers[s, 1], points[p, 2] - centers[s, 2]
            radial = straight = 0.0
            for axis in range(3):
                square = _dot(matrices, s, axis, x, y, z) ** 2
                if axis < curved[s]:
                    radial += square
                else:
                    straight = max(straight, square)
            if radial <= 1 and straight <= 1:
                filled[p] = materials[s] != VOID
                break
    return filled


def inside(body, points):
    """Whether there is material at each of the (..., 3) points."""
    points = np.ascontiguousarray(points, float)
    return _filled(points.reshape(-1, 3), *_arrays(body)).reshape(points.shape[:-1])


def lattice(count, steps):
    """Points that fill a unit cell about 0. No two share a coordinate, which resolves faces along the axes."""
    return (np.outer(np.arange(count), steps) % count + 0.5) / count - 0.5


def fractions(body, origin, shape, voxel):
    """The filled share of each voxel, as (z, y, x). The first voxel is centred on `origin`."""
    centers = origin + voxel * np.moveaxis(np.indices(shape, np.float32)[::-1], 0, -1)
    filled = inside(body, centers)
    mixed = ndimage.maximum_filter(filled, 3) != ndimage.minimum_filter(filled, 3)
    offsets, edge = voxel * lattice(101, (1, 40, 85)), centers[mixed]
    shares = filled.astype(np.float32)
    shares[mixed] = sum(inside(body, edge + offset).astype(np.float32) for offset in offsets) / len(offsets)
    return shares


@numba.njit(cache=True, error_model="numpy")
def _trace(view, pixels, offsets, shadows, sources, matrices, curved, materials, count):
    lengths = np.zeros((len(pixels), len(offsets), count), np.float32)
    size = len(sources)
    in_row, in_pixel, labels = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(2 * size + 2, np.int64)
    starts, ends = np.empty(2 * size + 2), np.empty(2 * size + 2)
    row, row_count = np.inf, 0
    for p in range(len(pixels)):
        if pixels[p, 0] != row:
            row, row_count = pixels[p, 0], 0
            for s in range(size):
                if shadows[s, 0] <= row <= shadows[s, 2]:
                    in_row[row_count] = s
                    row_count += 1
        near = 0
        for i in range(row_count):
            if shadows[in_row[i], 1] <= pixels[p, 1] <= shadows[in_row[i], 3]:
                in_pixel[near] = in_row[i]
                near += 1
        for ray in range(len(offsets) if near else 0):
            v, u = row + offsets[ray, 0], pixels[p, 1] + offsets[ray, 1]
            x = view[1, 0] - view[0, 0] + u * view[2, 0] + v * view[3, 0]
            y = view[1, 1] - view[0, 1] + u * view[2, 1] + v * view[3, 1]
            z = view[1, 2] - view[0, 2] + u * view[2, 2] + v * view[3, 2]
            pieces = 0
            for i in range(near):
                s = in_pixel[i]
                if pieces == 0 and materials[s] == VOID:
                    continue
                enter, leave = 0.0, 1.0  # from the source to the pixel
                a, b, c = 1e-30, 0.0, -1.0
                for axis in range(3):
                    start, step = sources[s, axis], _dot(matrices, s, axis, x, y, z)
                    if axis < curved[s]:
                        a, b, c = a + step * step, b + start * step, c + start * start
                    else:
                        inverse = 1 / (step + 1e-30)
                        one, other = (-1 - start) * inverse, (1 - start) * inverse
                        enter, leave = max(enter, min(one, other)), min(leave, max(one, other))
                if curved[s]:
                    if b * b <= a * c:
                        continue
                    root = np.sqrt(b * b - a * c)
                    enter, leave = max(enter, (-b - root) / a), min(leave, (-b + root) / a)
                if leave <= enter:
                    continue
                # The pieces never overlap, so at most one is split. One that is covered ends up empty.
                for k in range(pieces):
                    if starts[k] < enter and ends[k] > leave:
                        starts[pieces], ends[pieces], labels[pieces] = leave, ends[k], labels[k]
                        ends[k] = enter
                        pieces += 1
                    elif starts[k] < enter:
                        ends[k] = min(ends[k], enter)
                    else:
                        starts[k] = min(max(starts[k], leave), ends[k])
                if materials[s] != VOID:
                    starts[pieces], ends[pieces], labels[pieces] = enter, leave, materials[s]
                    pieces += 1
            reach = np.sqrt(x * x + y * y + z * z)
            for k in range(pieces):
                lengths[p, ray, labels[k]] += (ends[k] - starts[k]) * reach
    return lengths


class Tracer:
    def __init__(self, body):
        self.centers, self.matrices, self.curved, self.materials = _arrays(body)
        self.corners = np.array([solid.points(CORNERS) for solid in body])
        self.count = self.materials.max() + 1

    def lengths(self, view, pixels, offsets):
        """(pixel, ray, material) mm. `pixels` are rows and columns from the centre; `offsets` lie within one."""
        source, detector, u, v = view
        seen = (self.corners - source) @ np.linalg.inv([v, u, detector - source])
        places = seen[..., :2] / seen[..., 2:]
        shadows = np.hstack([places.min(axis=1) - 0.5, places.max(axis=1) + 0.5])
        shadows[seen[..., 2].min(axis=1) <= 0] = -np.inf, -np.inf, np.inf, np.inf  # it reaches behind the source
        sources = np.einsum("sij,sj->si", self.matrices, source - self.centers)
        view, pixels, offsets = (np.ascontiguousarray(array, float) for array in (view, pixels, offsets))
        return _trace(view, pixels, offsets, shadows, sources, self.matrices, self.curved, self.materials, self.count)


@cache
def attenuation(material, voltage):
    """In 1/mm, of a (formula, g/cm³), at the `energies` of a voltage."""
    formula, density = material
    masses = {element: n * xraydb.atomic_mass(element) for element, n in xraydb.chemparse(formula).items()}
    mixed = sum(mass * xraydb.mu_elam(element, 1e3 * energies(voltage)) for element, mass in masses.items())
    return mixed / sum(masses.values()) * density / 10


def energies(voltage):
    return 10 + (voltage - 10) * (np.arange(24) + 0.5) / 24


@dataclass(frozen=True)
class Rig:
    """`spot` and `blur` are standard deviations in pixels."""

    voltage: float
    filter: tuple[tuple[str, float], float]  # a material and its mm
    photons: float  # per pixel, in air
    level: float = 40_000  # the reading in air
    spot: float = 0
    scatter: float = 0  # over the primary beam, as the median behind the part
    blur: float = 0
    tails: float = 0  # the share of the light that spreads far
    flicker: float = 0
    gains: float = 0  # what the flat field leaves of them
    electronic: float = 4  # in photons

    def spectrum(self):
        """Each energy's share of the reading in air."""
        kev = energies(self.voltage)
        # The anode itself, the tube's window, the air and the panel's cover
        layers = (("W", 19.3), 0.003), (("Be", 1.85), 0.8), (("N78O21Ar", 0.0012), 700), (("C", 1.7), 1), self.filter
        passed = np.exp(-sum(mm * attenuation(material, self.voltage) for material, mm in layers))
        stopped = -np.expm1(-0.5 * attenuation(("CsI", 4.1), self.voltage))
        photons = self.voltage / kev - 1  # Kramers' law
        signal = photons * passed * stopped * kev
        return signal / signal.sum()

    def primary(self, body, materials, views, shape):
        """(view, row, column): the share of the signal that passes straight through, from a point source."""
        tracer, weights = Tracer(body), self.spectrum().astype(np.float32)
        table = np.array([attenuation(material, self.voltage) for material in materials[: tracer.count]], np.float32)
        pixels = np.indices(shape).reshape(2, -1).T - (np.array(shape) - 1) / 2

        def passed(view, pixels, offsets):
            lengths = tracer.lengths(view, pixels, offsets).reshape(-1, tracer.count)
            shares, hit = np.ones(len(lengths), np.float32), np.flatnonzero(lengths @ table[:, 0])
            shares[hit] = np.exp(-np.dot(lengths[hit], table).clip(max=60)) @ weights
            return shares.reshape(-1, len(offsets)).mean(axis=1)

        images = np.empty((len(views), *shape), np.float32)
        for image, view in zip(images, views, strict=True):
            image[:] = passed(view, pixels, lattice(5, (1, 2))).reshape(shape)
            # A few rays would leave steps along edges that are larger than the noise.
            sharp = np.abs(ndimage.laplace(np.sqrt(image))) > 0.01
            image[sharp] = passed(view, pixels[sharp.ravel()], lattice(21, (1, 13)))
        return images

    def readings(self, primary, random):
        """What the panel reads, with air at `level`."""
        beam = _blurred(primary, self.spot)
        if self.scatter:
            # What is scattered once grows with the path, and is then absorbed like the rest.
            haze = _spread(-beam * np.log(beam), beam.shape[1] / 5)
            behind = beam < 1 - 0.3 * (1 - np.quantile(beam[:, ::3, ::3], 0.02))
            beam = beam + haze * (self.scatter / np.median(haze[behind] / beam[behind]))
        # The scintillator spreads the light after the photons are drawn, so it smooths their noise too.
        light = _blurred(random.poisson(self.photons * beam).astype(np.float32), self.blur)
        light += self.tails * ((_spread(light, 5) + _spread(light, 15)) / 2 - light)
        count, rows, columns = light.shape
        light *= random.normal(1, self.flicker, (count, 1, 1))
        light *= random.normal(1, self.gains, (rows, columns)) * random.normal(1, self.gains / 2, columns)
        light += self.electronic * random.standard_normal(light.shape, np.float32)
        return light * np.float32(self.level / self.photons)


def _blurred(images, sigma):
    return ndimage.gaussian_filter(images, sigma, mode="nearest", axes=(1, 2))


def _spread(images, sigma):
    """`_blurred` as two matrix products, which is faster for wide kernels."""
    down, across = (
        ndimage.gaussian_filter1d(np.eye(n, dtype=np.float32), sigma, axis=0, mode="nearest") for n in images.shape[1:]
    )
    return down @ images @ across.T
