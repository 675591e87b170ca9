"""The files below a folder, and finding the one that a label file or a list speaks of."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from jrcnn.data.photos import PHOTO_SUFFIXES
from jrcnn.data.splits import split_of_folder, without_year
from jrcnn.errors import InputError

MAX_DEPTH = 32
MAX_FILES = 10_000_000
LABEL_FOLDERS = frozenset({"annotations", "annotation", "annots", "anns", "labels", "label", "xml"})
PHOTO_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "pngimages", "photos"})
RUN_FILES = {"run.json", ".lock"}  # a work directory's drawings are not the data set's photos
SUFFIXES = re.compile(f"({'|'.join(map(re.escape, PHOTO_SUFFIXES))})?(\\.xml|\\.txt)?$")

Words = tuple[str, ...]  # folder names, folded


class File(NamedTuple):
    folder: Path
    words: Words  # of the folders between the root and the file
    name: str

    def __str__(self) -> str:
        return f"{self.folder}{os.sep}{self.name}"

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]


class Folder:
    """Every file below `root`, in a fixed order. Links are followed; hidden files are not seen."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def with_suffix(self, *suffixes: str) -> list[File]:
        return [file for suffix in suffixes for file in self._by_suffix.get(suffix, ())]

    @cached_property
    def photos(self) -> Finder:
        return Finder(self.with_suffix(*PHOTO_SUFFIXES))

    @cached_property
    def _by_suffix(self) -> dict[str, list[File]]:
        files, count = defaultdict(list), 0
        above: list[Path] = []  # where the folders on the way down really are
        for top, folders, names in os.walk(self.root, followlinks=True):
            folder, count = Path(top), count + len(names) + 1
            words = tuple(map(fold, folder.relative_to(self.root).parts))
            if len(words) > MAX_DEPTH or count > MAX_FILES:
                raise InputError(
                    f"{self.root}: more than {MAX_DEPTH} levels or {MAX_FILES:,} files; give the "
                    "data set's own folder"
                )
            above[len(words) :] = [folder.resolve()]
            is_loop = any(path.is_relative_to(above[-1]) for path in above[:-1])
            if is_loop or RUN_FILES.issubset(names):
                folders.clear()
                continue
            folders[:] = sorted(f for f in folders if not f.startswith((".", "__MACOSX")))
            for name in sorted(names):
                if not name.startswith("."):
                    files[name[name.rfind(".") :].lower()].append(File(folder, words, name))
        return files


class Finder:
    """Finds files by name, whatever the letter case, the suffix and any stale folders before it."""

    def __init__(self, files: Iterable[File]) -> None:
        self.files = list(files)
        # Under each tail of its path, so that a name that stands in many folders is found at once.
        self._index: dict[tuple[str, Words], list[File]] = defaultdict(list)
        for file in self.files:
            key = _key(file.name)
            for tail in _tails(file.words):
                self._index[key, tail].append(file)

    def find(self, name: str, near: Words = ()) -> list[File]:
        """The best fits for a name or a path that a file in the folders `near` gives."""
        if not self.files:
            return []
        folders, name = _parse(name)
        key, words = _key(name), near + folders
        for tail in _tails(words):
            if found := self._index.get((key, tail), []):
                break
        if len(found) > 1:
            fits = [_fit(file, name, words) for file in found]
            best = max(fits)
            found = [file for file, fit in zip(found, fits, strict=True) if fit == best]
        return found

    def find_in_split(self, name: str, near: Words) -> list[File]:
        """Like `find`, but a file in another split's folder is another file of the same name."""
        split = _split(_parse(name)[0]) or _split(near)
        return [f for f in self.find(name, near) if not split or _split(f.words) in (None, split)]


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", unquote(name)).casefold()


@lru_cache(4096)
def place(words: Words) -> Words:
    """What a photo's path and its labels' path have in common."""
    return tuple(w for w in words if w not in LABEL_FOLDERS and w not in PHOTO_FOLDERS)


def _parse(path: str) -> tuple[Words, str]:
    """A path from any system, as its folders and its name."""
    *folders, name = path.replace("\\", "/").split("/")
    return tuple([fold(f) for f in folders if f not in ("", ".", "..")]), name


@lru_cache(16)  # a name is looked up among the photos, then among the labels
def _key(name: str) -> str:
    return SUFFIXES.sub("", fold(name), count=1)


@lru_cache(4096)
def _tails(words: Words) -> list[Words]:
    """Longest first."""
    return [place(words)[i:] for i in range(len(place(words)) + 1)]


@lru_cache(4096)
def _split(words: Words) -> str | None:
    return without_year(split_of_folder(words) or "") or None


def _fit(file: File, name: str, words: Words) -> tuple:
    own = set(place(file.words))
    same_split = _split(file.words) == _split(words)
    same_stem = file.stem in (name, name.rpartition(".")[0])
    shared, foreign = len(own.intersection(words)), len(own.difference(words))
    return shared, same_split, -foreign, file.name == name, same_stem, file.words == words
