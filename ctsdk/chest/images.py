"""Radiographs as files and arrays."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps, PngImagePlugin
from scipy import ndimage

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.paths import suffix
from ctsdk.io.formats.images import calibration, oriented, page_pixels

WRITTEN = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
SIDE_LIMITS = (32, 9000)  # pixels; the largest detectors have under 5,000
LEAST_GREY_LEVELS = 20
# A tinted film's colours lie on one line in colour space. Arrows lie off it, and so does much of a photograph.
OFF_LINE = 0.12  # of the line's length
MOST_COLOURED = 0.1  # of the pixels
INDIRECT = ("P", "CMYK", "YCbCr")  # Pillow's modes whose values are neither grey nor RGB
TAG = '{"ctsdk"'


@dataclass(frozen=True, eq=False)
class Radiograph:
    """`pixels` are in [0, 1], in either polarity. `name` is for messages, and is never stored."""

    pixels: np.ndarray = field(repr=False)
    name: str
    pixel_size: float | None = None  # mm at the patient, as the file declares it
    linear: bool = False  # known to be proportional to the ray sums, bone bright
    flipped: bool = False  # the header says that the patient's left is on the image's left
    ap: bool = False  # the header says that the beam entered from the front


def check_size(shape: tuple[int, ...], name: str) -> None:
    if not SIDE_LIMITS[0] <= min(shape) <= max(shape) <= SIDE_LIMITS[1]:
        raise CtsdkError(
            f"{name} has {shape[1]} x {shape[0]} pixels. Give a radiograph with "
            f"{SIDE_LIMITS[0]} to {SIDE_LIMITS[1]} pixels a side."
        )


def _paint_over(pixels: np.ndarray, colours: np.ndarray, step: int, name: str) -> None:
    """Give coloured arrows and labels the grey beside them, and refuse a colour picture. `step` thins out pixels."""
    few = colours[::step, ::step].astype(np.float32)
    coloured = np.zeros(few.shape[:2], bool)
    for _ in range(2):  # the second line is fitted without the arrows
        film = few[~coloured]
        axes, centre = np.linalg.eigh(np.cov(film.T))[1].astype(np.float32), film.mean(axis=0)
        limit = OFF_LINE * np.ptp(film @ axes[:, 2])
        coloured = np.linalg.norm((few - centre) @ axes[:, :2], axis=2) > limit
        if coloured.mean() > MOST_COLOURED:
            raise CtsdkError(f"{name} is a colour picture, not a chest radiograph. Give a radiograph.")
    if coloured.any():
        nearest = ndimage.distance_transform_edt(ndimage.binary_dilation(coloured), None, False, True)
        beside = pixels[::step, ::step][tuple(nearest)].repeat(step, axis=1)[:, : pixels.shape[1]]
        for index, (row, line) in enumerate(zip(pixels, colours, strict=True)):
            np.copyto(row, beside[index // step], where=np.linalg.norm((line - centre) @ axes[:, :2], axis=1) > limit)


def grey(array: np.ndarray, name: str) -> np.ndarray:
    """Grey or RGB pixels of any depth in [0, 1]. Zero stays zero, since in a ray sum it means air."""
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise CtsdkError(f"{name} has shape {array.shape}. Give one grey or RGB image.")
    check_size(array.shape[:2], name)
    colours = np.atleast_3d(array)[..., : 3 if np.atleast_3d(array).shape[2] >= 3 else 1]
    pixels = colours.mean(axis=2, dtype=np.float32)
    if not np.isfinite(pixels).all():
        raise CtsdkError(f"{name} holds values that are not finite. Export the radiograph again.")
    step = max(pixels.shape) // 256 + 1
    if len(np.unique(pixels[::step, ::step])) < LEAST_GREY_LEVELS:
        raise CtsdkError(f"{name} is blank or has too few grey levels to be a chest radiograph. Give another.")
    if colours.shape[2] == 3:
        _paint_over(pixels, colours, step, name)
    pixels -= pixels.min(initial=0)
    # Twelve bits in a 16-bit file are white at 4,095.
    white = 2 ** int(pixels.max()).bit_length() - 1 if array.dtype.kind in "ui" else 1
    return pixels / np.float32(max(white, pixels.max()))


def _tiff_pixels(path: Path) -> np.ndarray:
    """Pillow would keep only the top 8 bits of RGB, and knows nothing of ImageJ's calibration."""
    with tifffile.TiffFile(path) as file:
        page: Any = file.pages[0]
        array = np.moveaxis(page_pixels(page), 0, -1) if page.axes[0] == "S" else page_pixels(page)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and array.dtype == np.uint8:
            array = ~array
        return calibration(file, path)(oriented(array, page))


def read_image(path: Path) -> Radiograph:
    """A PNG, JPEG or TIFF. Its dots per inch describe a print, so only ctsdk's own pixel size is believed."""
    with reading(path, "a PNG, JPEG, TIFF or DICOM image"), Image.open(path, formats=("PNG", "JPEG", "TIFF")) as image:
        check_size(image.size[::-1], str(path))
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise CtsdkError(f"{path} holds several images. Give one radiograph in each file.")
        tags = image.getexif()
        text = str(image.info.get("Description") or tags.get(ExifTags.Base.ImageDescription))
        if image.format == "TIFF" and image.mode not in INDIRECT:
            array = _tiff_pixels(path)
        else:
            upright = ImageOps.exif_transpose(image)
            array = np.asarray(upright.convert("RGB") if image.mode in INDIRECT else upright)
        own = json.loads(text)["ctsdk"] if text.startswith(TAG) else {}
    pixels = grey(array, str(path))
    # Editors keep the description of an image that they resize or retouch.
    pixel_size = own["pixel_size"] if own.get("shape") == list(pixels.shape) else None
    untouched = own.get("sum") == array.sum()
    if untouched and own["transmission"]:
        absorbance = -np.log(np.maximum(array, 0.5, dtype=np.float32) / np.iinfo(array.dtype).max)
        pixels = absorbance / absorbance.max()
    return Radiograph(pixels, str(path), pixel_size, bool(untouched))


def write_image(path: Path, pixels: np.ndarray, pixel_size: float, transmission: bool, notice: str) -> None:
    """Write values in [0, 1] with their pixel size. A transmission needs 16 bits, as 1% gets through."""
    kind = np.uint16 if transmission else np.uint8
    array = np.round(pixels * np.iinfo(kind).max).astype(kind)
    own = {"pixel_size": pixel_size, "shape": array.shape, "sum": int(array.sum()), "transmission": transmission}
    text = json.dumps({"ctsdk": {**own, "notice": notice}})
    chunks, tags = PngImagePlugin.PngInfo(), Image.Exif()
    chunks.add_text("Description", text)
    tags[ExifTags.Base.ImageDescription] = text
    described = {"pnginfo": chunks} if suffix(path) == ".png" else {"exif": tags}
    lossy = {"quality": 98} if suffix(path) in (".jpg", ".jpeg") else {}
    Image.fromarray(array).save(path, None, dpi=(25.4 / pixel_size,) * 2, **described, **lossy)
