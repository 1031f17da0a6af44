"""Grey images in folders, multi-page TIFFs and NumPy files, opened without reading their pixels."""

import logging
import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from natsort import natsort_keygen, ns

from ctsdk._base.errors import CtsdkError, note_input, reading
from ctsdk._base.paths import suffix
from ctsdk.data.stack import Stack

JPEG = (".jpg", ".jpeg")
EXTENSIONS = (".tif", ".tiff", ".png", *JPEG)
MAX_SIDE, MAX_IMAGES = 16384, 1_000_000
UNCALIBRATED = 20  # ImageJ's number for no calibration function

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it would log is raised here


def image_files(folder: Path) -> list[Path]:
    """Without hidden files, such as those that macOS leaves on other disks."""
    files = [path for path in folder.iterdir() if suffix(path) in EXTENSIONS and not path.name.startswith(".")]
    # A JPEG among other images is a photograph of the part or a preview.
    lossless = [path for path in files if suffix(path) not in JPEG]
    return lossless if 2 * len(lossless) >= len(files) else files


def _natural(files: Sequence[Path]) -> Callable[[Path], tuple[Any, ...]]:
    """A key that reads the numbers in names as numbers. They may be angles, with decimals or a sign."""
    decimals = len({match[1] for file in files if (match := re.search(r"(\d+)\.\d+\D*$", file.stem))}) > 1
    signed = len({bool(re.search(r"(^|[_ ])-\d", file.stem)) for file in files}) > 1
    kind = ns.IGNORECASE | (ns.FLOAT | ns.NOEXP if decimals else ns.INT) | (ns.SIGNED if signed else ns.UNSIGNED)
    return natsort_keygen(lambda file: f"{file.parent}/{file.stem} {suffix(file)}", kind)


def in_order(files: Iterable[Path]) -> list[Path]:
    """2.tif comes before 10.tif."""
    files = list(files)
    return sorted(files, key=_natural(files))


def irregularity(files: Sequence[Path]) -> str | None:
    """Why files in order are not one unbroken series, if they are not."""
    keys = list(map(_natural(files), files))
    families = Counter(key[::2] for key in keys)
    if len(families) > 1 and any(len(key) > 1 for key in keys):
        usual = families.most_common(1)[0][0]
        odd = [file.name for file, key in zip(files, keys, strict=True) if key[::2] != usual]
        return f"{len(odd)} of the {len(files)} are not named like the rest: {', '.join(odd[:3])}"
    if len(families) > 1 or len(files) < 3:
        return None
    steps = [step for step in np.diff(np.array([key[1::2] for key in keys], float), axis=0).T if step.any()]
    gaps = [np.flatnonzero(np.abs(step - np.median(step)) > 0.6 * abs(np.median(step))) for step in steps]
    # One counter among the numbers is enough; the others may be times or positions.
    if gaps and all(map(len, gaps)):
        place = min(gaps, key=len)[0]
        return f"the numbers jump from {files[place].name} to {files[place + 1].name}"
    return None


def open_files(files: Sequence[Path]) -> Stack:
    """One image from each file."""
    for file in files:
        note_input(file)
    first = open_file(files[0])

    def read(index: int) -> np.ndarray:
        images = open_file(files[index])
        if images.shape != (1, *first.shape[1:]) or images.dtype != first.dtype:
            found, usual = (f"{stack.shape[1]} x {stack.shape[2]} pixels of {stack.dtype}" for stack in (images, first))
            raise CtsdkError(
                f"{files[index]} holds {len(images)} image(s) of {found}, but each file must hold one of {usual}, "
                f"as {files[0].name} has. Move it out of the folder."
            )
        return images.read(0)

    # A file that was cut short is likely the smallest, so most damage shows now and not after a long import.
    sizes = [file.stat().st_size if file.exists() else 0 for file in files]
    for index in {int(np.argmin(sizes)), int(np.argmax(sizes))}:
        read(index)
    return Stack((len(files), *first.shape[1:]), read, first.dtype)


