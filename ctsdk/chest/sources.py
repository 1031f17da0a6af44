"""Finding the CT scans in a folder, and reading one."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import suffix
from ctsdk._base.progress import track
from ctsdk.data.volume import Volume
from ctsdk.io.files import load
from ctsdk.io.formats.dicom_series import find_series, read_series

NIFTI = (".nii", ".nii.gz")


@dataclass(frozen=True)
class Source:
    """A NIfTI file or a DICOM series. All its fields may identify a patient, so none is stored."""

    path: Path  # the file, or the folder of the series
    files: list[Path]
    patient: str

    def read(self) -> Volume:
        if suffix(self.files[0]) in NIFTI:
            return load(self.path, "volume")
        return read_series(self.files, str(self.path))

    def key(self) -> str:
        """Changes when the files do."""
        stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in self.files]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    """In order, through links, and without hidden files or stores."""
    seen = {folder.resolve()}
    for parent, folders, names in os.walk(folder, followlinks=True):
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        visible = sorted(name for name in folders if not name.startswith(".") and suffix(name) != ".zarr")
        targets = {Path(parent, name).resolve(): name for name in visible}
        folders[:] = [name for target, name in targets.items() if target not in seen]
        seen.update(targets)


def find_sources(folder: Path) -> tuple[list[Source], list[Path]]:
    """The scans under a folder, and the DICOM files that cannot be read."""
    files = list(_files(folder))
    sources = [Source(file, [file], str(file)) for file in files if suffix(file) in NIFTI]
    others = [file for file in files if suffix(file) not in NIFTI and file.is_file()]
    series, unreadable = find_series(track(others, "Finding series"))
    sources += [Source(Path(os.path.commonpath([f.parent for f in s.files])), s.files, s.patient) for s in series]
    return sources, unreadable


def read_ct(path: Path) -> Volume:
    """A volume file, or a folder that holds one CT."""
    if not path.is_dir() or suffix(path) == ".zarr":
        if suffix(path) == ".dcm":
            raise CtsdkError(f"{path} is one DICOM file. Give the folder of its series.")
        return load(path, "volume")
    volumes, problems = [], []
    for source in find_sources(path)[0]:
        try:
            volumes.append(source.read())
        except CtsdkError as error:
            problems.append(str(error))
        if len(volumes) > 1:
            raise CtsdkError(f"{path} holds several scans. Give the folder or file of one.")
    if not volumes:
        raise CtsdkError(" ".join([f"{path} holds no usable DICOM series or NIfTI file.", *problems[:3]]))
    return volumes[0]
