"""What VOC and YOLO share: a label file for each photo, and splits made by lists or folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jrcnn.data.dataset import PER_CLASS, Dataset, Splits
from jrcnn.data.folders import File, Finder, Folder, Words, place
from jrcnn.data.records import BAD_LABELS, MAX_BOXES, REVERSED, TOO_MANY_BOXES, Problem, Record
from jrcnn.data.splits import SPLIT_WORD, split_of_folder, usual_name, year_of_folder
from jrcnn.data.text import read_lines
from jrcnn.errors import InputError, some_of

MAX_LIST_BYTES = 2**30
CLASS_FLAG = re.compile(r"\s(-1|0|1)$")  # in a per-class list, after the id


class Labels(NamedTuple):
    """What one label file holds."""

    boxes: np.ndarray
    reversed: bool
    names: tuple[str, ...]
    difficult: np.ndarray
    size: tuple[int, int] | None = None
    photo_names: tuple[str, ...] = ()  # what it calls its photo, often wrongly
    relative: bool = False
    categories: Mapping[int, str] | None = None


class LabelFiles:
    """`backgrounds` are photos that need no label file to count as having no objects."""

    def __init__(
        self,
        files: Sequence[File],
        photos: Folder,
        read: Callable[[File], Labels],
        backgrounds: Sequence[File] = (),
    ) -> None:
        self.files, self._backgrounds = Finder([*files, *backgrounds]), set(backgrounds)
        self._photos, self._read = photos, read
        self._stems = Counter(map(_stem_in_split, self.files.files))
        self._record = cache(self._make_record)

    def dataset(self, source: Path, format: str, splits: Splits) -> Dataset:
        everything = partial(self.records, self.files.files)
        return Dataset(str(source), format, splits, everything, self._unlabelled)

    def records(self, files: Iterable[File]) -> list[Record]:
        return list(map(self._record, files))

    def folder_splits(self) -> Splits:
        files = defaultdict(list)
        for file in self.files.files:
            files[split_of_folder(file.words)].append(file)
        rest = files.pop(None, [])
        if files and not any(str(name).endswith("val") for name in files):
            files["train"] += rest  # as beside a folder `test`, or a class called train
        return {str(name): partial(self.records, group) for name, group in files.items() if group}

    def listed_splits(self, lists: Iterable[File]) -> Splits:
        named, of_classes = defaultdict(list), defaultdict(list)
        for file in lists:
            year = year_of_folder((*(p.lower() for p in file.folder.parts[-3:]),))
            prefix, name = f"{year}/" if year else "", usual_name(file.stem)
            named[prefix + name].append(file)
            if per_class := PER_CLASS.fullmatch(name):  # VoTT writes no other lists
                of_classes[prefix + per_class[1]].append(file)
        return {name: partial(self.listed, group) for name, group in (of_classes | named).items()}

    def listed(self, lists: Sequence[File]) -> list[Record]:
        records = []
        for listing in lists:
            near = tuple(word for word in listing.words if word not in ("imagesets", "main"))
            lines = filter(None, read_lines(listing.path, MAX_LIST_BYTES))
            records += [self._listed_record(line, listing.path, near) for line in lines]
        return records

    def _listed_record(self, line: str, listing: Path, near: Words) -> Record:
        found = self.files.find(line, near) or self.files.find(
            CLASS_FLAG.sub("", line).strip(), near
        )
        if len(found) == 1:
            return self._record(found[0])
        cause = f"could be {some_of([f.path for f in found])}" if found else "has no label file"
        detail = f"{listing}: {line[:200]!r} {cause}; mend the line, or the files"
        problem = Problem(str(listing), "listed without labels, left out", detail, True)
        return Record.empty(line, f"{listing}: {line}", str(listing), problem)

    def _make_record(self, file: File) -> Record:
        path, is_unique = str(file), self._stems[_stem_in_split(file)] == 1
        image_id = file.stem if is_unique else "/".join((*_own_folders(file), file.stem))
        if file in self._backgrounds:
            problem = Problem(path, "no label file, taken as having no objects")
            return Record.empty(image_id, path, path, problem)
        try:
            labels = self._read(file)
            if len(labels.names) > MAX_BOXES:
                raise InputError(f"{path}: {TOO_MANY_BOXES}")
            photo = self._photo(file, labels.photo_names)
        except (InputError, OSError) as error:
            problem = Problem(path, BAD_LABELS, str(error), left_out=True)
            return Record.empty(image_id, path, path, problem)
        return Record(
            id=image_id,
            image=photo or f"{path[:-4]}.jpg",  # scoring result files needs no photo
            size=labels.size,
            boxes=labels.boxes,
            names=labels.names,
            difficult=labels.difficult,
            file=path,
            problems=(Problem(path, REVERSED),) if labels.reversed else (),
            relative=labels.relative,
            categories=labels.categories,
        )

    def _photo(self, file: File, names: Sequence[str]) -> str | None:
        """The photo of the same name, or else one that the file names and no other file owns."""
        for name in (file.name, *filter(None, map(str.strip, names))):
            found = self._photos.photos.find_in_split(name, file.words)
            found = [photo for photo in found if self._may_own(file, photo)]
            if len(found) > 1:
                found = [photo for photo in found if photo.name in names] or found
            if len(found) > 1:
                choices = some_of([photo.path for photo in found])
                raise InputError(f"{file.path}: its photo could be {choices}; move one away")
            if found:
                return str(found[0])
        return None

    def _may_own(self, file: File, photo: File) -> bool:
        owners = self.files.find(photo.name, photo.words)
        if len(owners) > 1 and file in owners:
            rivals = [o for o in owners if split_of_folder(o.words) == split_of_folder(file.words)]
            if len(rivals) > 1:
                raise InputError(f"{photo} is labelled by {some_of(rivals)}; move all but one away")
        return not owners or file in owners

    def _unlabelled(self, records: Sequence[Record]) -> list[Problem]:
        photos = [p for p in self._photos.photos.files if not self.files.find(p.name, p.words)]
        used = {record.image for record in records} if photos else set()
        return [Problem(p, "no label file, left out") for p in map(str, photos) if p not in used]


def top_level_lists(folder: Folder) -> list[File]:
    """Such as `train.txt`, unless it holds the labels of `train.jpg`."""
    files = [f for f in folder.with_suffix(".txt") if SPLIT_WORD.fullmatch(f.stem.lower())]
    return [f for f in files if not f.words and not folder.photos.find(f.name)]


def _stem_in_split(file: File) -> tuple:
    return year_of_folder(file.words), split_of_folder(file.words), file.stem


def _own_folders(file: File) -> list[str]:
    names = file.folder.parts[len(file.folder.parts) - len(file.words) :]
    return [name for name, word in zip(names, file.words, strict=True) if place((word,))]
