"""The names of splits: a name, YEAR/NAME, a file of ids, `a+b`, or `none`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from jrcnn.errors import InputError

Part = str | Path  # a path is a file of ids

SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
SPLIT_WORD = re.compile(
    r"(?<![a-z])(trainval|train|training|val|valid|validation|test|testing)(\d{4})?(?![a-z])"
)
# What tools put around a split's name. With other words, as in test_tube, it is no split.
FILLER = re.compile(r"obj|data|images?|imgs?|labels?|annotations?|annots|set|[\W\d_]")


def parse_split(split: str) -> list[Part]:
    if split.lower() == "none":
        return []
    if Path(split).is_file():  # its path may hold a plus sign
        return [Path(split)]
    return [_parse_part(text.strip()) for text in split.split("+")]


def usual_name(name: str) -> str:
    """One spelling for each split: `Valid` is `val`, and `train2017` is `2017/train`."""
    found = SPLIT_WORD.fullmatch(name.lower())
    return _spell(found) if found else name.lower()


def split_in(name: str) -> str | None:
    """The split that a file's name speaks of, as in `instances_val2017`."""
    found = list(SPLIT_WORD.finditer(name.lower()))
    return _spell(found[-1]) if found else None


@lru_cache(4096)
def split_of_folder(words: tuple[str, ...]) -> str | None:
    """The split that the outermost folder of a path stands for, as in `obj_train_data`."""
    return next(filter(None, (split_in(w) for w in words if _is_only_a_split(w))), None)


def year_of_folder(words: Iterable[str]) -> str | None:
    return next((word[3:] for word in words if re.fullmatch(r"voc\d{4}", word)), None)


def without_year(name: str) -> str:
    return name.rpartition("/")[2]


def _is_only_a_split(word: str) -> bool:
    return not FILLER.sub("", SPLIT_WORD.sub("", word))


def _spell(found: re.Match) -> str:
    name = SPELLINGS.get(found[1], found[1])
    return f"{found[2]}/{name}" if found[2] else name


def _parse_part(text: str) -> Part:
    if Path(text).is_file():
        return Path(text)
    if found := re.fullmatch(r"(?:(?:voc)?(\d{4}/))?([^/\\]+)", text, re.IGNORECASE):
        return (found[1] or "") + usual_name(found[2])
    raise InputError(f"split {text!r} is no file; give a name, YEAR/NAME, a+b or a file of ids")