def open_file(path: Path, sinogram: bool = False) -> Stack:
    """The images in one file. A 2D array is one image, or with `sinogram` a row for each view."""
    openers = {".npy": _open_npy, ".png": _open_png, ".tif": _open_tiff, ".tiff": _open_tiff}
    openers |= dict.fromkeys(JPEG, _open_jpeg)
    what = f"a {suffix(path)} file of images"
    with reading(path, what):
        if suffix(path) not in openers:
            raise CtsdkError(f"{path}: images come as a folder, or as a file of the type {', '.join(openers)}.")
        shape, dtype, decode = openers[suffix(path)](path, sinogram)
    _check(path, shape, dtype)

    def read(index: int) -> np.ndarray:
        with reading(path, what):
            image = decode(index)
            if image.size != shape[1] * shape[2]:  # grey, saved as colour
                colours = image.reshape(*shape[1:], -1)
                if colours.shape[2] > 2 and (colours[..., 1:3] != colours[..., :1]).any():
                    raise CtsdkError(f"{path} holds colour images, but grey ones are needed.")
                image = colours[..., 0]
            return np.ascontiguousarray(image.reshape(shape[1:]))

    return Stack(shape, read, dtype.newbyteorder("="))


def from_array(array: Any, name: str, sinogram: bool = False) -> Stack:
    array = array if hasattr(array, "dtype") else np.asarray(array)
    shape = _three_axes(array.shape, sinogram)
    _check(name, shape, np.dtype(array.dtype))
    whole = np.reshape(array, shape) if len(array.shape) == 2 else array
    return Stack(shape, lambda index: np.asarray(whole[index]), array.dtype)


def raw_reader(path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int) -> Callable[[int], np.ndarray]:
    """Reads images that lie one after another. A memory map would count the whole file as this process's memory."""
    note_input(path)
    pixels = math.prod(shape[1:])
    if (size := path.stat().st_size) < (needed := offset + shape[0] * pixels * dtype.itemsize):
        raise OSError(f"it has {size:,} bytes, but {' x '.join(map(str, shape))} values need {needed:,}")
    return lambda index: np.fromfile(path, dtype, pixels, offset=offset + index * pixels * dtype.itemsize).reshape(
        shape[1:]
    )


def _three_axes(shape: tuple[int, ...], sinogram: bool) -> tuple[int, ...]:
    return shape if len(shape) != 2 else (shape[0], 1, shape[1]) if sinogram else (1, *shape)


def _check(name: Path | str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) != 3 or not all(shape) or dtype.kind not in "buif":
        raise CtsdkError(f"{name} holds {dtype} in the shape {shape}, but a 3D stack of grey images is needed.")
    if max(shape[1:]) > MAX_SIDE or shape[0] > MAX_IMAGES:
        raise CtsdkError(f"{name} declares the shape {shape}; the limit is {MAX_IMAGES:,} images of {MAX_SIDE:,}².")


Opened = tuple[tuple[int, ...], np.dtype, Callable[[int], np.ndarray]]


def _open_npy(path: Path, sinogram: bool) -> Opened:
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    shape = _three_axes(mapped.shape, sinogram)
    _check(path, shape, mapped.dtype)
    if not mapped.flags.c_contiguous:
        return shape, mapped.dtype, lambda index: np.array(mapped.reshape(shape)[index])
    return shape, mapped.dtype, raw_reader(path, shape, mapped.dtype, mapped.offset)


def _open_png(path: Path, _: bool) -> Opened:
    import imagecodecs

    with path.open("rb") as file:
        signature, width, height, bits = struct.unpack(">8s8xIIB", file.read(25))
    if not imagecodecs.png_check(signature):
        raise OSError("it does not start as one")
    dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
    return (1, height, width), dtype, lambda _: imagecodecs.png_decode(path.read_bytes())


def _open_jpeg(path: Path, _: bool) -> Opened:
    from PIL import Image, ImageOps

    def decode(_: int) -> np.ndarray:
        with Image.open(path) as file:
            image = np.asarray(ImageOps.exif_transpose(file))
        # Compression leaves a faint tint on grey. Stronger colours are passed on, to be refused.
        return image[..., 1] if image.ndim == 3 and np.ptp(image, axis=2).mean() < 2 else image

    with Image.open(path) as file:
        transposed = file.getexif().get(0x0112, 1) > 4  # its Orientation
        return (1, *(file.size if transposed else file.size[::-1])), np.dtype(np.uint8), decode


def orientation(page: Any) -> tuple[bool, int, int]:
    """What a TIFF page's Orientation tag asks for: whether to transpose, and then the steps along rows and columns."""
    tag = page.tags.valueof("Orientation", 1)
    return tag in (5, 6, 7, 8), -1 if tag in (3, 4, 7, 8) else 1, -1 if tag in (2, 3, 6, 7) else 1


