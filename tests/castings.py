"""Six parts, sound or flawed, scanned by `solids` and so without ctsdk's simulator.

Tune on the `TUNING` parts only: the `HELD_OUT` ones tell whether a method works on parts that it has not met.
Positions are in the model's frame, and sizes are those before the part's own error of up to 0.3%.
"""

import zlib
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

import ctsdk
from solids import CORNERS, VOID, Rig, Solid, ball, box, cylinder, ellipsoid, fractions, frame, inside, slab

SHAPE = (150, 180)
DISTANCE, MAGNIFICATION = 650, 3  # the source is so many pixels from the part

ALUMINIUM, STEEL, ACETAL = ("Al", 2.7), ("Fe", 7.85), ("CH2O", 1.41)
COPPER, TITANIUM, GLASS = ("Cu", 8.96), ("Ti", 4.5), ("SiO2", 2.5)
FOAM, ACRYLIC = ("C8H8", 0.06), ("C5H8O2", 1.19)
RIGS = {
    ALUMINIUM: Rig(150, (COPPER, 0.5), 50_000),
    STEEL: Rig(240, (COPPER, 1.5), 120_000),
    ACETAL: Rig(80, (ALUMINIUM, 1.5), 40_000),
}
INCLUSIONS = {ALUMINIUM: (TITANIUM, STEEL), STEEL: (("Mo", 10.2), ("WC", 15.6)), ACETAL: (GLASS, STEEL)}
HOLDERS = {ALUMINIUM: (STEEL, ACRYLIC), STEEL: (ALUMINIUM, TITANIUM), ACETAL: (ALUMINIUM, GLASS)}


@dataclass(frozen=True, eq=False)
class Casting:
    """Solids overlap, and cuts overshoot, by enough that wrong walls open no gaps and leave no skins."""

    material: tuple[str, float]
    pixel: float  # at the part
    defect_size: float
    base: list[Solid]
    lugs: list[Solid]  # any of these may be lost
    bores: list[Solid]  # and any of these left undrilled

    @property
    def body(self):
        return [*self.base, *self.lugs, *self.bores]

    @cached_property
    def voxels(self):
        """The fractions, the centre of the first voxel, and its size."""
        voxel = round(0.7 * self.pixel, 3)
        corners = np.concatenate([solid.points(CORNERS) for solid in self.body if solid.material != VOID])
        origin = corners.min(axis=0) - 2.3 * voxel  # so that no face lies just between two voxels
        shape = np.ceil((corners.max(axis=0) - origin) / voxel).astype(int)[::-1] + 3
        return fractions(self.body, origin, shape, voxel), origin, voxel

    @cached_property
    def surface(self):
        """A tree of points on the surface, about a voxel apart, and their outward normals."""
        shares, origin, voxel = self.voxels
        indices, _, normals, _ = marching_cubes(shares, 0.5)
        points, normals = origin + voxel * indices[:, ::-1], normals[:, ::-1].astype(float)
        for halving in range(2, 9):  # onto the exact surface
            points += normals * np.where(inside(self.body, points), voxel, -voxel)[:, None] / 2**halving
        return KDTree(points), normals

    @cached_property
    def interior(self):
        """Points spread evenly through the material, and their depths."""
        points = np.random.default_rng(0).uniform(self.surface[0].mins, self.surface[0].maxes, (30_000, 3))
        points = points[inside(self.body, points)]
        return points, self.depth(points)

    def depth(self, points):
        return self.surface[0].query(points)[0]

    def buries(self, points, cover):
        if not inside(self.body, points).all():
            return False
        return np.isinf(self.surface[0].query(points, distance_upper_bound=cover)[0]).all()

    def site(self, random, depth):
        """A random point at least so deep."""
        points, depths = self.interior
        return random.choice(points[depths >= depth])

    def patch(self, random, radius, sag):
        """A point of the surface, and its normal, around which it stays within `sag` of a plane."""
        tree, normals = self.surface
        while True:
            i = random.integers(tree.n)
            around = tree.data[tree.query_ball_point(tree.data[i], radius)] - tree.data[i]
            if np.abs(around @ normals[i]).max() < sag:
                return tree.data[i], normals[i]

    def outermost(self, random, direction):
        points = self.surface[0].data
        heights = points @ direction
        return random.choice(points[heights > heights.max() - 0.02 * self.pixel])


