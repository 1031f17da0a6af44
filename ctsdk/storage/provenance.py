"""The record of what made a result."""

import json
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctsdk.errors import is_url

LIBRARIES = ("ctsdk", "numpy", "numba", "torch", "zarr")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return Path(value).name
    if hasattr(value, "tolist"):
        return value.tolist()
    return f"<{type(value).__name__}>"


def _without_secrets(value: Any) -> Any:
    """A URL may hold a password, so it counts as a path."""
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    return Path(value) if isinstance(value, str) and is_url(value) else value


def provenance(command: str, seed: int | None = None, **options: Any) -> dict[str, Any]:
    """Plain JSON. A `Path` is kept as its last name; for patient data pass hashes, never paths."""
    given = {key: _without_secrets(value) for key, value in options.items() if value is not None}
    return {
        "command": command,
        "options": json.loads(json.dumps(given, default=_plain)),
        "seed": seed,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}},
    }
