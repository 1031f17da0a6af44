"""NIfTI volumes. Their world is RAS and ours is LPS, so x and y change sign, as in ITK."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import MM_PER_UNIT, Grid

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
TAG = b'{"ctsdk"'


def write_nifti(path: Path, volume: Volume) -> None:
    affine = FLIP @ nibabel.affines.from_matvec(np.diag(volume.grid.spacing), volume.grid.origin)
    image = nibabel.Nifti1Image(np.asarray(volume.data).T, affine, dtype=volume.data.dtype)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = volume.notice.encode()[:79]
    own = {"ctsdk": volume.description()}
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", json.dumps(own).encode()))
    image.to_filename(path)


def read_nifti(path: Path) -> Volume:
    """Only what ctsdk wrote is taken from the header's text, since other text may name a patient."""
    image: Any = nibabel.load(path)
    if len(image.shape) < 3 or any(size != 1 for size in image.shape[3:]):
        raise CtsdkError(f"{path} has shape {image.shape}, but one 3D volume is needed.")
    Grid(image.shape[2::-1], image.header.get_zooms()[2::-1]).require_memory(12, f"Reading {path}")
    data = np.asarray(image.dataobj, dtype=np.float32).reshape(image.shape[:3])
    # Without either transform ITK lays i, j and k along LPS from the origin; nibabel would mirror and centre them.
    oriented = image.header["qform_code"] or image.header["sform_code"]
    affine = FLIP @ image.affine if oriented else np.diag([*image.header.get_zooms()[:3], 1.0])
    affine[:3] *= MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    turn = nibabel.io_orientation(affine)
    affine = affine @ nibabel.orientations.inv_ornt_aff(turn, data.shape)
    data, grid = upright(nibabel.apply_orientation(data, turn), affine)
    comments = (extension.get_content() for extension in image.header.extensions)
    own: Any = next(
        (json.loads(c)["ctsdk"] for c in comments if isinstance(c, bytes) and c.startswith(TAG)), {"unit": None}
    )
    return Volume(data, grid, **own)


def upright(data: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, Grid]:
    """(x, y, z) data and its affine to LPS as (z, y, x) data on a grid; an oblique volume is resampled."""
    spacing = nibabel.affines.voxel_sizes(affine)
    grid = Grid.from_origin(data.shape[::-1], spacing[::-1], affine[:3, 3])
    drift = np.abs(affine[:3, :3] - np.diag(spacing)) @ data.shape
    if np.all(drift < spacing / 20):
        return np.ascontiguousarray(data.T), grid
    from scipy.ndimage import affine_transform

    corners = nibabel.affines.apply_affine(affine, list(product(*((0, size - 1) for size in data.shape))))
    counts = np.ceil(np.ptp(corners, axis=0) / spacing) + 1
    grid = Grid(counts[::-1], spacing[::-1], corners.mean(axis=0))
    grid.require_memory(8, "Straightening an oblique volume")
    to_source = np.linalg.inv(affine) @ nibabel.affines.from_matvec(np.diag(spacing), grid.origin)
    data = affine_transform(data, to_source, output_shape=grid.shape[::-1], order=1, cval=float(data.min()))
    return np.ascontiguousarray(data.T), grid
