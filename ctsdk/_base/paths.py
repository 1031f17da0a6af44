"""Names of files: local paths and URLs."""

import os
import re
from pathlib import Path
from typing import TypeGuard

PathLike = str | os.PathLike[str]


URL = re.compile(r"^([a-z][a-z0-9+]+):[/\\]{1,2}")  # one letter would be a Windows drive


def address(path: PathLike) -> str:
    """A path or URL as it was typed. `Path` folds s3:// to s3:/, and this undoes that.

    Args:
        path: A local path or a URL.

    Returns:
        The text to show in a message, or to hand to fsspec.

    >>> from pathlib import Path
    >>> ctsdk.address(Path("s3://scans/gear.zarr"))
    's3://scans/gear.zarr'
    """
    text = re.sub("^(file|local):/(?!/)", r"\1:///", os.fspath(path))
    return URL.sub(r"\1://", text.replace(os.sep, "/"), count=1) if is_url(text) else text


def is_url(path: PathLike) -> bool:
    return bool(URL.match(os.fspath(path)))


def local_path(path: PathLike) -> str:
    """A file:// URL as the path that it stands for. Anything else is as it was typed."""
    return re.sub(r"^(file|local)://(/(?=[A-Za-z]:))?", "", address(path))


def legible(path: PathLike) -> str:
    """A file's name as text that can be written. Names that are not UTF-8 come from old archives and shares."""
    return os.fsencode(address(path)).decode(errors="backslashreplace")


def suffix(path: PathLike) -> str:
    """The extension that picks a format, in lower case."""
    name = Path(path).name.lower()
    return ".nii.gz" if name.endswith(".nii.gz") else Path(name).suffix


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)