def _upright(x, y, low, high, diameter):
    return cylinder((x, y, low), (x, y, high), diameter)


PARTS = {
    "flange": Casting(
        ALUMINIUM,
        pixel=0.42,
        defect_size=1.9,
        base=[
            _upright(0, 0, -11, -3, 49),
            _upright(0, 0, -8, 13, 29),
            -_upright(1.5, 0, -14, 16, 9),
            -box((21, -15, -14), (28, 15, 0)),
        ],
        lugs=[cylinder((-3, 10, 7), (-6, 20, 7), 7)],
        bores=[
            -_upright(x, y, -14, 0, diameter)
            for x, y, diameter in ((12.5, 14.5, 4.6), (-17, 9, 4.6), (-12, -15, 5), (9, -17, 4.6))
        ],
    ),
    "shaft": Casting(
        STEEL,
        pixel=0.3,
        defect_size=1.4,
        base=[
            _upright(0, 0, -7, 7, 19),
            _upright(0, 0, -18, 0, 13),
            _upright(0, 0, 0, 14, 11),
            -box((4, -2, -21), (9, 2, -9.5)),
        ],
        lugs=[_upright(0.8, -0.5, 12, 18.5, 5)],
        bores=[-cylinder((-4, -8, 10.5), (4, 8, 10.5), 3.4), -_upright(-1, 0.5, -21, -11, 3.6)],
    ),
    "housing": Casting(
        ACETAL,
        pixel=0.5,
        defect_size=2.2,
        base=[
            box((-22, -16, -13), (22, 16, 13)),
            -box((-19, -13, -9.5), (7, 13, 17)),
            -box((0, 1, -9.5), (19, 13, 17)),
        ],
        lugs=[cylinder((-10, -14.5, 3), (-10, -22, 3), 8), box((-28, -3, -11), (-20.5, 8, -5))],
        bores=[-cylinder((6, 10, 2), (6, 19, 2), 8), -_upright(-9, 4, -16, -6, 6)],
    ),
    "bracket": Casting(
        STEEL,
        pixel=0.32,
        defect_size=1.5,
        base=[
            box((-10, -1, -8), (12, 3, 10)),
            -slab((10, 0, 10), (1, 0, 1), 22, 60),  # leaves a triangle of the rib
            box((-13, -10, -11), (13, 10, -3.5)),
            box((-13, -10, -11), (-6, 10, 12)),
        ],
        lugs=[cylinder((-11, -3, 3), (-17.5, -3, 3), 5)],
        bores=[-_upright(8.5, -6, -14, 0, 4), -cylinder((-16, 6.5, 7.5), (-3, 6.5, 7.5), 3.6)],
    ),
    "conrod": Casting(
        ALUMINIUM,
        pixel=0.5,
        defect_size=2.2,
        base=[
            box((-12, -7, -5.5), (23, 7, 5.5)),
            -box((1, -3.5, 3), (13, 3.5, 9)),
            _upright(-17, 0, -8, 8, 30),
            _upright(23.5, 1, -7, 7, 17),
            -_upright(-17, 0, -11, 11, 17),
        ],
        lugs=[box((-22, 12, -4), (-13, 21, 5))],
        bores=[-_upright(23.5, 1, -10, 10, 7), -cylinder((-17, -5, 1), (-20, -18, 1), 5)],
    ),
    "manifold": Casting(
        ACETAL,
        pixel=0.46,
        defect_size=2.0,
        base=[box((-20, -15, -13), (20, 15, 11)), -box((12, 7, 4), (24, 19, 15))],
        lugs=[_upright(-11, -7, 8, 17, 8)],
        bores=[
            -cylinder((-23, 6, -5), (23, 6, -5), 7),
            -cylinder((9, -18, -4), (9, 7, -4), 5.5),
            -_upright(-6, 6, -5, 14, 5),
        ],
    ),
}
TUNING, HELD_OUT = ("flange", "shaft", "housing"), ("bracket", "conrod", "manifold")


