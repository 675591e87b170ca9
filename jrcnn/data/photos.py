"""Decoding photos into upright 8-bit RGB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from jrcnn.data.records import Record
from jrcnn.errors import InputError, some_of

PhotoLike = str | PathLike | BytesIO | np.ndarray | Image.Image
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")  # not EPS: that runs a program
QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


def load_photo(source: PhotoLike, size: tuple[int, int] | None = None) -> Image.Image:
    """Applies the EXIF rotation, unless the annotated `size` fits only the unrotated photo."""
    with _opened(source) as image:
        image.load()
        if _orientation(image, size) != 1:
            return _to_rgb(ImageOps.exif_transpose(image))
        return _to_rgb(image)


def load_record_photo(record: Record) -> Image.Image:
    return load_photo(_source(record), record.size)


def measure_photos(records: Sequence[Record]) -> list[Record]:
    """Gives each record its photo's true size, read from the header: a missing one shows now."""
    if missing := [r.image for r in records if isinstance(r.image, Path) and not r.image.exists()]:
        raise InputError(
            f"{len(missing)} of {len(records)} photos are missing: {some_of(missing, 2)}; add "
            "them, or choose another split"
        )
    return [replace(record, size=_true_size(record)) for record in records]


def _true_size(record: Record) -> tuple[int, int]:
    with _opened(_source(record)) as image:
        turned = _orientation(image, record.size) in QUARTER_TURNS
        return image.size if turned else (image.height, image.width)


def _source(record: Record) -> PhotoLike:
    return record.image if isinstance(record.image, Path) else record.image()


@contextmanager
def _opened(source: PhotoLike) -> Iterator[Image.Image]:
    if not isinstance(source, str | PathLike | BytesIO):
        yield source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
        return
    try:
        with Image.open(source, formats=FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{source}: cannot read the photo ({error}); replace or remove it"
        ) from error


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
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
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
