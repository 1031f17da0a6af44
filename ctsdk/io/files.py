"""Loading and saving. `.zarr` is the native store; any other extension picks a format plugin."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.paths import PathLike, address, is_path, is_url, suffix
from ctsdk.data.acquisition import Acquisition, Pitch, Shape
from ctsdk.interfaces.format import Format
from ctsdk.interfaces.registry import Settings, check_settings, create_plugin, registry
from ctsdk.io.guard import check_extension, claim
from ctsdk.io.outputs import staged

KINDS = ("volume", "part", "plan", "scan")


def _stored(action: str, kind: str) -> Any:
    """By name, so that zarr is imported only for a store."""
    return resolve_name(f"ctsdk.io.stores.{kind}s:{action}_{kind}")


def _formats(kind: str | None, writing: bool) -> list[Any]:
    formats: list[Any] = list(registry().classes("format").values())
    return [
        plugin
        for plugin in formats
        if kind in (None, plugin.holds)
        and (plugin.does("write") if writing else plugin.does("read") or plugin.does("read_geometry"))
    ]


def extensions(kind: str | None = None, writing: bool = True) -> list[str]:
    """Those to which a `kind` can be written, or from which it can be read."""
    return [".zarr", *dict.fromkeys(end for plugin in _formats(kind, writing) for end in plugin.extensions)]


def find_format(path: PathLike, kind: str | None, writing: bool = False, options: Settings = None) -> Format | None:
    """The format with the longest extension that fits. Among equals, and for folders, the contents decide."""
    path, formats = Path(path), _formats(kind, writing)
    fit = {p: max((len(end) for end in p.extensions if path.name.lower().endswith(end)), default=0) for p in formats}
    named = [plugin for plugin in formats if fit[plugin] == max(1, *fit.values())]
    if not writing:
        candidates = named or (formats if path.is_dir() else [])
        named = [next((plugin for plugin in candidates if plugin.recognizes(path)), None), *named]
    plugin = next(filter(None, named), None)
    return plugin and create_plugin("format", plugin.name, options)


def check_options(options: Settings, sources: Iterable[Any], output: PathLike | None) -> None:
    """Refuse an option for a format that the job does not use."""
    if options:
        used = [find_format(source, None, options=options) for source in filter(is_path, sources)]
        used += [find_format(output, None, True, options)] if output else []
        check_settings(options, *filter(None, used))


def reader(path: PathLike, kind: str | None, options: Settings = None) -> Format:
    if is_url(path):
        raise CtsdkError(f"{address(path)}: only a .zarr store can be at a URL. Use a local file.")
    with reading(path, "a file that can be read"):
        if plugin := find_format(path, kind, options=options):
            return plugin
    if Path(path).is_dir():
        raise CtsdkError(f"{path} is a folder with no {kind or 'slices'} in it that ctsdk can read. Check the path.")
    known = ", ".join(extensions(kind, writing=False))
    raise CtsdkError(f"{path}: the extension of {f'a {kind}' if kind else 'the file'} must be one of {known}.")


def load(path: PathLike, kind: str | None = None, *, lazy: bool = False, options: Settings = None) -> Any:
    """Read a part, plan, scan or volume. A scan's projections stay on disk until they are indexed.

    Args:
        path: A .zarr store, which may be at a URL, or a file or folder in any installed format.
        kind: "part", "plan", "scan" or "volume". Anything else is then refused, and type checkers know the result.
        lazy: Leave a volume's values on disk too.
        options: Options of the format, keyed "FORMAT.KEY".

    Returns:
        The `Part`, `Plan`, `Scan` or `Volume`.

    >>> np.save("ones.npy", np.ones((2, 3, 4)))
    >>> ctsdk.load("ones.npy", "volume").grid.shape
    (2, 3, 4)
    """
    plugin = None if suffix(path) == ".zarr" else reader(path, kind, options)
    with reading(path, f"a {plugin.name if plugin else 'Zarr'} {plugin.holds if plugin else 'store'}"):
        value = _read_store(path, kind) if plugin is None else _read(plugin, Path(path))
        if kind_of(value) == "volume" and not lazy and not isinstance(value.data, np.ndarray):
            value.grid.require_memory(1.25 * value.data.dtype.itemsize, f"Reading {address(path)}")
            return replace(value, data=np.asarray(value.data))
        return value


def _read_store(path: PathLike, kind: str | None) -> Any:
    from ctsdk.io.stores.store import Store

    store = Store(path, kind)
    if store.kind not in KINDS:
        raise CtsdkError(f"{store.path} holds a {store.kind}, not one of: {', '.join(KINDS)}.")
    return _stored("read", store.kind)(store)


def _read(plugin: Format, path: Path) -> Any:
    value = plugin.read(path) if plugin.does("read") else plugin.read_geometry(path, None, None).plan()
    if kind_of(value) != plugin.holds:
        raise plugin.fault(f"a {type(value).__name__}, not a ctsdk.{plugin.holds.title()}")
    return value


def kind_of(value: Any) -> str | None:
    return next((name for base in type(value).__mro__ if (name := base.__name__.lower()) in KINDS), None)


def loaded(value: Any, kind: str) -> Any:
    """Let a function take either an object or its file."""
    if is_path(value):
        return load(value, kind)
    if kind_of(value) != kind:
        raise CtsdkError(f"A ctsdk.{kind.title()} or its file is needed here, not a {type(value).__name__}.")
    return value


def save(value: Any, path: PathLike, force: bool = False, *, options: Settings = None) -> Path:
    """Write a part, plan, scan or volume. The file appears whole or not at all.

    Args:
        value: The `Part`, `Plan`, `Scan` or `Volume`.
        path: The file. Its extension picks the format, and .zarr keeps everything.
        force: Whether to replace an output that exists.
        options: Options of the format, keyed "FORMAT.KEY".

    Returns:
        The path.

    >>> ctsdk.save(ctsdk.Volume(np.ones((2, 3, 4)), ctsdk.Grid((2, 3, 4))), "ones.zarr").name
    'ones.zarr'
    """
    if (kind := kind_of(value)) is None:
        raise CtsdkError(f"A {type(value).__name__} cannot be saved; a Part, Plan, Scan or Volume can.")
    if suffix(path) != ".zarr":
        check_extension(path, extensions(kind))
    plugin = None if suffix(path) == ".zarr" else find_format(path, kind, True, options)
    with staged(path, force) as draft:
        (plugin.write if plugin else _stored("write", kind))(draft, value)
    return Path(path)


def claim_output(path: PathLike | None, kind: str, force: bool) -> None:
    """Claim the output for a result of `kind`, and the files that its format puts beside it."""
    if path is None or suffix(path) == ".zarr":
        return claim(path, force)
    claim(path, force, extensions(kind))
    for end in set(getattr(find_format(path, kind, writing=True), "companions", ())) - {suffix(path)}:
        claim(Path(path).with_suffix(end), force)


def saved[T](value: T, path: PathLike | None, force: bool) -> T:
    """`value`, after saving it if there is a `path`."""
    if path is not None:
        save(value, path, force)
    return value


def read_geometry(path: PathLike, shape: Shape, pitch: Pitch, options: Settings = None) -> Acquisition:
    plugin = reader(path, "plan", options)
    with reading(path, f"a geometry in the format {plugin.name}"):
        told = plugin.read_geometry(Path(path), shape, pitch)
    if not isinstance(told, Acquisition):
        raise plugin.fault(f"a {type(told).__name__}, not a ctsdk.Acquisition")
    return told
