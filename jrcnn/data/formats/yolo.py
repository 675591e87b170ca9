"""YOLO: a text file for each photo, with a row of `class x y width height` for each object."""

import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from jrcnn.data.dataset import Dataset, Splits
from jrcnn.data.folders import File, Finder, Folder, Words, fold, place
from jrcnn.data.formats.label_files import LabelFiles, Labels, top_level_lists
from jrcnn.data.formats.yolo_yaml import MAX_CLASSES, DataYaml
from jrcnn.data.records import Problem, Record, order_corners
from jrcnn.data.splits import SPLIT_WORD
from jrcnn.data.text import read_lines
from jrcnn.errors import InputError, some_of

CLASS_LISTS = re.compile(r"(_?classes|labels|class_list)\.txt|.*\.names|_darknet\.labels")
NOT_LABELS = re.compile(r"readme.*|licen[sc]e.*|requirements|labelmap|notes")
MAX_FRACTION = 2  # a box may reach past the edge, but a larger number is in pixels


def label_files(labels: Folder, photos: Folder) -> list[File]:
    """The text files in those folders where one is named after a photo, if there are any."""
    files = [file for file in labels.with_suffix(".txt") if "imagesets" not in file.words]
    paired = {file for file in files if photos.photos.find(file.name, file.words)}
    folders = {file.words for file in paired}
    return [
        file
        for file in files
        if file in paired or ((not folders or file.words in folders) and not _is_reserved(file))
    ]


def open_yolo(
    source: Path, files: Sequence[File], around: Folder, photos: Folder, yaml: DataYaml | None
) -> Dataset:
    lists = around.with_suffix(".names", ".labels", ".txt")
    lists = [file for file in lists if CLASS_LISTS.fullmatch(file.name.lower())]

    @cache
    def classes_near(words: Words) -> dict[int, str] | None:
        if yaml or not lists:
            return yaml.names if yaml else None
        # labelImg leaves a list in each folder, and they need not agree.
        nearest = max(lists, key=lambda f: (len(set(f.words) & set(words)), -len(f.words)))
        if names := list(filter(None, read_lines(nearest.path))):
            return dict(enumerate(names))
        raise InputError(f"{nearest}: empty; list the classes in it, one a line")

    def read(file: File) -> Labels:
        return read_labels(file.path, classes_near(file.words), bool(yaml and yaml.keypoints))

    # To Ultralytics, a photo with no label file has no objects. Elsewhere it is not labelled yet.
    labelled = LabelFiles(files, photos, read, _backgrounds(files, photos) if yaml else ())
    splits = _yaml_splits(yaml, labelled, around.root) if yaml else {}
    splits = splits or labelled.listed_splits(top_level_lists(around)) or labelled.folder_splits()
    problems = [
        Problem(str(yaml.path), "a split that is not there", f"{yaml.path}: {name}")
        for name in (yaml.splits if yaml else ())
        if yaml and name not in splits
    ]
    if not (yaml or lists):
        problems.append(
            Problem(str(source), "no classes.txt or data.yaml, so classes go by number")
        )
    return labelled.dataset(source, "YOLO", splits).noting(problems)


def read_labels(path: Path, classes: dict[int, str] | None, keypoints: bool) -> Labels:
    """With no list of classes, their numbers are their names."""
    numbers, corners = [], []
    for line_number, line in enumerate(read_lines(path), 1):
        try:
            if line and not line.startswith("#"):
                number, box = _row(line.split()[: 5 if keypoints else None], classes)
                numbers.append(number)
                corners.append(box)
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}, not {line[:60]!r}") from error
    boxes = np.array(corners, float).reshape(-1, 4)
    ordered, classes = order_corners(boxes), classes or {n: str(n) for n in numbers}
    return Labels(
        boxes=ordered,
        reversed=bool((ordered != boxes).any()),
        names=tuple(classes[number] for number in numbers),
        difficult=np.zeros(len(boxes), bool),
        relative=True,
        categories=classes,
    )


def _row(fields: list[str], classes: dict[int, str] | None) -> tuple[int, list[float]]:
    try:
        number, *values = map(float, fields)
    except ValueError:
        number, values = 0, []
    if len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise ValueError("write `class x y width height`, or a class and a polygon's points")
    if not all(abs(value) <= MAX_FRACTION for value in values):
        raise ValueError("write coordinates as fractions of the photo, from 0 to 1")
    if not (number.is_integer() and (number in classes if classes else 0 <= number < MAX_CLASSES)):
        known = (
            f"one of {some_of(list(classes))}, as the classes are listed" if classes else "from 0"
        )
        raise ValueError(f"write a class number, {known}")
    if len(values) > 5:
        xs, ys = values[::2], values[1::2]
        return int(number), [min(xs), min(ys), max(xs), max(ys)]
    x, y, width, height = values[:4]  # a fifth is a detector's score
    return int(number), [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _is_reserved(file: File) -> bool:
    name, stem = file.name.lower(), file.stem.lower()
    return any((CLASS_LISTS.fullmatch(name), NOT_LABELS.fullmatch(stem), SPLIT_WORD.match(stem)))


def _backgrounds(files: Sequence[File], photos: Folder) -> list[File]:
    """A folder with no label file at all is unlabelled, rather than empty of objects."""
    labels, every = Finder(files), photos.photos.files
    paired = {photo for photo in every if labels.find_in_split(photo.name, photo.words)}
    folders = {photo.words for photo in paired}
    return [photo for photo in every if photo.words in folders and photo not in paired]


def _yaml_splits(yaml: DataYaml, labelled: LabelFiles, root: Path) -> Splits:
    def read(paths: Sequence[Path]) -> list[Record]:
        records = []
        for path in paths:
            if path.is_file():
                records += labelled.listed([File(path.parent, (), path.name)])
                continue
            start = place(tuple(map(fold, path.relative_to(root.absolute()).parts)))
            inside = [f for f in labelled.files.files if place(f.words)[: len(start)] == start]
            records += labelled.records(inside)
        return records

    return {name: partial(read, paths) for name, paths in yaml.splits.items() if paths}
