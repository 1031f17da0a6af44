"""The record of what made a result. It never holds a file's name, since any may be a patient's."""

import json
import os
import platform
from importlib.metadata import version
from typing import Any

from ctsdk._base.paths import is_url

LIBRARIES = ("ctsdk", "numpy", "numba", "torch", "zarr")
FILE = "<file>"
FILE_OPTIONS = (
    "source", "object", "plan", "scan", "prior", "fixture", "scanner", "candidates", "images", "geometry", "flat",
    "dark", "dead", "angles",
)  # fmt: skip
NO_FILES = ("default", "paper", "circle", "parallel", "helix")  # the words that those options take too


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return FILE
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def _nameless(value: Any, takes_files: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _nameless(item, key in FILE_OPTIONS) for key, item in value.items()}
    if isinstance(value, list):
        return [_nameless(item, takes_files) for item in value]
    if not isinstance(value, str) or value.startswith("<") or value.lower() in NO_FILES:
        return value
    if takes_files:
        return value if value.replace(".", "", 1).isdigit() and not os.path.exists(value) else FILE  # noqa: PTH110
    # Only a plugin knows which of its own options are files.
    return FILE if is_url(value) or (not value.isalnum() and os.path.exists(value)) else value  # noqa: PTH110


def without_names(made_by: dict[str, Any]) -> dict[str, Any]:
    """Also applied on writing, since a record that was read from a store may have names."""
    return made_by | {"options": _nameless(made_by["options"])} if "options" in made_by else made_by


def provenance(command: str, seed: int | None = None, **options: Any) -> dict[str, Any]:
    """Plain JSON: the command, its options, the seed and the libraries' versions."""
    given = json.dumps({key: value for key, value in options.items() if value is not None}, default=_plain)
    versions = {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}
    return without_names({"command": command, "options": json.loads(given), "seed": seed, "versions": versions})
