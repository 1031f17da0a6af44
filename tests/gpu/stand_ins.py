"""ASTRA's and TIGRE's GPU calls on the CPU, each from that library's own conventions and none from ours.

They keep the habits that matter: whole lines, one stepping axis, rays that end early, and the weights.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import astra
import numpy as np
from astra import experimental
from astra.log import AstraError
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from gpu.pretend import host_view, on_gpu


def _linear(values, indices):
    """As a texture with a border of zeros."""
    return map_coordinates(values, np.nan_to_num(indices, nan=-9).clip(-9, 1e6), order=1, mode="grid-constant")


def _pixels(detector, u, v, rows, cols):
    r, c = np.mgrid[:rows, :cols].reshape(2, -1, 1)
    return detector + (c - (cols - 1) / 2) * u + (r - (rows - 1) / 2) * v


def _landed(image, points, source, detector, u, v):
    """The value on which each point lands, also from behind the source, and the point's share of the way."""
    across, down, share = np.linalg.solve(np.column_stack([u, v, detector - source]), (points - source).T)
    middle = (np.array(image.shape)[:, None] - 1) / 2
    return _linear(image, np.stack([down, across]) / share + middle), share


def _centres(shape, spacing):
    return (np.indices(shape).reshape(3, -1).T - (np.array(shape) - 1) / 2)[:, ::-1] * spacing


class Astra:
    """Reads the geometry back from the real ASTRA, which also judges the arrays."""

    def __init__(self, patch):
        self.calls, self.linked, self.out_of_memory = [], {}, False
        self._link, self._delete = astra.data3d.link, astra.data3d.delete
        patch.setattr(astra, "use_cuda", lambda: True)
        patch.setattr(astra, "set_gpu_index", lambda index: None)
        patch.setattr(astra.data3d, "link", self.link)
        patch.setattr(astra.data3d, "delete", self.delete)
        patch.setattr(experimental, "do_composite_FP", self.forward)
        patch.setattr(experimental, "do_composite_BP", self.back)

    def link(self, kind, geometry, tensor):
        assert on_gpu(tensor)
        number = self._link(kind, geometry, host_view(tensor))
        self.linked[number] = host_view(tensor)
        return number

    def delete(self, number):
        self._delete(number)
        del self.linked[number]

    def _open(self, projector, volume_ids, projection_ids):
        if self.out_of_memory:
            raise AstraError("Failed to perform FP: Error allocating GPU memory")
        assert astra.projector3d.is_cuda(projector)
        grid, views = map(astra.data3d.get_geometry, volume_ids + projection_ids)
        volume, projections = map(self.linked.get, volume_ids + projection_ids)
        low, high = (np.array([grid["options"][f"Window{end}{a}"] for a in "XYZ"]) for end in ("Min", "Max"))
        vectors = np.reshape(views["Vectors"], (-1, 4, 3)) - [(low + high) / 2, (low + high) / 2, [0] * 3, [0] * 3]
        self.calls.append(len(vectors))
        return volume, projections, (high - low) / volume.shape[::-1], vectors

    def forward(self, projector, volume_ids, projection_ids):
        volume, out, spacing, vectors = self._open(projector, volume_ids, projection_ids)
        counts = np.array(volume.shape[::-1])
        for view, (source, detector, u, v) in enumerate(vectors / spacing):
            axis, rays = np.abs(detector - source).argmax(), _pixels(detector, u, v, *out.shape[::2]) - source
            steps = rays / rays[:, [axis]]
            planes = np.arange(counts[axis]) - (counts[axis] - 1) / 2 - source[axis]
            indices = source + planes[:, None, None] * steps + (counts - 1) / 2
            sums = _linear(volume, indices.T[::-1]).sum(axis=1) * np.linalg.norm(steps * spacing, axis=1)
            out[:, view] = sums.reshape(out.shape[::2])

    def back(self, projector, volume_ids, projection_ids):
        out, projections, spacing, vectors = self._open(projector, volume_ids, projection_ids)
        out[:], points = 0, _centres(out.shape, spacing)
        for view, (source, detector, u, v) in enumerate(vectors):
            with np.errstate(all="ignore"):
                values, share = _landed(projections[:, view], points, source, detector, u, v)
                out += (values * spacing.prod() / np.linalg.norm(np.cross(u, v)) / share**2).reshape(out.shape)