def oriented(image: np.ndarray, page: Any) -> np.ndarray:
    """The (rows, columns, ...) pixels of a TIFF page, with the top row first and the left column first."""
    transposed, down, across = orientation(page)
    return (image.swapaxes(0, 1) if transposed else image)[::down, ::across]


def calibration(file: tifffile.TiffFile, path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """From stored integers to the values that ImageJ shows. It saves signed 16 bits as unsigned, with an offset."""
    described: dict[str, Any] = file.imagej_metadata or {}
    function, dtype = described.get("cf", UNCALIBRATED), np.dtype(file.pages[0].dtype)
    if function == UNCALIBRATED or dtype.kind == "f":
        return lambda image: image
    if function not in range(4):  # the polynomials, of degree cf + 1
        raise CtsdkError(
            f"{path} has an ImageJ calibration that is no polynomial (cf={function}). "
            "Apply it in ImageJ with Image > Type > 32-bit, and save again."
        )
    polynomial = np.polynomial.Polynomial([float(described[f"c{power}"]) for power in range(function + 2)])
    shift = 32768.0 if dtype == np.int16 else 0.0  # ImageJ calibrates its own, unsigned values
    return lambda image: np.asarray(polynomial(image + shift), np.float32)


def _open_tiff(path: Path, _: bool) -> Opened:
    with tifffile.TiffFile(path) as file:
        page: Any = file.pages[0]
        size = _upright_size(page, page)
        dtype = np.dtype(page.dtype).newbyteorder(file.byteorder)
        _check(path, (1, *size), dtype)
        count, decode = _tiff_images(file, path, dtype)
        calibrated = calibration(file, path)
    return (count, *size), calibrated(np.zeros(1, dtype)).dtype, lambda index: calibrated(decode(index))


def _upright_size(page: Any, tagged: Any) -> tuple[int, int]:
    return (page.imagewidth, page.imagelength) if orientation(tagged)[0] else (page.imagelength, page.imagewidth)


def _tiff_images(file: tifffile.TiffFile, path: Path, dtype: np.dtype) -> tuple[int, Callable[[int], np.ndarray]]:
    first: Any = file.pages[0]
    size = (first.imagelength, first.imagewidth)
    stated = _stated_count(file, size)
    if first.samplesperpixel > 1 and first.planarconfig == 2:  # a stack of 3 or 4, which writers take for colour
        return first.samplesperpixel, lambda index: oriented(_first_page(path)[index], first)
    offsets = [other.offset for other in file.pages if not getattr(other, "is_reduced", False)]
    if len(offsets) == 1 and first.is_final and first.samplesperpixel == 1 and (stated > 1 or _ends(file)):
        # ImageJ describes only the first page of a stack above 4 GB.
        read = raw_reader(path, (stated, *size), dtype, first.dataoffsets[0])
        return stated, lambda index: oriented(read(index), first)
    if len(offsets) < stated or not _ends(file):
        raise OSError(f"it breaks off after {len(offsets)} images")

    def decode(index: int) -> np.ndarray:
        with tifffile.TiffFile(path) as file:
            file.filehandle.seek(offsets[index])
            page = tifffile.TiffPage(file, index)
            tagged = page if "Orientation" in page.tags else first  # some writers tag only the first page
            if _upright_size(page, tagged) != _upright_size(first, first):
                raise OSError(f"page {index + 1} differs in size from the first")
            return oriented(page_pixels(page), tagged)

    return len(offsets), decode


def page_pixels(page: Any) -> np.ndarray:
    """tifffile would fill in the end of a file that was cut with zeros."""
    if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise OSError("it breaks off within an image")
    return page.asarray(maxworkers=1)


def _first_page(path: Path) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        return page_pixels(file.pages[0])


def _stated_count(file: tifffile.TiffFile, size: tuple[int, int]) -> int:
    """How many images ImageJ's or tifffile's description promises."""
    page: Any = file.pages[0]
    if file.is_imagej:
        described = file.imagej_metadata or {}
        if sum(described.get(axis, 1) > 1 for axis in ("channels", "slices", "frames")) > 1:
            raise OSError("it is a hyperstack, with more than three axes")
        return int(described.get("images", 1))
    shaped = re.search(r'"shape": (\[[\d, ]+\])', page.shaped_description or "")
    values = math.prod(map(int, re.findall(r"\d+", shaped[1]))) if shaped else 0
    return max(values // (math.prod(size) * page.samplesperpixel), 1)


def _ends(file: tifffile.TiffFile) -> bool:
    """Whether the last page says that it is the last. tifffile stops quietly where a file was cut."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    return file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize)
