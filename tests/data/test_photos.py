from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from jrcnn import InputError
from jrcnn.data.inspection import inspect
from jrcnn.data.photos import load_photo, load_record_photo
from tests.helpers import record

GREY = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10
RGB = np.stack([GREY] * 3, -1)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK", "I;16"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode):
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    image = deep if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / "misnamed.jpg", "TIFF")
    assert_array_equal(load_photo(tmp_path / "misnamed.jpg"), RGB)


def test_arrays():
    for array in (RGB, GREY, GREY[..., None], np.dstack([RGB, np.full_like(GREY, 255)])):
        assert_array_equal(load_photo(array), RGB)
    for array in (RGB / 255, RGB.transpose(2, 0, 1), RGB[:0]):
        with pytest.raises(InputError, match="photo array"):
            load_photo(array)


@pytest.mark.parametrize(
    ("name", "annotated", "turns"),
    [("a.png", None, -1), ("a.png", (6, 4), -1), ("a.png", (4, 6), 0), ("a.tif", None, -1)],
)
def test_exif_rotation_applies_unless_the_annotated_size_says_not(tmp_path, name, annotated, turns):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / name, exif=exif)
    [measured] = inspect([replace(record([], [], size=annotated), image=str(tmp_path / name))])
    assert measured.size == np.rot90(GREY, turns).shape
    photo = load_record_photo(measured)
    assert_array_equal(photo, np.rot90(RGB, turns))
    assert_array_equal(load_photo(photo), photo)


def test_an_unreadable_photo_is_named(tmp_path):
    Image.fromarray(np.tile(RGB, (40, 40, 1))).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-900])
    (tmp_path / "text.jpg").write_text("hello")
    for name in ("cut.jpg", "text.jpg", "absent.jpg"):
        with pytest.raises(InputError, match=name):
            load_photo(tmp_path / name)
