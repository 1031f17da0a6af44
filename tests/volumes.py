"""Volumes as a reconstruction gives them, made from `solids` alone: blurred, cupped, noisy, and with an offset."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import solids

AIR, CONTRAST = 900.0, 4000.0


def turned(body, degrees, shift=(0, 0, 0)):
    turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return [solids.replace(s, center=turn @ s.center + shift, axes=s.axes @ turn.T) for s in body]


def shares(body, shape, voxel):
    """On a grid centred on the origin."""
    return solids.fractions(body, -voxel * (np.array(shape[::-1]) - 1) / 2, shape, voxel)


def degraded(filled, random, blur=0.8, noise=0.05, cupping=0.12, grain=0.0):
    """Cupping grows with the depth, fastest at the surface. `grain` is the voxels over which the noise is alike."""
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(filled > 0.5))
    values = ndimage.gaussian_filter(filled * (1 - cupping * (1 - (1 - depth / depth.max()) ** 2)), blur)
    speckle = ndimage.gaussian_filter(random.standard_normal(filled.shape), grain)
    return (AIR + CONTRAST * (values + noise * speckle / speckle.std())).astype(np.float32)


def scattered_pores(body, diameters, random, gap, reach):
    """Balls with `gap` mm of material around each, within `reach` mm of the origin along each axis."""
    pores, shell = [], random.normal(size=(300, 3))
    shell /= np.linalg.norm(shell, axis=1, keepdims=True)
    for diameter in sorted(diameters, reverse=True):
        for center in random.uniform(-reach, reach, (20_000, 3)):
            apart = all(np.linalg.norm(center - p.center) > p.half[0] + diameter / 2 + gap for p in pores)
            if apart and solids.inside(body, center + np.vstack([shell, shell / 2]) * (diameter / 2 + gap)).all():
                pores.append(-solids.ball(center, diameter))
                break
    return pores


def surface_errors(body, points, reach):
    """The distance from each point to the true surface: the radius at which a sphere around it first meets that."""
    directions = np.random.default_rng(0).normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    start, low, high = solids.inside(body, points), np.zeros(len(points)), np.full(len(points), float(reach))
    for _ in range(9):
        middle = (low + high) / 2
        met = (solids.inside(body, points[:, None] + middle[:, None, None] * directions) != start[:, None]).any(axis=1)
        low, high = np.where(met, low, middle), np.where(met, middle, high)
    return high
