"""Decoding photos into upright 8-bit RGB."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import SEEK_END, PathLike
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from jrcnn.data.records import Record
from jrcnn.errors import InputError

PhotoLike = str | PathLike | BytesIO | np.ndarray | Image.Image
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")  # not EPS: that runs a program
JPEG_END = b"\xff\xd9"
EXIF_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
QUARTER_TURNS = (5, 6, 7, 8)  # the orientations that swap height and width
DECODING_ERRORS = (OSError, SyntaxError, ValueError, struct.error, Image.DecompressionBombError)


class PhotoError(InputError):
    """A file does not hold a photo that can be decoded."""


def load_photo(source: PhotoLike, size: tuple[int, int] | None = None) -> Image.Image:
    """Applies the EXIF rotation, unless the annotated `size` fits only the unrotated photo.

    The result has no rotation left in its tags, so loading it again changes nothing.
    """
    with _opened(source) as image:
        image.load()
        if _orientation(image, None) not in EXIF_TURNS:
            return _to_rgb(image)
        turn = EXIF_TURNS.get(_orientation(image, size))
        photo = _to_rgb(image.copy() if turn is None else image.transpose(turn))
        photo.info.clear()
        return photo


def detached(source: PhotoLike) -> PhotoLike:
    """A copy for another thread to read, while the caller refills, seeks or closes the original."""
    if isinstance(source, str | PathLike):
        return source
    if isinstance(source, BytesIO):
        return BytesIO(source.getvalue())
    if isinstance(source, Image.Image):
        return load_photo(source).copy()
    return np.asarray(source).copy()


def load_record_photo(record: Record) -> Image.Image:
    return load_photo(_source(record), record.size)


def measure_photo(record: Record) -> tuple[int, int]:
    """The height and width that `load_record_photo` will give. Raises what that would raise."""
    with _opened(_source(record)) as image:
        if not _is_whole_jpeg(image):
            image.load()
            _to_rgb(image.crop((0, 0, 1, 1)))
        turned = _orientation(image, record.size) in QUARTER_TURNS
        return image.size if turned else (image.height, image.width)


def _is_whole_jpeg(image: Any) -> bool:
    # A JPEG that is not cut short nearly always decodes, and decoding costs far more than this.
    if image.format != "JPEG":
        return False
    image.fp.seek(-len(JPEG_END), SEEK_END)
    return image.fp.read() == JPEG_END


def _source(record: Record) -> PhotoLike:
    return record.image if isinstance(record.image, str) else record.image()


@contextmanager
def _opened(source: PhotoLike) -> Iterator[Image.Image]:
    if not isinstance(source, str | PathLike | BytesIO):
        yield source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
        return
    try:
        with Image.open(source, formats=FORMATS) as image:
            yield image
    except DECODING_ERRORS as error:
        raise PhotoError(f"{source}: cannot read the photo ({error}); replace it") from error


def _from_array(array: np.ndarray) -> Image.Image:
    channels = array.shape[2:]
    if array.dtype != np.uint8 or array.ndim < 2 or channels not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"a photo array must be uint8 RGB [H, W, 3], not {array.dtype} {array.shape}"
        )
    if array.size == 0:
        raise InputError(f"a photo array must have pixels, not shape {array.shape}")
    return Image.fromarray(array[..., 0] if channels == (1,) else array)


def _orientation(image: Image.Image, size: tuple[int, int] | None) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except DECODING_ERRORS:  # viewers show such a photo as it is stored
        return 1
    fits_only_unrotated = size == (image.height, image.width) and image.height != image.width
    return 1 if orientation in QUARTER_TURNS and fits_only_unrotated else orientation


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # `convert` would clip at 255 instead of scaling
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range, so save it with 8 or 16 bits")
    if image.has_transparency_data:  # as a viewer shows it: hidden pixels can hold anything
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
