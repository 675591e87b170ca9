"""Going on when a photo that passed inspection can no longer be read."""

from PIL import Image

from jrcnn.data.inspection import size_of
from jrcnn.data.photos import PhotoError, load_record_photo
from jrcnn.data.records import Record
from jrcnn.errors import InputError
from jrcnn.messages import say

MAX_FAILURES_IN_A_ROW = 20  # then it is the disk, and a run on blanks would ruin the model


class RecordPhotos:
    def __init__(self) -> None:
        self._named: set[Record] = set()
        self._failures = 0

    def load(self, record: Record) -> tuple[Image.Image, bool]:
        """An inspected record's photo and True, or else a blank of its size and False."""
        size = size_of(record)[::-1]
        try:
            photo = load_record_photo(record)
            if photo.size != size:
                raise PhotoError(f"{record.image}: its size has changed")
        except PhotoError as error:
            self._failures += 1
            if self._failures > MAX_FAILURES_IN_A_ROW:
                raise InputError(
                    f"{self._failures} photos in a row cannot be read; check the disk, then run "
                    f"the same command again. The last: {error}"
                ) from error
            if record not in self._named:
                self._named.add(record)
                say(f"{error}. A blank with no objects stands in for it.")
            return Image.new("RGB", size), False
        self._failures = 0
        return photo, True
