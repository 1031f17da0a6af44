"""Volume Graphics' pair of files: a .vgi header, and the raw values in a .vol file."""

import json
import math
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.paths import suffix
from ctsdk._base.tables import read_text
from ctsdk.data.stack import Stack, slabs
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import MM_PER_UNIT, Grid
from ctsdk.io.formats.images import raw_reader

KINDS = {"float": "f", "unsigned integer": "u", "signed integer": "i"}
# `position` is that of the volume's middle, counted in the scene's `resolution`.
HEADER = """{{volume1}}
[representation]
size = {size}
datatype = float
datarange = {low!r} {high!r}
bitsperelement = 32
[file1]
SkipHeader = 0
FileFormat = raw
Size = {size}
Name = {name}
Datatype = float
datarange = {low!r} {high!r}
BitsPerElement = 32
{{volumeprimitive1}}
[geometry]
status = visible
position = {position}
resolution = {resolution}
scale = 1 1 1
center = {center}
rotate = 1 0 0 0 1 0 0 0 1
unit = mm
[volume]
volume = volume1
[description]
text = {text}
ctsdk = {own}
{{scene}}
[resolution]
resolution = {step!r}
unit = mm
"""


def _words(values: Any) -> str:
    return " ".join(map(repr, np.asarray(values).tolist()))


def write_vgi(path: Path, volume: Volume) -> None:
    header, data = (path.with_suffix(end) if suffix(path) != end else path for end in (".vgi", ".vol"))
    low, high = math.inf, -math.inf
    with data.open("wb") as file:
        for _, slab in slabs(volume.data):
            file.write(np.ascontiguousarray(slab, "<f4").data)
            low, high = float(np.fmin.reduce(slab, None, initial=low)), float(np.fmax.reduce(slab, None, initial=high))
    grid, step = volume.grid, volume.grid.voxel_size[2]
    text = HEADER.format(
        size=_words(grid.shape[::-1]), low=low, high=high, name=data.name, resolution=_words(grid.spacing), step=step,
        position=_words(np.divide(grid.center, step)), center=_words(np.divide(grid.shape[::-1], 2)),
        text=" ".join(volume.notice.split()) or path.stem, own=json.dumps(volume.description()),
    )  # fmt: skip
    header.write_text(text, encoding="utf-8", errors="surrogateescape")  # the name must stay that of the file


def _sections(path: Path) -> dict[str, dict[str, str]]:
    """Keys and values by section, such as "volume1/file1"."""
    sections: dict[str, dict[str, str]] = {}
    block, keys = "", {}
    for line in map(str.strip, read_text(path, "a .vgi header").splitlines()):
        if line.startswith("{"):
            block = line.strip("{}").lower()
        elif line.startswith("["):
            keys = sections.setdefault(f"{block}/{line.strip('[]').lower()}", {})
        elif "=" in line:
            key, value = map(str.strip, line.split("=", 1))
            keys[key.lower()] = value
    return sections


def read_vgi(path: Path) -> Volume:
    header = path if suffix(path) == ".vgi" else path.with_suffix(".vgi")
    if not header.exists():
        raise CtsdkError(f"{path} holds only values. Put its header, {header.name}, beside it.")
    sections = _sections(header)

    def section(pattern: str) -> dict[str, str]:
        found = [keys for name, keys in sections.items() if re.fullmatch(pattern, name)]
        if len(found) > 1:
            raise CtsdkError(f"{header} describes several volumes or files. Export one volume as one raw file.")
        return found[0] if found else {}

    def numbers(keys: dict[str, str], key: str, default: str) -> np.ndarray:
        return np.array(keys.get(key, default).replace(",", ".").split(), float)

    shown, geometry = section(r"volume\d*/representation"), section(r"volumeprimitive\d*/geometry")
    stored = shown | {"mirror": "0 0 0"} | section(r"volume\d*/file\d*")
    if missing := {"size", "datatype", "bitsperelement"} - stored.keys():
        raise CtsdkError(f"{header} does not give the volume's {min(missing)}. Copy or export it again.")
    if stored.get("fileformat", "raw").lower() != "raw" or stored["datatype"].lower() not in KINDS:
        raise CtsdkError(f"{header}: only raw files of integers or floats can be read. Export the volume as one.")
    if not np.allclose(numbers(geometry, "rotate", _words(np.eye(3).ravel())), np.eye(3).ravel()):
        raise CtsdkError(f"{header} turns the volume (rotate). Export it resampled to the scene's axes.")

    # The header often names the file by its path on the scanner's computer.
    data = header.parent / PureWindowsPath(stored.get("name", "")).name if path == header else path
    data = data if data.is_file() else header.with_suffix(".vol")
    if not data.is_file():
        raise CtsdkError(f"{header} needs its values, {data.name}, beside it.")
    shape = Grid(numbers(stored, "size", "")[::-1]).shape
    order = ">" if stored.get("endian", "").lower().startswith("big") else "<"
    dtype = np.dtype(f"{order}{KINDS[stored['datatype'].lower()]}{int(stored['bitsperelement']) // 8}")
    skip = int(stored.get("skipheader", 0))
    if (size := data.stat().st_size) != (needed := skip + math.prod(shape) * dtype.itemsize):
        raise CtsdkError(f"{data} has {size:,} bytes, but {header.name} describes {needed:,}. Copy both again.")
    with reading(data, "a file of raw values"):
        read = raw_reader(data, shape, dtype, skip)
    x, y, z = np.where(numbers(stored, "mirror", "")[:3] != numbers(shown, "mirror", "0 0 0")[:3], -1, 1)
    values: Any = Stack(shape, lambda index: read(range(shape[0])[::z][index])[::y, ::x])

    own = json.loads(section(r"volumeprimitive\d*/description").get("ctsdk", '{"unit": null}'))
    if "resolution" not in geometry:
        return Volume(values, Grid(shape), **own | {"placed": False})
    scene = section("scene/resolution") or geometry
    spacing, step = (numbers(keys, "resolution", "") * _mm(header, keys) for keys in (geometry, scene))
    spacing = spacing * numbers(geometry, "scale", "1 1 1")
    return Volume(values, Grid(shape, spacing[::-1], numbers(geometry, "position", "0 0 0") * step[0]), **own)


def _mm(header: Path, keys: dict[str, str]) -> float:
    unit = re.sub(r"[^\x00-\x7f]+", "u", keys.get("unit", "mm").lower())  # the micro sign, in any code page
    if unit not in MM_PER_UNIT:
        raise CtsdkError(f"{header} has the unknown unit '{keys['unit']}'. Export it in mm.")
    return MM_PER_UNIT[unit]
