"""The formats that come with ctsdk. They register through the hook, as a vendor's would.

Each imports its reader or writer on use, so that a command loads only the libraries of the formats that it meets.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from ctsdk.hooks import hookimpl
from ctsdk.interfaces.format import Format

if TYPE_CHECKING:
    from ctsdk import Acquisition, Plan, Volume
    from ctsdk.formats.poses import Pitch, Shape


def _mentions(path: Path, word: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return word in file.read(4096)


class Nifti(Format):
    """NIfTI volumes, for 3D Slicer and ITK."""

    name, holds, extensions = "nifti", "volume", (".nii.gz", ".nii")

    def read(self, path: Path) -> "Volume":
        from ctsdk.formats.nifti import read_nifti

        return read_nifti(path)

    def write(self, path: Path, value: "Volume") -> None:
        from ctsdk.formats.nifti import write_nifti

        write_nifti(path, value)


class Tiff(Format):
    """TIFF stacks for Fiji; also reads a folder of TIFF or PNG slices."""

    name, holds, extensions = "tiff", "volume", (".tif", ".tiff")

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        from ctsdk.formats.images import image_files

        return path.is_file() or (bool(image_files(path)) and not any(path.glob("*.dcm")))

    def read(self, path: Path) -> "Volume":
        from ctsdk.formats.arrays import read_tiff

        return read_tiff(path)

    def write(self, path: Path, value: "Volume") -> None:
        from ctsdk.formats.arrays import write_tiff

        write_tiff(path, value)


class Npy(Format):
    """A volume's bare values, as a NumPy array."""

    name, holds, extensions = "npy", "volume", (".npy",)

    def read(self, path: Path) -> "Volume":
        from ctsdk.formats.arrays import read_npy

        return read_npy(path)

    def write(self, path: Path, value: "Volume") -> None:
        from ctsdk.formats.arrays import write_npy

        write_npy(path, value)


class Vgi(Format):
    """A .vgi header and its .vol file, for VGSTUDIO."""

    name, holds, extensions, companions = "vgi", "volume", (".vgi", ".vol"), (".vgi", ".vol")

    def read(self, path: Path) -> "Volume":
        from ctsdk.formats.vgi import read_vgi

        return read_vgi(path)

    def write(self, path: Path, value: "Volume") -> None:
        from ctsdk.formats.vgi import write_vgi

        write_vgi(path, value)


class Dicom(Format):
    """A DICOM CT series: a folder with a file for each slice."""

    name, holds, extensions = "dicom", "volume", (".dcm",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        from itertools import islice

        from pydicom.misc import is_dicom

        return path.is_file() or any(file.is_file() and is_dicom(file) for file in islice(path.rglob("*"), 200))

    def read(self, path: Path) -> "Volume":
        from ctsdk.formats.dicom_series import read_dicom

        return read_dicom(path)

    def write(self, path: Path, value: "Volume") -> None:
        from ctsdk.formats.dicom_export import write_series

        write_series(path, value)


class Poses(Format):
    """A table of views in the order of ASTRA's cone_vec, with positions and quaternions for robots."""

    name, holds, extensions = "poses", "plan", (".csv", ".tsv")

    def read_geometry(self, path: Path, detector_shape: "Shape", pixel_size: "Pitch") -> "Acquisition":
        from ctsdk.data.acquisition import Acquisition
        from ctsdk.formats.poses import read_views

        return Acquisition(read_views(path, detector_shape, pixel_size))

    def write(self, path: Path, value: "Plan") -> None:
        from ctsdk.formats.poses import write_plan_csv

        write_plan_csv(path, value)


class Matrices(Poses):
    """A 3 x 4 projection matrix for each view, as text or as a NumPy array."""

    name, extensions = "matrices", (".txt", ".npy")

    def write(self, path: Path, value: "Plan") -> None:
        from ctsdk.formats.poses import write_matrices

        write_matrices(path, value)


class Rtk(Format):
    """RTK's geometry XML."""

    name, holds, extensions = "rtk", "plan", (".xml",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _mentions(path, b"<RTKThreeDCircularGeometry")

    def read_geometry(self, path: Path, detector_shape: "Shape", pixel_size: "Pitch") -> "Acquisition":
        from ctsdk.formats.rtk import read_rtk

        return read_rtk(path, detector_shape, pixel_size)

    def write(self, path: Path, value: "Plan") -> None:
        from ctsdk.formats.rtk import write_rtk

        write_rtk(path, value)


class OpenCT(Format):
    """OpenCT's JSON for free trajectories, which VGSTUDIO reads."""

    name, holds, extensions = "openct", "plan", (".json",)

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _mentions(path, b"OpenCTJSON")

    def read_geometry(self, path: Path, detector_shape: "Shape", pixel_size: "Pitch") -> "Acquisition":
        from ctsdk.formats.openct import read_openct

        return read_openct(path)

    def write(self, path: Path, value: "Plan") -> None:
        from ctsdk.formats.openct import write_openct

        write_openct(path, value)


class Nikon(Format):
    """The .xtekct file of a Nikon scan."""

    name, holds, extensions = "nikon", "plan", (".xtekct",)

    def read_geometry(self, path: Path, detector_shape: "Shape", pixel_size: "Pitch") -> "Acquisition":
        from ctsdk.formats.nikon import read_nikon

        return read_nikon(path, detector_shape)


@hookimpl
def ctsdk_formats() -> list[type[Format]]:
    return [Nifti, Tiff, Npy, Vgi, Dicom, Poses, Matrices, Rtk, OpenCT, Nikon]
