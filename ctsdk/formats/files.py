"""Loading and saving, with the format picked by the file's extension."""

from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from ctsdk.errors import CtsdkError, reading
from ctsdk.storage.outputs import PathLike, check_output, staged, suffix

T = TypeVar("T")

# Functions are given by name, so that a command imports only the libraries of the formats that it meets.
NIFTI = ("formats.nifti:read_nifti", "formats.nifti:write_nifti")
TIFF = ("formats.arrays:read_tiff", "formats.arrays:write_tiff")
FORMATS: dict[str, dict[str, tuple[str, str]]] = {
    "volume": {
        ".zarr": ("storage.volumes:read_volume", "storage.volumes:write_volume"),
        ".nii.gz": NIFTI,
        ".nii": NIFTI,
        ".tif": TIFF,
        ".tiff": TIFF,
        ".npy": ("formats.arrays:read_npy", "formats.arrays:write_npy"),
    },
    "part": {".zarr": ("storage.parts:read_part", "storage.parts:write_part")},
    "plan": {
        ".zarr": ("storage.plans:read_plan", "storage.plans:write_plan"),
        ".csv": ("formats.poses:read_plan_csv", "formats.poses:write_plan_csv"),
    },
    "scan": {".zarr": ("storage.scans:read_scan", "storage.scans:write_scan")},
}


def _function(name: str) -> Callable[..., Any]:
    return resolve_name(f"ctsdk.{name}")


def load(path: PathLike, kind: str | None = None) -> Any:
    """The part, plan, scan or volume in a file. With `kind`, anything else is refused."""
    path, extension = Path(path), suffix(path)
    with reading(path, f"a {kind or extension} file"):
        if extension == ".zarr":
            from ctsdk.storage.store import Store

            store = Store(path, kind)
            if store.kind not in FORMATS:
                raise CtsdkError(f"{path} holds a {store.kind}, not one of: {', '.join(FORMATS)}.")
            return _function(FORMATS[store.kind][extension][0])(store)
        known = {e: pair for k in ([kind] if kind else FORMATS) for e, pair in FORMATS[k].items()}
        if extension not in known:
            what = f"a {kind}" if kind else "the file"
            raise CtsdkError(f"{path}: the extension of {what} must be one of {', '.join(known)}.")
        return _function(known[extension][0])(path)


def loaded(value: Any, kind: str) -> Any:
    """Let a function take either an object or its file."""
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return load(value, kind)
    if type(value).__name__.lower() != kind:
        raise CtsdkError(f"A ctsdk.{kind.title()} or its file is needed here, not a {type(value).__name__}.")
    return value


def save(value: Any, path: PathLike, force: bool = False) -> Path:
    """Write a part, plan, scan or volume. The file appears whole or not at all."""
    formats = FORMATS.get(type(value).__name__.lower())
    if formats is None:
        raise CtsdkError(f"A {type(value).__name__} cannot be saved; a Part, Plan, Scan or Volume can.")
    check_output(path, force, suffixes=formats)
    with staged(path, force) as draft:
        _function(formats[suffix(path)][1])(draft, value)
    return Path(path)


def check_format(path: PathLike | None, kind: str, force: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse an output for a result of `kind` before the work starts."""
    check_output(path, force, inputs, FORMATS[kind])


def saved(value: T, path: PathLike | None, force: bool) -> T:
    """`value`, after saving it if there is a `path`."""
    if path is not None:
        save(value, path, force)
    return value
