"""The formats that come with ctsdk. They register through the hook, as a vendor's would.

Each imports its reader or writer on use, so that a command loads only the libraries of the formats that it meets.
"""

from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ctsdk.data.acquisition import Acquisition, Pitch, Shape
from ctsdk.interfaces.format import Format
from ctsdk.interfaces.hooks import hookimpl


def _on_use(function: str) -> Any:
    """A method that calls "module:name" of this package."""
    return lambda self, *arguments: resolve_name(f"{__package__}.{function}")(*arguments)


def _mentions(path: Path, word: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return word.lower() in file.read(4096).lower()


class Nifti(Format):
    """NIfTI volumes, for 3D Slicer and ITK."""

    name, holds, extensions = "nifti", "volume", (".nii.gz", ".nii")

    read = _on_use("nifti:read_nifti")
    write = _on_use("nifti:write_nifti")


class Tiff(Format):
    """TIFF stacks for Fiji; also reads a folder of TIFF or PNG slices."""

    name, holds, extensions = "tiff", "volume", (".tif", ".tiff")

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        from ctsdk.io.formats.images import JPEG, image_files

        if path.is_file():
            return True
        # JPEGs in a folder of DICOM files are previews.
        return any(file.suffix.lower() not in JPEG for file in image_files(path)) and not any(path.glob("*.dcm"))

    read = _on_use("arrays:read_tiff")
    write = _on_use("arrays:write_tiff")


class Npy(Format):
    """A volume's bare values, as a NumPy array."""

    name, holds, extensions = "npy", "volume", (".npy",)

    read = _on_use("arrays:read_npy")
    write = _on_use("arrays:write_npy")


class Vgi(Format):
    """A .vgi header and its .vol file, for VGSTUDIO."""

    name, holds, extensions, companions = "vgi", "volume", (".vgi", ".vol"), (".vgi", ".vol")

    read = _on_use("vgi:read_vgi")
    write = _on_use("vgi:write_vgi")


class Dicom(Format):
    """A DICOM CT series: a folder with a file for each slice."""

    name, holds, extensions = "dicom", "volume", (".dcm",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        from pydicom.misc import is_dicom

        return path.is_file() or any(file.is_file() and is_dicom(file) for file in islice(path.rglob("*"), 200))

    read = _on_use("dicom_series:read_dicom")
    write = _on_use("dicom_export:write_series")


class Poses(Format):
    """A table of views in the order of ASTRA's cone_vec, with positions and quaternions for robots."""

    name, holds, extensions = "poses", "plan", (".csv", ".tsv")

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return path.is_file() and not RxSolutions.recognizes(path)

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        from ctsdk.io.formats.poses import read_views

        return Acquisition(read_views(path, detector_shape, pixel_size))

    write = _on_use("poses:write_plan_csv")


class Matrices(Poses):
    """A 3 x 4 projection matrix for each view, as text or as a NumPy array."""

    name, extensions = "matrices", (".txt", ".npy")

    write = _on_use("poses:write_matrices")


class Rtk(Format):
    """RTK's geometry XML."""

    name, holds, extensions = "rtk", "plan", (".xml",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _mentions(path, b"<RTKThreeDCircularGeometry")

    read_geometry = _on_use("rtk:read_rtk")
    write = _on_use("rtk:write_rtk")


class OpenCT(Format):
    """OpenCT's JSON for free trajectories, which VGSTUDIO reads."""

    name, holds, extensions = "openct", "plan", (".json",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _mentions(path, b"OpenCTJSON")

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        from ctsdk.io.formats.openct import read_openct

        return read_openct(path)

    write = _on_use("openct:write_openct")


class Nikon(Format):
    """The .xtekct file of a Nikon scan."""

    name, holds, extensions = "nikon", "plan", (".xtekct",)

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        from ctsdk.io.formats.nikon import read_nikon

        return read_nikon(path, detector_shape)


class Waygate(Format):
    """The .pca file of a Waygate (GE phoenix) scan."""

    name, holds, extensions = "waygate", "plan", (".pca",)

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        from ctsdk.io.formats.waygate import read_waygate

        return read_waygate(path, detector_shape)


class Bruker(Format):
    """The .log file of a Bruker SkyScan scan."""

    name, holds, extensions = "bruker", "plan", (".log",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _mentions(path, b"Object to Source (mm)")

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        from ctsdk.io.formats.bruker import read_bruker

        return read_bruker(path, detector_shape)


class RxSolutions(Format):
    """The geom.csv and unireconstruction.xml of an RX Solutions scan."""

    name, holds, extensions = "rx", "plan", (".csv", ".xml")

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _mentions(path, b"Imager Center") or _mentions(path, b"<unireconstruction")

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        from ctsdk.io.formats.rx import read_rx

        return read_rx(path, detector_shape)


@hookimpl
def ctsdk_formats() -> list[type[Format]]:
    return [Nifti, Tiff, Npy, Vgi, Dicom, Poses, Matrices, Rtk, OpenCT, Nikon, Waygate, Bruker, RxSolutions]
