"""The text that names a split: a name, YEAR/NAME, a file of ids, `a+b`, or `none`."""

import re
from pathlib import Path
from typing import NamedTuple

from jrcnn.errors import InputError


class SplitName(NamedTuple):
    year: str | None
    name: str


Part = SplitName | Path  # a path is a file of ids


def parse_split(split: str) -> list[Part]:
    if split.lower() == "none":
        return []
    if Path(split).is_file():  # its path may hold a plus sign
        return [Path(split)]
    return [_parse_part(text.strip()) for text in split.split("+")]


def read_lines(path: Path) -> list[str]:
    """The stripped lines of a text file, blank ones too."""
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def _parse_part(text: str) -> Part:
    if Path(text).is_file():
        return Path(text)
    if found := re.fullmatch(r"(?:(?:voc)?(\d{4})/)?([^/\\]+)", text, re.IGNORECASE):
        return SplitName(found[1], found[2].lower())
    raise InputError(f"split {text!r} is no file; give a name, YEAR/NAME, a+b or a file of ids")