def tigre_vectors(geo, angles):
    """(views, 4, 3): source, detector, u and v around the volume's centre, by TIGRE's documented model."""
    turn, tilt = Rotation.from_euler("ZYZ", angles), Rotation.from_euler("xyz", geo.rotDetector)
    origin, zeros = geo.offOrigin[:, ::-1], np.zeros(len(angles))
    source = turn.apply(np.column_stack([geo.DSO, zeros, zeros])) - origin
    detector = turn.apply(np.column_stack([geo.DSO - geo.DSD, geo.offDetector[:, ::-1]])) - origin
    u, v = (turn * tilt).apply([0, geo.dDetector[1], 0]), (turn * tilt).apply([0, 0, geo.dDetector[0]])
    return np.stack([source, detector, u, v], axis=1)


class Tigre:
    """A module `tigre`, as the real one loads only with its CUDA code."""

    def __init__(self, patch, memory):
        self.calls, self._memory = [], memory
        modules = {name: ModuleType(name) for name in ("tigre", "tigre.utilities", "tigre.utilities.gpu")}
        vars(modules["tigre"]).update(Ax=self.forward, Atb=self.back, geometry=SimpleNamespace)
        modules["tigre.utilities.gpu"].GpuIds = lambda: SimpleNamespace(devices=[0, 1])
        for name, module in modules.items():
            module.__spec__ = ModuleSpec(name, None)
            patch.setitem(sys.modules, name, module)
        patch.setattr("ctsdk_tigre.operator.tigre", modules["tigre"])
        patch.setattr("ctsdk_tigre.operator.GpuIds", modules["tigre.utilities.gpu"].GpuIds)
        patch.setattr("ctsdk_tigre.projector.TigreProjector.unsafe", classmethod(lambda cls: None))

    def _open(self, data, geo, angles, gpuids):
        if self._memory.free < self._memory.total / 2:
            raise SystemExit("One (or more) of your GPUs is being heavily used by another program")
        assert type(data) is np.ndarray and data.dtype == np.float32 and gpuids.devices == [0] and geo.mode == "cone"
        assert np.abs(geo.nVoxel * geo.dVoxel - geo.sVoxel).sum() < 1e-6 and not geo.COR.any()
        assert np.abs(geo.nDetector * geo.dDetector - geo.sDetector).sum() < 1e-6
        self.calls.append(len(angles))
        return tigre_vectors(geo, angles), geo.dVoxel[::-1]

    def forward(self, volume, geo, angles, projection_type, gpuids):
        assert projection_type == "interpolated" and volume.shape == tuple(geo.nVoxel)
        (vectors, spacing), counts = self._open(volume, geo, angles, gpuids), geo.nVoxel[::-1]
        out, radius = np.empty((len(angles), *geo.nDetector), np.float32), np.linalg.norm(counts + 2) / 2
        for view, (source, detector, u, v) in enumerate(vectors / spacing):
            rays = _pixels(detector, u, v, *geo.nDetector) - source
            lengths = np.linalg.norm(rays, axis=1, keepdims=True)
            # A ray ends at the detector, or after twice DSO. Steps of a whole voxel spare the tests some time.
            end = min(np.linalg.norm(source) + radius, 2 * geo.DSO[view] / spacing.min())
            way = np.arange(max(np.linalg.norm(source) - radius, 0), end)
            indices = source + way[:, None, None] * rays / lengths + (counts - 1) / 2
            near = (np.abs(indices - (counts - 1) / 2) < (counts + 1) / 2).all(axis=2) & (way[:, None] <= lengths.T)
            values = np.zeros(near.shape)
            values[near] = _linear(volume, indices[near].T[::-1])
            out[view].flat = values.sum(axis=0) * np.linalg.norm(rays / lengths * spacing, axis=1)
        return out

    def back(self, projections, geo, angles, backprojection_type, gpuids):
        assert backprojection_type == "FDK" and projections.shape == (len(angles), *geo.nDetector)
        vectors, spacing = self._open(projections, geo, angles, gpuids)
        out, points = np.zeros(geo.nVoxel, np.float32), _centres(geo.nVoxel, spacing)
        for view, (first, _, _) in enumerate(angles):
            x, y, _ = (points + geo.offOrigin[view, ::-1]).T
            with np.errstate(all="ignore"):
                weights = (geo.DSO[view] / (geo.DSO[view] - x * np.cos(first) - y * np.sin(first))) ** 2
                out += (_landed(projections[view], points, *vectors[view])[0] * weights).reshape(out.shape)
        return out
