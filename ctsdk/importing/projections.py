"""Finding the images of a scan, and its flat and dark fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import address, is_path, suffix
from ctsdk.data.acquisition import Acquisition
from ctsdk.data.scan import Scan
from ctsdk.data.stack import Stack
from ctsdk.interfaces.registry import Settings, registry
from ctsdk.io.files import find_format, load
from ctsdk.io.formats.images import from_array, image_files, in_order, irregularity, open_file, open_files

SELF_DESCRIBING = ("nikon", "waygate", "bruker", "rx")  # the formats that a scanner leaves with its images


@dataclass(frozen=True)
class Projections:
    images: Stack
    name: str
    irregularity: str | None = None  # of the files' names
    scan: Scan | None = None  # if they are a scan's already
    pictures: bool = False  # whether they come from image files, which unlike arrays say what their rows are

    @property
    def shape(self) -> tuple[int, int]:
        return self.images.shape[1], self.images.shape[2]


def _alone(images: Any) -> Any:
    return images[0] if isinstance(images, list | tuple) and len(images) == 1 and is_path(images[0]) else images


def _is_scan(images: Any) -> bool:
    if not is_path(images):
        return isinstance(images, Scan)
    if suffix(images) != ".zarr":
        return find_format(images, "scan") is not None
    from ctsdk.io.stores.store import Store

    return Store(images).kind == "scan"


def _lists_images(path: Any) -> bool:
    return is_path(path) and Path(path).is_file() and suffix(path) != ".npy" and find_format(path, "plan") is not None


def _is_scanners(path: Path) -> bool:
    formats: list[Any] = [plugin for name, plugin in registry().classes("format").items() if name in SELF_DESCRIBING]
    return any(path.name.lower().endswith(plugin.extensions) and plugin.recognizes(path) for plugin in formats)


def geometry_within(images: Any, required: bool = True) -> Any:
    """The geometry that `images` brings along: it is a scan or a geometry file, or a folder with a scanner's file."""
    if _is_scan(images := _alone(images)) or _lists_images(images):
        return images
    inside = Path(images).iterdir() if is_path(images) and Path(images).is_dir() else ()
    found = sorted(file for file in inside if not file.name.startswith(".") and _is_scanners(file))
    # These lead to the same scan as another file: RX Solutions' settings, and the log of Bruker's reconstruction.
    found = [file for file in found if not file.name.lower().endswith((".xml", "_rec.log"))] or found
    if len(found) > 1:
        raise CtsdkError(f"{images} holds {found[0].name} and {found[1].name}. Pick one with `geometry`.")
    if not found and required:
        raise CtsdkError(
            "Say where the views were taken with `geometry`: a table, a plan, a scanner's file, "
            "circle, parallel or helix."
        )
    return next(iter(found), None)


def open_projections(
    images: Any,
    geometry: Any,
    describe: Callable[[Projections | None], Acquisition],
    others: Sequence[Any],
    options: Settings,
) -> tuple[Projections, Acquisition]:
    """The images, and what `describe` says of them. Files among `others` are none, even if they lie among them."""
    if _is_scan(images := _alone(images)):
        scan = load(images, "scan", options=options) if is_path(images) else images
        # Its correction of flux and gain is found anew, or else left out.
        source = Projections(from_array(scan.uncorrected().projections, "The scan"), "The scan", scan=scan)
        own = Acquisition(scan.views, scan.scanner, scan.part_pose, regions=scan.regions)
        return source, replace(own if geometry is images else describe(source), line_integrals=True)
    if _lists_images(images):
        if not (told := describe(None)).images:
            raise CtsdkError(
                f"{images} names no images that are there. Give their folder, and this file as `geometry`."
            )
        files = told.images
        source = Projections(open_files(files), str(files[0].parent), irregularity(files), pictures=True)
        return source, describe(source)
    if is_path(images) and Path(images).is_dir():
        # The scanner's own file knows its images, which may lie in a folder of their own.
        if (
            is_path(geometry)
            and Path(geometry).parent == Path(images)
            and _is_scanners(Path(geometry))
            and describe(None).images
        ):
            return open_projections(geometry, geometry, describe, others, options)
        return _open_folder(Path(images), describe, others)
    source = Projections(_open(images, "The array", sinogram=True), address(images) if is_path(images) else "The array")
    if isinstance(images, list | tuple) and is_path(images[0]):
        source = replace(source, irregularity=irregularity(in_order(map(Path, images))), pictures=True)
    source = replace(source, pictures=suffix(images) != ".npy") if is_path(images) else source
    return source, describe(source)


def _open_folder(
    folder: Path, describe: Callable[[Projections], Acquisition], others: Sequence[Any]
) -> tuple[Projections, Acquisition]:
    def without(files: Sequence[Path], others: Sequence[Any]) -> list[Path]:
        given = (item for other in others for item in (other if isinstance(other, list | tuple) else [other]))
        taken = {Path(item).resolve() for item in given if is_path(item)}
        return [file for file in files if file.resolve() not in taken] if taken else list(files)

    found = in_order(without(_files_in(folder), others))
    if not found:
        raise CtsdkError(f"{folder} holds only flat and dark fields. Give the folder of the projections.")
    # The geometry may say which files are projections, but first needs their size. Most files will be.
    middle = open_file(found[len(found) // 2])
    sized = Stack((len(found), *middle.shape[1:]), middle.read)
    told = describe(Projections(sized, str(folder), irregularity(found)))
    listed = [folder / file.name for file in told.images]
    files = listed if listed and set(listed) <= set(found) else without(found, [told.flat, told.dark, told.dead])
    # A wrong count is the first thing to tell, so then no more files are opened.
    images = open_files(files) if len(files) == len(told.views) else Stack((len(files), *middle.shape[1:]), middle.read)
    return Projections(images, str(folder), irregularity(files), pictures=True), told


def _files_in(folder: Path) -> list[Path]:
    if not (files := image_files(folder)):
        raise CtsdkError(f"{folder} holds no TIFF, PNG or JPEG images. Check the path.")
    return files


def _open(value: Any, flag: str, sinogram: bool = False) -> Stack:
    if is_path(value := _alone(value)):
        path = Path(value)
        return open_files(in_order(_files_in(path))) if path.is_dir() else open_file(path, sinogram)
    if isinstance(value, list | tuple) and value and all(map(is_path, value)):
        return open_files(in_order(map(Path, value)))
    return from_array(value, flag, sinogram)


def calibration_image(value: Any, flag: str, shape: tuple[int, ...]) -> Any:
    """The mean of one or more images, or one level for all pixels."""
    if value is None:
        return None
    if isinstance(value, int | float | np.number) or (is_path(value) and not Path(value).exists()):
        try:
            level = float(str(value))
        except ValueError:
            level = np.nan
        if not np.isfinite(level) or flag == "`dead`":
            raise CtsdkError(f"{flag} {value} does not exist, and is no plain number. Check the path.")
        return level
    images = _open(value, flag)
    if images.shape[1:] != shape:
        sizes = [" x ".join(map(str, size)) for size in (images.shape[1:], shape)]
        raise CtsdkError(f"{flag} has {sizes[0]} pixels, but the projections have {sizes[1]}. Give one of this scan.")
    return np.float32(sum(images[index].astype(float) for index in range(len(images))) / len(images))