@dataclass
class Made:
    """A part as it came out. The solids' materials count on from the part's own, through `others`."""

    body: list[Solid]
    truth: list[dict] = field(default_factory=list)
    others: tuple = ()


def _direction(random):
    return frame(random.normal(size=3))[2]


def _least(random, low, high):
    """Mostly near `low`, where a defect is hardest to find."""
    return low + (high - low) * random.random() ** 2


def _pick(random, items):
    return items[random.integers(len(items))]


def _truth(kind, position, length, volume, depth):
    """`depth` is that of the centre, or 0 for what reaches the surface. `diameter` is a ball's of that volume."""
    sizes = {"length": length, "volume": volume, "depth": depth, "diameter": np.cbrt(6 * volume / np.pi)}
    return {"kind": kind, "position": np.asarray(position).tolist()} | {key: float(mm) for key, mm in sizes.items()}


def _round(part, kind, center, diameter):
    return _truth(kind, center, diameter, np.pi / 6 * diameter**3, part.depth(center))


def _span(points):
    """The longest extent, to within 1%."""
    directions = Rotation.random(400, np.random.default_rng(0)).apply((0, 0, 1))
    return np.ptp(points[:: len(points) // 20_000 + 1].astype(np.float32) @ directions.T.astype(np.float32), 0).max()


def _changed(part, body, kind, within):
    """The part with the truth about how `body` differs from it, sampled in the box of the solid `within`."""
    points = within.points(np.random.default_rng(0).uniform(-1, 1, (200_000, 3)))
    differs = inside(body, points) != inside(part.body, points)
    points = points[differs]
    center, volume = points.mean(axis=0), 8 * within.half.prod() * differs.mean()
    return Made(body, [_truth(kind, center, _span(points), volume, part.depth(center) if kind == "pore" else 0)])


def _pore(part, random):
    diameter = _least(random, 1, 2.5) * part.defect_size
    center = part.site(random, diameter / 2 + 1.5 * part.pixel)
    return Made([*part.body, -ball(center, diameter)], [_round(part, "pore", center, diameter)])


def _inclusion(part, random):
    diameter = _least(random, 1, 2) * part.defect_size
    center = part.site(random, diameter / 2 + 1.5 * part.pixel)
    truth = _round(part, "inclusion", center, diameter)
    return Made([*part.body, ball(center, diameter).of(1)], [truth], (_pick(random, INCLUSIONS[part.material]),))


def _wormhole(part, random):
    diameter, length = random.uniform((0.6, 4), (1, 8)) * part.defect_size
    cover = diameter / 2 + 1.5 * part.pixel
    while True:
        steps = _direction(random) + 0.2 * random.normal(size=(3, 3))
        steps *= length / 3 / np.linalg.norm(steps, axis=1, keepdims=True)
        bends = part.site(random, cover) + np.cumsum([np.zeros(3), *steps], axis=0)
        if part.buries(np.linspace(bends[:-1], bends[1:], 10), cover):
            break
    hole = [-cylinder(*bends[i : i + 2], diameter) for i in range(3)] + [-ball(bend, diameter) for bend in bends]
    within = box(bends.min(axis=0), bends.max(axis=0)).grown(diameter / 2)
    return _changed(part, part.body + hole, "pore", within)


def _crack(part, random):
    opening, cover = _least(random, 0.5, 1) * part.pixel, 2 * part.pixel
    turns = np.linspace(0, 2 * np.pi, 40)
    disc = np.concatenate([r * np.column_stack([np.cos(turns), np.sin(turns), 0 * turns]) for r in (1, 0.7, 0.35)])
    points, depths = part.interior
    while True:
        # Many places for each orientation, or those that fit most easily would prevail.
        width, normal = _least(random, 10, 14), _direction(random)
        centers = random.choice(points[depths > cover], 300)
        sheets = centers[:, None] + width / 2 * disc @ frame(normal)
        for i in np.flatnonzero(inside(part.body, sheets).all(axis=1)):
            if part.buries(sheets[i], cover):
                sheet = cylinder(centers[i] - normal * opening / 2, centers[i] + normal * opening / 2, width)
                truth = _truth("crack", centers[i], width, np.pi / 4 * width**2 * opening, part.depth(centers[i]))
                return Made([*part.body, -sheet], [truth])


def _cut(part, random):
    opening = _least(random, 0.5, 1) * part.pixel
    gap = slab(part.site(random, 2 * part.defect_size), _direction(random), opening, 280 * part.pixel)
    return _changed(part, [*part.body, -gap], "crack", gap)


def _cluster(part, random):
    porosity, room = 0.05, part.interior[1].max() - 1.6 * part.pixel
    radius = min(np.cbrt(_least(random, 2, 4) / porosity) * part.defect_size / 2, room)
    void = porosity * 4 / 3 * np.pi * radius**3
    center = part.site(random, radius + 1.5 * part.pixel)
    places, sizes = np.empty((0, 3)), np.empty(0)
    while (volume := np.pi / 6 * np.sum(sizes**3)) < void:
        place, size = random.uniform(-radius, radius, 3), random.uniform(0.5, 1.1) * part.pixel
        if place @ place < radius**2 and (np.linalg.norm(places - place, axis=1) > (sizes + size) / 2).all():
            places, sizes = np.vstack([places, place]), np.append(sizes, size)
    holes = [-ball(center + place, size) for place, size in zip(places, sizes, strict=True)]
    return Made(part.body + holes, [_truth("cluster", center, 2 * radius, volume, part.depth(center))])


def _cavity(part, random):
    diameter = _least(random, 1.2, 2.5) * part.defect_size
    point, normal = part.patch(random, diameter / 2, diameter / 12)
    hole = ball(point - normal * random.uniform(0.05, 0.25) * diameter, diameter)  # its mouth is 0.87 of that or more
    return _changed(part, [*part.body, -hole], "missing", hole)


def _corner(part, random):
    # Even beneath three faces, a chip of this radius is deeper than the defect size.
    chip = ball(part.outermost(random, _direction(random)), 2 * _least(random, 1.8, 2.8) * part.defect_size)
    return _changed(part, [*part.body, -chip], "missing", chip)


def _without(part, solid, kind):
    return _changed(part, [other for other in part.body if other is not solid], kind, solid)


def _lost(part, random):
    return _without(part, _pick(random, part.lugs), "missing")


def _undrilled(part, random):
    return _without(part, _pick(random, part.bores), "extra")


def _boss(part, random):
    diameter, height = random.uniform((2, 1.3), (3, 2.2)) * part.defect_size
    while True:
        point, normal = part.patch(random, diameter / 2, 1.5 * part.pixel)
        top = point + height * normal
        if not inside(part.body, top) and part.depth(top) > 0.95 * height:
            boss = cylinder(point - 2 * part.pixel * normal, top, diameter)
            return _changed(part, [*part.body, boss], "extra", boss)


def _plain(part, random):
    return Made(part.body)


def _walls(part, random):
    offset = random.choice((-1, 1)) * random.uniform(0.4, 1) * part.pixel
    return Made([solid.grown(-offset if solid.material == VOID else offset) for solid in part.body])


def _faces(part, random):
    body, points = part.body, part.surface[0].data[::20]
    normals, moved = part.surface[1][::20], set()
    probes = points + 0.3 * part.pixel * np.stack([normals, -normals])
    while len(moved) < 2:
        i, axis, side = random.integers(len(body)), random.integers(3), random.choice((-1, 1))
        solid, offset = body[i], random.choice((-1, 1)) * random.uniform(0.2, 0.45) * part.defect_size
        if axis < solid.curved:
            solid = solid.grown(offset * (np.arange(3) < solid.curved))
        else:
            solid = solid.grown(offset / 2 * np.eye(3)[axis])
            solid = replace(solid, center=solid.center + side * offset / 2 * solid.axes[axis])
        changed = [*body[:i], solid, *body[i + 1 :]]
        differs = (inside(changed, probes) != inside(body, probes)).any(axis=0)
        # The face must show. And two faces that meet must not add up to a defect.
        untouched = (inside(body, probes) == inside(part.body, probes)).all(axis=0)
        if i not in moved and differs.sum() > 10 and untouched[differs].all():
            body, moved = changed, moved | {i}
    return Made(body)


def _rough(part, random):
    marks, places, radii = [], np.empty((0, 3)), np.empty(0)
    for _ in range(900):
        radius, height = random.uniform((1, 0.2), (3, 0.45)) * part.pixel
        point, normal = part.patch(random, radius + part.pixel / 2, part.pixel / 4)
        if (np.linalg.norm(places - point, axis=1) > radii + radius).all():
            places, radii = np.vstack([places, point]), np.append(radii, radius)
            marks.append(ellipsoid(point, (2 * radius, 2 * radius, 2 * height), normal).of(_pick(random, (0, VOID))))
    return Made(part.body + marks)


def _fixture(part, random):
    """Each piece lies beyond a plane that touches the part, so none cuts into it."""
    pixel, up = part.pixel, np.array([0, 0, 1.0])
    floor = part.outermost(random, -up)[2]
    support = _upright(0, 0, floor - random.uniform(15, 60) * pixel, floor, random.uniform(70, 130) * pixel)
    side = random.choice((-1, 1)) * np.eye(3)[random.integers(2)]
    if random.random() < 0.5:  # a rod that runs out of the field of view
        diameter = random.uniform(7, 12) * pixel
        middle = part.outermost(random, side) + diameter / 2 * side
        holders = [cylinder(middle - 200 * pixel * up, middle + 200 * pixel * up, diameter)]
    else:  # the two jaws of a clamp
        thickness, width = random.uniform((6, 15), (10, 28)) * pixel
        holders = [
            slab(part.outermost(random, way) + thickness / 2 * way, way, thickness, width) for way in (side, -side)
        ]
    others = _pick(random, (FOAM, ACRYLIC)), _pick(random, HOLDERS[part.material])
    return Made([*part.body, support.of(1), *(holder.of(2) for holder in holders)], others=others)


DEFECTIVE = {
    "pore": _pore,
    "wormhole": _wormhole,
    "inclusion": _inclusion,
    "crack": _crack,
    "cut": _cut,
    "cluster": _cluster,
    "cavity": _cavity,
    "corner": _corner,
    "lost": _lost,
    "undrilled": _undrilled,
    "boss": _boss,
}
SOUND = {"plain": _plain, "walls": _walls, "faces": _faces, "rough": _rough, "fixture": _fixture}


def _views(random, path, count, pixel):
    steps = np.arange(count)
    if path == "sphere":
        azimuth, elevation = steps * np.pi * (3 - np.sqrt(5)), np.arcsin((2 * steps + 1) / count - 1)
    else:
        # Opposite views would show nearly the same, so an even number of them leaves a gap.
        azimuth, elevation = steps * 2 * np.pi / (count | 1), np.zeros(count)
    tilt = Rotation.from_euler("xz", (random.uniform(15, 40) * (path == "tilted"), random.uniform(0, 360)), True)
    turns = (tilt * Rotation.from_euler("yz", np.column_stack([-elevation, azimuth]))).as_matrix()
    first = [(DISTANCE, 0, 0), (DISTANCE * (1 - MAGNIFICATION), 0, 0), (0, MAGNIFICATION, 0), (0, 0, -MAGNIFICATION)]
    return pixel * np.array(first) @ turns.swapaxes(1, 2)


def _random(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


class Raw(NamedTuple):
    """A scan before ctsdk has seen it. `conditions` are what was drawn for it, and hold only JSON's types."""

    readings: np.ndarray
    views: np.ndarray  # the nominal ones
    truth: list[dict]
    conditions: dict


def _scanned(name, made, random):
    part = PARTS[name]
    path, count = _pick(random, ("circle", "tilted", "sphere")), int(random.integers(25, 41))
    views = _views(random, path, count, part.pixel)
    ranges = {
        "level": (20_000, 60_000),
        "spot": (0.2, 0.6),
        "scatter": (0, 0.4),
        "blur": (0.5, 2),
        "tails": (0, 0.12),
        "flicker": (0, 0.015),
        "gains": (0, 0.004),
        "electronic": (2, 6),
    }
    rig = replace(RIGS[part.material], **{key: random.uniform(*limits) for key, limits in ranges.items()})
    shift, turn = _direction(random) * random.uniform(0.2, 1), _direction(random) * random.uniform(0.4, 2)
    scale, stated = random.uniform(0.997, 1.003), random.random() < 0.5
    rotation = Rotation.from_rotvec(turn, degrees=True).as_matrix()
    mounted = [
        replace(s, center=scale * rotation @ s.center + shift, axes=s.axes @ rotation.T, half=scale * s.half)
        for s in made.body
    ]
    readings = rig.readings(rig.primary(mounted, (part.material, *made.others), views, SHAPE), random)
    mounting = {"shift": shift.tolist(), "turn": turn.tolist(), "scale": scale}
    drawn = {"path": path, "views": count, "stated": stated, "others": [formula for formula, _ in made.others]}
    return Raw(readings, views, made.truth, asdict(rig) | mounting | drawn)


def raw_case(part, kind, seed):
    made = (DEFECTIVE | SOUND)[kind](PARTS[part], _random("part", part, kind, seed))
    return _scanned(part, made, _random("rig", part, kind, seed))


def raw_pores(part, seed, diameter, count):
    casting, random, centers = PARTS[part], _random("pores", part, seed), []
    points, depths = casting.interior
    spacing = max(3 * diameter, diameter + 12 * casting.pixel)
    free = points[depths >= diameter / 2 + 1.5 * casting.pixel]
    while len(free) and len(centers) < count:
        centers.append(random.choice(free))
        free = free[np.linalg.norm(free - centers[-1], axis=1) > spacing]
    body = casting.body + [-ball(center, diameter) for center in centers]
    truth = [_round(casting, "pore", center, diameter) for center in centers]
    return _scanned(part, Made(body, truth), _random("rig", part, "plain", seed))


class Case(NamedTuple):
    """For `ctsdk.inspect(scan, model, **options)`. `truth` has a dict for each defect."""

    scan: ctsdk.Scan
    model: ctsdk.Part
    options: dict
    truth: list[dict]
    conditions: dict


def as_model(part, shares, origin, voxel):
    grid = ctsdk.Grid.from_origin(shares.shape, float(voxel), origin)
    return ctsdk.Part(shares[None], grid, (ctsdk.Material(*PARTS[part].material),))


@cache
def model(part):
    return as_model(part, *PARTS[part].voxels)


def imported(part, raw, cad=None):
    """The `Case` of a `Raw` scan. `cad` saves making the model."""
    drawn, pixel, scanner = raw.conditions, PARTS[part].pixel, None
    if drawn["stated"]:
        (formula, _), mm = drawn["filter"]
        scanner = ctsdk.Scanner(
            voltage=drawn["voltage"],
            filters={formula: mm},
            photons=drawn["photons"],
            source_to_isocenter=DISTANCE * pixel,
            source_to_detector=DISTANCE * MAGNIFICATION * pixel,
            detector_shape=SHAPE,
            pixel_size=MAGNIFICATION * pixel,
        )
    views = ctsdk.Trajectory.from_vectors(raw.views.reshape(-1, 12), SHAPE)
    scan = ctsdk.import_scan(raw.readings, views, flat=drawn["level"], scanner=scanner)
    return Case(scan, cad or model(part), {"defect_size": PARTS[part].defect_size}, raw.truth, drawn)


def case(part, kind, seed=0):
    """One of the `PARTS`, of a kind in `DEFECTIVE` or `SOUND`."""
    return imported(part, raw_case(part, kind, seed))


def pores(part, seed, diameter, count):
    """The "plain" case of this seed with buried pores, well apart. There are fewer if `count` do not fit."""
    return imported(part, raw_pores(part, seed, diameter, count))
