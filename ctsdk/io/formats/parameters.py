"""What the scanners' parameter files have in common: KEY=VALUE lines, a tube, and numbered images."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ctsdk._base.errors import CtsdkError
from ctsdk.data.acquisition import Shape
from ctsdk.io.formats.images import MAX_SIDE, image_files, in_order, irregularity
from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner


class Fields:
    """The keys of some `sections` of a file, in any letter case. It remembers which were asked for.

    A key is also known as "SECTION/KEY". Those of other sections are known where these have none of the name.
    """

    def __init__(self, text: str, sections: Sequence[str]) -> None:
        self.values: dict[str, tuple[str, str]] = {}
        self.unused: set[str] = set()
        section, own = sections[0], set()
        for line in (line.strip() for line in text.splitlines() if not line.lstrip().startswith(("#", ";"))):
            name, equals, value = (part.strip().strip('"') for part in line.partition("="))
            section, key = line.lower().strip("[] ") if line.startswith("[") else section, name.lower()
            if not equals:
                continue
            if section in sections:
                if self.values.get(f"{section}/{key}", (name, value))[1] != value:
                    raise CtsdkError(f"it gives {name} twice. Remove one.")
                self.unused.add(key)
            self.values[f"{section}/{key}"] = name, value
            if key not in self.values or (section in sections and key not in own):
                self.values[key] = name, value
                own |= {key} if section in sections else set()

    def text(self, key: str) -> str:
        return self.values.get(key.lower(), ("", ""))[1]

    def number(self, key: str, default: float | None = None, signed: bool = False) -> float:
        """Without a default it must be there, and unless `signed` be above 0."""
        self.unused.discard(key.lower())
        text, name, signed = self.text(key), key.rpartition("/")[2], signed or default is not None
        if not text and default is not None:
            return default
        if not text:
            raise CtsdkError(f"it does not give {name}. Copy the whole file again.")
        with suppress(ValueError):
            value = float({"true": "1", "false": "0"}.get(text.lower(), text).replace(",", "."))
            if math.isfinite(value) and (value > 0 or signed):
                return value
        raise CtsdkError(f"its {name} is '{text[:40]}', but must be a number{'' if signed else ' above 0'}.")

    def count(self, key: str, most: int, default: float | None = None) -> int:
        if (value := self.number(key, default)) % 1 or not 0 <= value <= most:
            name = key.rpartition("/")[2]
            raise CtsdkError(f"its {name} is {self.text(key)}, but must be a whole number up to {most:,}.")
        return int(value)

    def shape(self, rows: str, columns: str, of_images: Shape) -> tuple[int, int]:
        shape = self.count(rows, MAX_SIDE), self.count(columns, MAX_SIDE)
        if of_images not in (None, shape):
            sizes = [" x ".join(map(str, size)) for size in (shape, of_images)]
            raise CtsdkError("it describes images of {} pixels, but these have {}.".format(*sizes))
        return shape

    def distances(self, to_axis: str, to_detector: str) -> tuple[float, float]:
        near, far = self.number(to_axis), self.number(to_detector)
        if far <= near:
            raise CtsdkError(f"its {to_detector} ({far:g}) must be larger than its {to_axis} ({near:g}).")
        return near, far

    def refuse(self, key: str, fix: str = "Give the geometry as a table") -> None:
        raise CtsdkError(f"its {key}={self.text(key)} cannot be applied. {fix}.")


def tube(fields: Fields, voltage: str, filters: Sequence[tuple[str, float]] | None) -> Scanner | None:
    """The tube, if the file describes one that ctsdk can model. `filters` are materials and their mm."""
    layers: dict[str, float] = {}
    with suppress(ValueError):
        for material, thickness in filters or ():
            formula = str(Material.parse(material).formula)
            layers[formula] = layers.get(formula, 0) + thickness
        return None if filters is None else Scanner(voltage=fields.number(voltage), filters=layers)
    return None


def filters_in(text: str) -> list[tuple[str, float]] | None:
    """From words such as "0.5 mm Cu" or "Al 0.5 + Cu 0.038"; None if they do not say."""
    if text.lower() in ("no", "none", "no filter"):
        return []
    layers = []
    for layer in text.lower().replace(",", ".").replace("mm", " ").split("+"):
        names, sizes = re.findall("[a-z]+", layer), re.findall(r"\d*\.?\d+", layer)
        if len(names) != 1 or len(sizes) != 1:
            return None
        layers.append((names[0].title(), float(sizes[0])))
    return layers


def numbered_images(folder: Path, stem: str) -> tuple[Path, ...]:
    """STEM0001.tif and so on; the folder often also holds shading images, previews and slices."""
    name = re.compile(re.escape(stem) + r"\d+", re.IGNORECASE)
    return tuple(in_order(file for file in image_files(folder) if name.fullmatch(file.stem)))


def without_closing(images: tuple[Path, ...], count: int) -> tuple[Path, ...]:
    """A scan may end with one more frame that repeats the first, and is not counted."""
    if len(images) not in (count, count + 1):
        return images
    if problem := irregularity(images):  # or the closing frame would make up for a lost one
        raise CtsdkError(f"its images are not all there: {problem}. Copy them again.")
    return images[:count]
